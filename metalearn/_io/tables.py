"""The reader of tables: CSV, TSV and xlsx files, as people and spreadsheets save them."""

import contextlib
import csv
import datetime
import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from metalearn._extras import import_extra
from metalearn._io.archives import open_zip
from metalearn._io.cells import TOTALS, column_key
from metalearn._io.text import decode_text
from metalearn.errors import InputError, as_input_error, check_limit

MAX_COLUMNS = 1_024
MAX_SHEET_BYTES = 256 << 20
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm")

_HEADER_ROWS = 50  # How far down the header may be.
_HEADER_LINE_CHARACTERS = 1 << 18
_KEY_CHARACTERS = 80
_EXCEL_ROWS = 1 << 20
_EXCEL_LINE_END = re.compile(r"(?:\r|_x000D_)\n?")
# openpyxl has no error of its own, so any that it raises means this.
_DAMAGED = "is not a readable xlsx workbook; save it as xlsx or CSV UTF-8. The reader says"
_XLS_START, _ZIP_START = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"


class TableSpec(NamedTuple):
    """What a caller expects of a table.

    Attributes:
        keys: Names for the column that identifies a row. The header is the first row that has one.
        free_text: Whether cells hold programs or prose, whose white space must be kept.
        advice: What to do about text that is not in `encoding`.
        lacking_key: What to do about a table that has none of the `keys`.
    """

    keys: Sequence[str]
    max_rows: int
    max_cells: int
    free_text: bool = False
    encoding: str = "utf-8"
    advice: str = "save it as CSV UTF-8"
    lacking_key: str = ""


class Row(NamedTuple):
    """A row's cells. `place` is its number in a spreadsheet, for messages."""

    place: str
    cells: list[str]

    def raw(self, column: int) -> str:
        """A cell as typed. A row may stop short of its last, empty cells."""
        return self.cells[column] if column < len(self.cells) else ""

    def cell(self, column: int | None) -> str:
        """A cell without surrounding space, or "" if there is no such column."""
        return "" if column is None or column >= len(self.cells) else self.cells[column].strip()


class Table(NamedTuple):
    """A header, and the rows below it, which may be iterable only once.

    No row is blank, or the header again. `title` is the worksheet's name, if it is one.
    """

    source: str
    title: str
    header: list[str]
    rows: Iterable[Row]
    separator: str = ","
    place: str = ""  # The header's.

    def column(self, *names: str) -> int | None:
        """The position of the first of `names` that is a column, however it is written."""
        keys = [column_key(name) for name in self.header]
        return next((keys.index(key) for key in map(column_key, names) if key in keys), None)

    def error(self, row: Row, problem: str) -> InputError:
        """An error that names the file and the row."""
        return InputError(f"{self.source}, {row.place}: {problem}")

    def is_total(self, row: Row, *columns: int | None) -> bool:
        """Whether `row` is of totals, and has nothing else in `columns`.

        The word for totals stands in the first of `columns`, or else at the start of the row.
        """
        cells = [row.cell(columns[0]) or row.cell(0), *map(row.cell, columns[1:])]
        label, *others = (cell.casefold().rstrip(":") for cell in cells)
        return label in TOTALS and all(other in ("", label) for other in others)

    def check_names(self, simplify: Callable[[str], str]) -> None:
        """Refuses two columns whose names are the same once they are simplified."""
        names = [name for name in self.header if name]
        keys = [simplify(name) for name in names]
        if repeated := [names[i] for i, key in enumerate(keys) if key in keys[:i]]:
            raise InputError(f"{self.source} has two columns named {repeated[0]!r}")

    def check_row(self, row: Row, *required: int | None) -> None:
        """Refuses a row that is wider than the header, or has an empty `required` cell."""
        width = len(self.header)
        if extra := next(filter(str.strip, row.cells[width:]), None):
            raise self.error(
                row,
                f"{extra[:40]!r} stands past the header's {width} columns; name its column, or put "
                "quotation marks around a text that holds the separator",
            )
        for column in required:
            if column is not None and not row.cell(column):
                raise self.error(row, f"the {self.header[column]!r} cell is empty")


def read_tables(source: str, content: bytes, spec: TableSpec) -> list[Table]:
    """A text file's table, or those of a workbook's visible sheets that have a key column."""
    if content.startswith(_XLS_START):
        raise InputError(f"{source} is an old or protected workbook; save it as xlsx or CSV UTF-8")
    read = _workbook if content.startswith(_ZIP_START) else _delimited
    if tables := read(source, content, spec):
        return tables
    raise InputError(
        f"{source} has no header: none of its first {_HEADER_ROWS} rows names the "
        f"{spec.keys[0]!r} column and at least one other. {spec.lacking_key}".rstrip(". ")
    )


def make_table(source: str, title: str, rows: Iterator[Row], spec: TableSpec) -> Table:
    """The table whose header is the first of `rows`, held to the limits as it is read."""
    place, names = next(rows)
    header = [name.strip() for name in names]
    while not header[-1]:
        header.pop()
    check_limit(source, len(header), MAX_COLUMNS, "columns")
    table = Table(source, title, header, (), place=place)

    def filled_rows() -> Iterator[Row]:
        filled = cells = 0
        for count, row in enumerate(rows, 1):
            cells += max(len(row.cells), len(header)) if row.cells else 1
            check_limit(source, cells, spec.max_cells, "cells")
            check_limit(source, count - filled, max(spec.max_rows, _EXCEL_ROWS), "blank rows")
            if any(map(str.strip, row.cells)):
                filled += 1
                check_limit(source, filled, spec.max_rows, "rows")
                yield row

    return table._replace(rows=_without_headers(table, filled_rows(), spec))


