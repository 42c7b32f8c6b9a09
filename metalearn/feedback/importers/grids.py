"""The cells of a CSV, TSV or xlsx file, as typed.

Unlike `metalearn.data.tables`, this keeps the white space of cells, since they hold programs.
"""

import contextlib
import csv
import datetime
import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import openpyxl

from metalearn.data.tables import MAX_COLUMNS, fold
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.trees import open_zip

ID_COLUMNS = ("id", "submission_id", "assignment_submission_id", "student_id", "sid")
SHEET_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm")

_HEADER_ROWS = 50
_EXCEL_ROWS = 1 << 20
_LINE_END = re.compile(r"(?:\r|_x000D_)\n?")


class Row(NamedTuple):
    """A row that is not blank. `place` is its number in a spreadsheet, for messages."""

    place: str
    cells: list[str]

    def raw(self, column: int) -> str:
        """A cell as typed. A row may stop short of its last, empty cells."""
        return self.cells[column] if column < len(self.cells) else ""

    def cell(self, column: int | None) -> str:
        """A cell without surrounding space, or "" if there is no such column."""
        return "" if column is None else self.raw(column).strip()


class Grid(NamedTuple):
    """A header and the rows below it. `title` is the worksheet's name, if it is one."""

    source: str
    title: str
    header: list[str]
    rows: list[Row]

    def column(self, *names: str) -> int | None:
        """The position of the first of `names` that is a column, however it is written."""
        keys = [key(name) for name in self.header]
        return next((keys.index(key(name)) for name in names if key(name) in keys), None)

    def error(self, row: Row, problem: str) -> ValueError:
        """An error that names the file and the row."""
        return ValueError(f"{self.source}, {row.place}: {problem}")


def key(name: str) -> str:
    """The form in which column names are compared.

    >>> key(" Student-ID") == key("studentId")
    True
    """
    return fold(name).replace("_", "")


def read_grids(source: str, content: bytes, encoding: str) -> list[Grid]:
    """A text file's table, or those of a workbook's visible sheets that have an id column."""
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{source} is an old or protected workbook; save it as xlsx or CSV UTF-8")
    if content.startswith(b"PK\x03\x04"):
        grids = _workbook(source, content)
    else:
        grids = _delimited(source, _decode(source, content, encoding))
    if not grids:
        raise ValueError(
            f"{source} has no header: none of its first {_HEADER_ROWS} rows names an 'id' column "
            "and at least one other"
        )
    if not any(grid.rows for grid in grids):
        raise ValueError(f"{source} has no rows below its header")
    return [grid for grid in grids if grid.rows]


_ID_KEYS = frozenset(map(key, ID_COLUMNS))


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell.strip()]
    return len(names) > 1 and any(len(name) < 80 and key(name) in _ID_KEYS for name in names)


def _grid(source: str, title: str, header: list[str], rows: Iterable[Row]) -> Grid:
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    limits.check(source, len(names), MAX_COLUMNS, "columns")
    kept, cells = [], 0
    for row in rows:
        cells += max(len(row.cells), len(names)) if row.cells else 1
        limits.check(source, cells, limits.MAX_CELLS, "cells")
        if any(map(str.strip, row.cells)):
            kept.append(row)
            limits.check(source, len(kept), limits.MAX_ROWS, "rows")
    return Grid(source, title, names, kept)


def _decode(source: str, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{source}, line {line}: not {encoding.removesuffix('-sig').upper()} text; save it as "
            "CSV UTF-8, or pass --encoding, such as --encoding=cp1252"
        ) from None


def _delimited(source: str, text: str) -> list[Grid]:
    """The table whose header comes first, under any of the usual separators."""
    lines = io.StringIO(text, newline=None)
    with _large_fields():
        starts = [(start, d) for d in ",;\t|" if (start := _header_start(lines, d)) is not None]
        if not starts:
            return []
        (row, line, spaced), delimiter = min(starts, key=lambda pair: pair[0][1])
        lines.seek(0)
        rest = itertools.islice(lines, line, None)
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        rows = _records(source, reader, row, line)
        return [_grid(source, "", next(rows).cells, rows)]


def _header_start(lines: io.StringIO, delimiter: str) -> tuple[int, int, bool] | None:
    """The rows and lines above the header, and whether a space follows each of its separators."""
    lines.seek(0)
    head = [lines.readline(1 << 18) for _ in range(4 * _HEADER_ROWS)]
    reader, line = csv.reader(head, delimiter=delimiter, skipinitialspace=True), 0
    for row, cells in enumerate(itertools.islice(reader, _HEADER_ROWS)):
        if _is_header(cells):
            return row, line, all(p.startswith(" ") for p in head[line].split(delimiter)[1:2])
        line = reader.line_num
    return None


def _records(source: str, reader: Any, rows_above: int, lines_above: int) -> Iterator[Row]:
    for number in itertools.count(rows_above + 1):
        line = lines_above + reader.line_num + 1
        place = f"row {number}" if line == number else f"row {number} (line {line})"
        limits.check(source, number, _EXCEL_ROWS, "rows, counting blank ones,")
        try:
            cells = next(reader, None)
        except csv.Error:
            raise ValueError(
                f"{source}, {place}: a quoted cell does not end where its quotation mark does; "
                'inside quotation marks, write " as ""'
            ) from None
        if cells is None:
            return
        yield Row(place, cells)


@contextlib.contextmanager
def _large_fields() -> Iterator[None]:
    before = csv.field_size_limit(limits.MAX_SHEET_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _workbook(source: str, content: bytes) -> list[Grid]:
    open_zip(source, io.BytesIO(content), limits.MAX_SHEET_BYTES).close()
    grids = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # On styles and extensions.
        with _as_damage(source):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        with contextlib.closing(book):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                where = f"{source}, sheet {sheet.title!r}" if len(sheets) > 1 else source
                rows = _sheet_rows(where, sheet)
                head = itertools.islice(rows, _HEADER_ROWS)
                if header := next((row for row in head if _is_header(row.cells)), None):
                    grids.append(_grid(where, sheet.title, header.cells, rows))
    return grids


def _sheet_rows(source: str, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs write wrong ones.
    with _as_damage(source):
        for number, cells in enumerate(itertools.islice(sheet.iter_rows(), _EXCEL_ROWS), 1):
            yield Row(f"row {number}", [_shown(cell) for cell in cells])


@contextlib.contextmanager
def _as_damage(source: str) -> Iterator[None]:
    """openpyxl has no error of its own: damage surfaces as whatever its parsers raise."""
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"{source} is not a readable xlsx workbook ({error}); save it as xlsx or CSV UTF-8"
        ) from None


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it, so that 123 in the format 00000 is 00123."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _LINE_END.sub("\n", value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
        return str(value)
    padded = re.fullmatch("0+", cell.number_format or "")
    return str(int(value)).zfill(len(padded[0]) if padded else 0)
