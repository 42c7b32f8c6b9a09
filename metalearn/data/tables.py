"""Text tables as people and spreadsheets save them, read row by row with their line numbers."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MAX_COLUMNS = 1_024
MAX_ROWS = 2_000_000
_HEADER_LINES = 50


class Table(NamedTuple):
    """A table whose rows can be iterated once.

    Attributes:
        source: The file's name, for messages.
        columns: The column names as written. The key column comes first.
        rows: Each non-blank row's line number and its stripped cells, one a column.
    """

    source: str
    columns: tuple[str, ...]
    rows: Iterator[tuple[int, list[str]]]

    def column(self, *names: str) -> int | None:
        """The position of the first of `names` that is a column, however it is capitalised."""
        folded = [fold(column) for column in self.columns]
        return next((folded.index(name) for name in names if name in folded), None)

    def error(self, line: int, problem: str) -> ValueError:
        """An error that names the file and the line."""
        return ValueError(f"{self.source}, line {line}: {problem}")


def fold(name: str) -> str:
    """The form in which names are compared.

    >>> fold(" Wearing Hat")
    'wearing_hat'
    """
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def read_delimited(source: str, content: bytes, keys: Sequence[str]) -> Table:
    """Reads UTF-8 `content` separated by commas, semicolons, tabs or bars.

    The header is the first line that names one of `keys` (the earliest wins) and another column.
    """
    lines = _lines(source, content)
    for number, line in enumerate(itertools.islice(lines, _HEADER_LINES), 1):
        for delimiter in ",;\t|":
            _, header = next(_parse(source, iter([line]), delimiter, number - 1))
            folded = [fold(cell) for cell in header]
            key = next((folded.index(name) for name in keys if name in folded), None)
            if key is not None and sum(map(bool, header)) > 1:
                return _table(source, header, key, _parse(source, lines, delimiter, number))
    raise ValueError(
        f"{source} has no header: none of its first {_HEADER_LINES} lines names the {keys[0]!r} "
        "column and at least one other, separated by commas, semicolons or tabs"
    )


def read_spaced(source: str, content: bytes, columns: Sequence[str] | None = None) -> Table:
    """Reads rows of a file name and values, separated by runs of spaces.

    Without `columns`, the first line of several words names the values (and not the file column).
    """
    rows = ((number, line.split()) for number, line in enumerate(_lines(source, content), 1))
    if columns is None:
        columns = next((cells for _, cells in rows if len(cells) > 1), None)
        if columns is None:
            raise ValueError(f"{source} has no line of attribute names")
    return _table(source, ["file", *columns], 0, rows)


def _lines(source: str, content: bytes) -> Iterator[str]:
    try:
        return io.StringIO(content.decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{source}, line {line}: not UTF-8 text; save it as CSV UTF-8") from None


def _parse(
    source: str, lines: Iterator[str], delimiter: str, offset: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield offset + reader.line_num, list(map(str.strip, cells))
    except csv.Error as error:
        raise ValueError(f"{source}, line {offset + reader.line_num}: {error}") from None


def _table(
    source: str, header: list[str], key: int, rows: Iterator[tuple[int, list[str]]]
) -> Table:
    """Moves the key column first and drops unnamed leading columns, such as pandas' index."""
    kept = [key, *(i for i, name in enumerate(header) if name and i != key)]
    if len(kept) > MAX_COLUMNS:
        raise ValueError(f"{source} has {len(kept):,} columns; the limit is {MAX_COLUMNS:,}")
    folded = [fold(header[i]) for i in kept]
    for position, name in enumerate(folded):
        if name in folded[:position]:
            raise ValueError(f"{source} has two columns named {header[kept[position]]!r}")
    width = max(kept) + 1
    unnamed = [i for i in range(min(kept), width) if not header[i]]

    def checked() -> Iterator[tuple[int, list[str]]]:
        count = 0
        for count, (line, cells) in enumerate((row for row in rows if any(row[1])), 1):
            if count > MAX_ROWS:
                raise ValueError(f"{source} has more rows than the limit of {MAX_ROWS:,}")
            if len(cells) < width or any(cells[width:]):
                raise table.error(line, f"expected {width} cells, found {len(cells)}")
            if any(cells[i] for i in unnamed):
                raise table.error(line, "a value stands in a column that has no name")
            if not cells[key]:
                raise table.error(line, f"the {header[key]!r} cell is empty")
            yield line, [cells[i] for i in kept]
        if not count:
            raise ValueError(f"{source} has no rows")

    table = Table(source, tuple(header[i] for i in kept), checked())
    return table