def _without_headers(table: Table, rows: Iterator[Row], spec: TableSpec) -> Iterator[Row]:
    """Files that were joined repeat the header. Other columns below it would be misread."""
    names, key = [_name(cell) for cell in table.header], table.column(*spec.keys) or 0
    known = set(names) - {""}
    for row in rows:
        own = [_name(cell) for cell in row.cells] if _name(row.cell(key)) in known else []
        if names[key] not in own or len(known.intersection(own)) < 2:
            yield row
        elif any(new and new != old for new, old in itertools.zip_longest(own, names)):
            raise table.error(
                row,
                "a second header has other columns than the first, or another order; give the "
                "parts the same columns, or keep them as separate files",
            )


def _name(cell: str) -> str:
    """A cell as a column's name. After a joined file's byte-order mark, `csv` leaves quotes in."""
    return column_key(cell[:_KEY_CHARACTERS].strip('\ufeff"'))


def _is_header(cells: list[str], spec: TableSpec) -> bool:
    names = [cell for cell in cells if cell.strip()]
    keys = (column_key(name) for name in names if len(name) < _KEY_CHARACTERS)
    return len(names) > 1 and not set(map(column_key, spec.keys)).isdisjoint(keys)


def _delimited(source: str, content: bytes, spec: TableSpec) -> list[Table]:
    """The table whose header comes first, under any of the usual separators."""
    text = decode_text(source, content, spec.encoding, spec.advice)
    if not spec.free_text:  # `csv` can skip spaces before a quoted cell, but not after it.
        text = re.sub(r'" +(?=[,;\t|\n]|$)', '"', text)
    lines = io.StringIO(text)
    head = [lines.readline(_HEADER_LINE_CHARACTERS) for _ in range(4 * _HEADER_ROWS)]
    starts = [(above, d) for d in ",;\t|" if (above := _above_header(head, d, spec))]
    if not starts:
        return []
    (lines_above, rows_above), delimiter = min(starts, key=lambda start: start[0][0])
    spaced = not spec.free_text or head[lines_above].partition(delimiter)[2].startswith(" ")
    lines.seek(0)
    rest = itertools.islice(lines, lines_above, None)
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    table = make_table(source, "", _text_rows(source, reader, lines_above, rows_above), spec)
    return [table._replace(separator=delimiter)]


def _above_header(head: list[str], delimiter: str, spec: TableSpec) -> tuple[int, int] | None:
    """The numbers of lines and of rows above the header, if `delimiter` gives one."""
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    for rows_above in range(_HEADER_ROWS):
        lines_above = reader.line_num
        if _is_header(_next_cells(reader) or [], spec):
            return lines_above, rows_above
    return None


def _text_rows(source: str, reader: Any, lines_above: int, rows_above: int) -> Iterator[Row]:
    for number in itertools.count(rows_above + 1):
        line = lines_above + reader.line_num + 1
        place = f"row {number}" if line == number else f"row {number} (line {line})"
        try:
            cells = _next_cells(reader)
        except csv.Error:
            raise InputError(
                f"{source}, {place}: a quoted cell does not end where its quotation mark does; "
                'inside quotation marks, write " as ""'
            ) from None
        if cells is None:
            return
        yield Row(place, cells)


def _next_cells(reader: Iterator[list[str]]) -> list[str] | None:
    before = csv.field_size_limit(MAX_SHEET_BYTES)  # The setting is global, so it is put back.
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(before)


def _workbook(source: str, content: bytes, spec: TableSpec) -> list[Table]:
    open_zip(source, io.BytesIO(content), MAX_SHEET_BYTES).close()
    openpyxl, tables = import_extra("feedback", "openpyxl"), []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # On styles and extensions.
        with as_input_error(f"{source} {_DAMAGED}", Exception):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        with contextlib.closing(book):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                where = f"{source}, sheet {sheet.title!r}" if len(sheets) > 1 else source
                rows = _sheet_rows(where, sheet)
                head = itertools.islice(rows, _HEADER_ROWS)
                if header := next((row for row in head if _is_header(row.cells, spec)), None):
                    table = make_table(where, sheet.title, itertools.chain([header], rows), spec)
                    tables.append(table._replace(rows=list(table.rows)))
    return tables


def _sheet_rows(source: str, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs write wrong ones.
    with as_input_error(f"{source} {_DAMAGED}", Exception):
        for number, cells in enumerate(itertools.islice(sheet.iter_rows(), _EXCEL_ROWS), 1):
            yield Row(f"row {number}", [_shown(cell) for cell in cells])


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it, so that 123 in the format 00000 is 00123."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _EXCEL_LINE_END.sub("\n", value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
        return str(value)
    padded = re.fullmatch("0+", cell.number_format or "")
    return str(int(value)).zfill(len(padded[0]) if padded else 0)
