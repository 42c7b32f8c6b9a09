"""The meaning of an attribute set's three tables: values, image splits and attribute splits."""

import difflib
import functools
import hashlib
import logging
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalearn._io.cells import BLANKS, CROSS, REMARKS, TOTALS, fold, number, yes_or_no
from metalearn._io.tables import MAX_COLUMNS, Row, Table, TableSpec
from metalearn.data.images.splits import SPLIT_CODES, SPLIT_NAMES
from metalearn.errors import InputError, as_input_error

logger = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
FILE_COLUMNS = ("file", "filename", "image_id", "image", "path")
NAME_COLUMNS = ("attribute", "name")

_NO, _YES, _MINUS, _CROSS, _BLANK, _OTHER = range(6)  # What a cell of values holds.
_SPLITS = SPLIT_CODES | {"dev": 1}
_SPLIT_PERCENTILES = (70, 80)


class Placement(NamedTuple):
    """An attribute's category, and its split code if it has one."""

    category: str
    split: int | None


def file_key(name: str) -> str:
    """The form in which file names are compared, the same on every operating system."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def table_spec(keys: Sequence[str]) -> TableSpec:
    """How a table is read whose rows are named by the column `keys`."""
    return TableSpec(keys, MAX_ROWS, MAX_ROWS * MAX_COLUMNS)


def read_values(table: Table) -> tuple[list[str], tuple[str, ...], NDArray[np.bool_]]:
    """The `N` rows' file keys, the `A` attributes' names, and their values `[N, A]`."""
    key = table.column(*FILE_COLUMNS)
    columns = [i for i, name in enumerate(table.header) if name and i != key]
    places: dict[str, str] = {}
    problems: dict[int, InputError] = {}  # Each column's first, by its position in `columns`.
    flat = bytearray()
    for file, row in _file_rows(table, places):
        cells = row.cells + [""] * (len(table.header) - len(row.cells))
        flat += (own := bytes(map(_code, map(cells.__getitem__, columns))))
        for i in range(len(own)) if max(own) > _MINUS else ():
            if own[i] > _MINUS and i not in problems:
                problems[i] = table.error(
                    row,
                    f"{table.header[columns[i]]!r} of {file} is {row.cell(columns[i])!r}; write "
                    "0/1, -1/1, true/false or yes/no, or remove a column that is no attribute",
                )
    codes = np.frombuffer(flat, np.uint8).reshape(len(places), -1)
    names = [table.header[i] for i in columns]
    kept = _attribute_columns(table.source, names, codes, problems)
    for i in kept:
        # Beside 0, a -1 usually stands for "unknown", which must not be read as "absent".
        if _MINUS in codes[:, i] and _NO in codes[:, i]:
            place = list(places.values())[(codes[:, i] == _MINUS).argmax()]
            raise InputError(
                f"{table.source}, {place}: {names[i]!r} is -1 here and 0 elsewhere; use one for "
                "'absent', and leave out images whose value is unknown"
            )
    return list(places), tuple(names[i] for i in kept), codes[:, kept] == _YES


def _attribute_columns(
    source: str, names: list[str], codes: NDArray[np.uint8], problems: dict[int, InputError]
) -> list[int]:
    """The columns of `codes` `[N, columns]` that hold values. Others must not be attributes."""
    for i, problem in problems.items():
        values, others = (codes[:, i] < _BLANK).sum(), (codes[:, i] == _OTHER).sum()
        is_attribute = values >= max(others, 1) and not _is_remark(names[i])
        if is_attribute or len(problems) == len(names):
            raise problem
    if problems:
        left = ", ".join(repr(names[i]) for i in sorted(problems))
        logger.warning("Leaving out the columns of %s that are not yes or no: %s", source, left)
    return [i for i in range(len(names)) if i not in problems]


def read_partition(table: Table, files: Sequence[str]) -> NDArray[np.int8]:
    """The split codes `[N]` of the `N` file keys, each of which must have a row."""
    column = table.column("split", "partition")
    if column is None:
        raise InputError(f"{table.source} has no 'split' column, only {table.header}")
    splits = {file: _split(table, row, column) for file, row in _file_rows(table, {})}
    if missing := [file for file in files if file not in splits]:
        raise InputError(
            f"{table.source} gives no split for {len(missing):,} of the images, "
            f"such as {missing[0]}"
        )
    return np.array([splits[file] for file in files], np.int8)


def hash_partition(files: Sequence[str]) -> NDArray[np.int8]:
    """Split codes `[N]`, about 70/10/20, each depending on its own file key alone."""
    draws = [int.from_bytes(hashlib.sha256(file.encode()).digest()[:8]) % 100 for file in files]
    return np.digitize(draws, _SPLIT_PERCENTILES).astype(np.int8)


def read_placements(table: Table, names: Sequence[str]) -> dict[str, Placement]:
    """The placement of each attribute in `table`, keyed by its spelling in `names`."""
    split, category = table.column("split", "partition"), table.column("category")
    if split is None and category is None:
        raise InputError(f"{table.source} needs a 'split' or a 'category' column")
    placements: dict[str, Placement] = {}
    spellings: dict[str, str] = {}
    for written, row in _rows(table, NAME_COLUMNS, known=set(map(fold, names))):
        with as_input_error(f"{table.source}, {row.place}", InputError):
            name = _resolve(written, names)
        if name in placements:
            raise table.error(row, f"attribute {name!r} is repeated")
        label = name if category is None else row.cell(category)
        if not label:
            raise table.error(row, f"attribute {name!r} has no category")
        placements[name] = Placement(
            spellings.setdefault(fold(label), label),
            None if split is None else _split(table, row, split),
        )
    return placements


def choose_columns(
    names: Sequence[str], placements: Mapping[str, Placement], wanted: Sequence[str] | None
) -> list[int]:
    """Positions in `names` of the `wanted` attributes, or by default of all that are placed."""
    if wanted is None:
        return [i for i, name in enumerate(names) if name in placements]
    if isinstance(wanted, str) or not len(wanted):
        raise InputError(f"attributes must be a non-empty list of names, got {wanted!r}")
    chosen = [_resolve(name, names) for name in wanted]
    for name in chosen:
        if name not in placements:
            raise InputError(f"attribute {name!r} has no row in attribute_split.csv; add one")
        if chosen.count(name) > 1:
            raise InputError(f"attribute {name!r} is asked for twice")
    return [names.index(name) for name in chosen]


def _resolve(name: str, names: Sequence[str]) -> str:
    known = {fold(other): other for other in names}
    if fold(name) in known:
        return known[fold(name)]
    close = [known[match] for match in difflib.get_close_matches(fold(name), known)]
    hint = f"did you mean {', '.join(close)}?" if close else f"the data has {', '.join(names)}"
    raise InputError(f"unknown attribute {name!r}; {hint}")


def _rows(
    table: Table, keys: Sequence[str], known: Collection[str] = ()
) -> Iterator[tuple[str, Row]]:
    """Each row with its key cell. Rows of totals are passed over, unless the word is `known`."""
    key, header = table.column(*keys), table.header
    named = [i for i, name in enumerate(header) if name]
    table.check_names(fold)
    unnamed = set(range(named[0], len(header))) - set(named)  # Those before may be pandas' index.
    width = 1 + max(i for i in named if not _is_remark(header[i]))
    is_empty = True
    for row in table.rows:
        if table.is_total(row, key) and fold(row.cell(key)) not in known:
            continue
        if len(row.cells) < width and not table.title:  # A workbook leaves out empty cells.
            raise table.error(row, f"expected {width} cells, found {len(row.cells)}")
        table.check_row(row, key)
        if any(map(row.cell, unnamed)):
            raise table.error(row, "a value stands in a column that has no name")
        is_empty = False
        yield row.cell(key), row
    if is_empty:
        raise InputError(f"{table.source} has no rows")


def _file_rows(table: Table, places: dict[str, str]) -> Iterator[tuple[str, Row]]:
    """Each row with its file key, which is recorded in `places` to refuse a repeat."""
    for name, row in _rows(table, FILE_COLUMNS):
        if (first := places.setdefault(file := file_key(name), row.place)) != row.place:
            raise table.error(row, f"file name {name!r} is repeated from {first}")
        yield file, row


def _is_remark(name: str) -> bool:
    return bool(REMARKS.fullmatch(fold(name))) or fold(name) in TOTALS


@functools.lru_cache(256)
def _code(cell: str) -> int:
    cell = cell.strip().casefold()
    if (value := yes_or_no(cell)) is not None:
        return _YES if value else _NO
    if number(cell) == -1:
        return _MINUS
    return _CROSS if cell == CROSS else _BLANK if cell in BLANKS else _OTHER


def _split(table: Table, row: Row, column: int) -> int:
    cell = row.cell(column)
    code = _SPLITS.get(cell.lower(), number(cell))
    if code is None or code not in range(len(SPLIT_NAMES)):
        raise table.error(row, f"split {cell!r} is not train, val or test (or 0, 1 or 2)")
    return int(code)
