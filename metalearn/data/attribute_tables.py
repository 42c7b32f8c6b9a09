"""The meaning of an attribute set's three tables: values, image splits and attribute groups."""

import difflib
import functools
import hashlib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalearn.data.tables import Table, fold

FILE_COLUMNS = ("file", "filename", "file_name", "image_id", "image", "path")
ATTRIBUTE_COLUMNS = ("attribute", "name")

_NO, _YES, _MINUS = range(3)
_VALUES = {
    **dict.fromkeys(["0", "false", "f", "no", "n"], _NO),
    **dict.fromkeys(["1", "true", "t", "yes", "y"], _YES),
    "-1": _MINUS,
}
_SPLITS = {
    **dict.fromkeys(["0", "train", "training"], 0),
    **dict.fromkeys(["1", "val", "valid", "validation", "dev"], 1),
    **dict.fromkeys(["2", "test", "testing"], 2),
}


class Group(NamedTuple):
    """An attribute's category, and its split code if it has one."""

    category: str
    split: int | None


def file_key(name: str) -> str:
    """The form in which file names are compared, the same on every operating system."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def read_values(table: Table) -> tuple[list[str], NDArray[np.bool_]]:
    """The `N` rows' file keys and their values `[N, A]`, for `table.columns[1:]`."""
    lines: dict[str, int] = {}
    flat = bytearray()
    for line, key, cells in _file_rows(table, lines):
        try:
            flat += bytes(map(_VALUES.__getitem__, map(_plain, cells[1:])))
        except KeyError:
            bad = next(i for i, cell in enumerate(cells) if i and _plain(cell) not in _VALUES)
            raise table.error(
                line,
                f"{table.columns[bad]!r} of {key} is {cells[bad]!r}; "
                "write 0/1, -1/1, true/false or yes/no, or remove a column that is no attribute",
            ) from None
    codes = np.frombuffer(flat, np.uint8).reshape(len(lines), -1)
    # Beside 0, a -1 usually stands for "unknown", which must not be read as "absent".
    mixed = (codes == _NO).any(0) & (codes == _MINUS).any(0)
    if mixed.any():
        column = mixed.argmax()
        raise table.error(
            list(lines.values())[(codes[:, column] == _MINUS).argmax()],
            f"{table.columns[column + 1]!r} is -1 here and 0 elsewhere; use one for 'absent', "
            "and leave out images whose value is unknown",
        )
    return list(lines), codes == _YES


def read_partition(table: Table, files: Sequence[str]) -> NDArray[np.int8]:
    """The split codes `[N]` of the `N` file keys, each of which must have a row."""
    column = table.column("split", "partition")
    if column is None:
        raise ValueError(f"{table.source} has no 'split' column, only {list(table.columns)}")
    splits = {key: _split(table, line, row[column]) for line, key, row in _file_rows(table, {})}
    if missing := [file for file in files if file not in splits]:
        raise ValueError(
            f"{table.source} gives no split for {len(missing):,} of the images, "
            f"such as {missing[0]}"
        )
    return np.array([splits[file] for file in files], np.int8)


def hash_partition(files: Sequence[str]) -> NDArray[np.int8]:
    """Split codes `[N]`, about 70/10/20, each depending on its own file key alone."""
    draws = [int.from_bytes(hashlib.sha256(file.encode()).digest()[:8]) % 100 for file in files]
    return np.digitize(draws, [70, 80]).astype(np.int8)


def read_groups(table: Table, names: Sequence[str]) -> dict[str, Group]:
    """The group of each attribute that `table` lists, keyed by its spelling in `names`."""
    split, category = table.column("split", "partition"), table.column("category")
    if split is None and category is None:
        raise ValueError(f"{table.source} needs a 'split' or a 'category' column")
    groups: dict[str, Group] = {}
    spellings: dict[str, str] = {}
    for line, cells in table.rows:
        try:
            name = _resolve(cells[0], names)
        except ValueError as error:
            raise table.error(line, str(error)) from None
        if name in groups:
            raise table.error(line, f"attribute {name!r} is repeated")
        label = name if category is None else cells[category]
        if not label:
            raise table.error(line, f"attribute {name!r} has no category")
        groups[name] = Group(
            spellings.setdefault(fold(label), label),
            None if split is None else _split(table, line, cells[split]),
        )
    return groups


def choose_columns(
    names: Sequence[str], groups: Mapping[str, Group], wanted: Sequence[str] | None
) -> list[int]:
    """Positions in `names` of the `wanted` attributes, or by default of all that have a group."""
    if wanted is None:
        return [i for i, name in enumerate(names) if name in groups]
    if isinstance(wanted, str) or not len(wanted):
        raise ValueError(f"attributes must be a non-empty list of names, got {wanted!r}")
    chosen = [_resolve(name, names) for name in wanted]
    for name in chosen:
        if name not in groups:
            raise ValueError(f"attribute {name!r} has no row in attribute_split.csv; add one")
        if chosen.count(name) > 1:
            raise ValueError(f"attribute {name!r} is asked for twice")
    return [names.index(name) for name in chosen]


def _resolve(name: str, names: Sequence[str]) -> str:
    known = {fold(other): other for other in names}
    if fold(name) in known:
        return known[fold(name)]
    close = [known[match] for match in difflib.get_close_matches(fold(name), known)]
    hint = f"did you mean {', '.join(close)}?" if close else f"the data has {', '.join(names)}"
    raise ValueError(f"unknown attribute {name!r}; {hint}")


def _file_rows(table: Table, lines: dict[str, int]) -> Iterator[tuple[int, str, list[str]]]:
    """Yields each row with its file key, which it records in `lines` to refuse a repeat."""
    for line, cells in table.rows:
        key = file_key(cells[0])
        if lines.setdefault(key, line) != line:
            raise table.error(line, f"file name {cells[0]!r} is repeated from line {lines[key]}")
        yield line, key, cells


@functools.lru_cache(256)
def _plain(cell: str) -> str:
    """A word in lower case, or a whole number as its digits, whatever its format.

    >>> [_plain(cell) for cell in ("Yes", "-1,00", "1.0e+00", "0.5")]
    ['yes', '-1', '1', '0.5']
    """
    try:
        number = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return cell.lower()
    return str(int(number)) if number.is_integer() else cell


def _split(table: Table, line: int, cell: str) -> int:
    code = _SPLITS.get(_plain(cell))
    if code is None:
        raise table.error(line, f"split {cell!r} is not train, val or test (or 0, 1 or 2)")
    return code
