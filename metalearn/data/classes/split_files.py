"""Files that say which classes are for training, validation and testing."""

import json
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from metalearn._io.archives import Entry, file_entry
from metalearn._io.cells import column_key
from metalearn._io.tables import Table, TableSpec, read_tables
from metalearn._io.text import decode_text
from metalearn.data.images.splits import SPLIT_CODES, SPLIT_NAMES
from metalearn.errors import InputError, as_input_error

CLASS_COLUMNS = "class", "label", "category", "class_name", "wnid"
_SPLIT_COLUMNS = "split", "set", "partition", "part"
_MAX_BYTES = 256 << 20
_SPEC = TableSpec(CLASS_COLUMNS, max_rows=2_000_000, max_cells=20_000_000)


def read_split(path: Path) -> dict[str, int]:
    """The split code of each class that the table, JSON file or folder of lists at `path` names."""
    if not path.exists():
        raise FileNotFoundError(f"the split file {path} does not exist")
    read = _lists if path.is_dir() else _json if path.suffix.lower() == ".json" else _table
    splits: dict[str, int] = {}
    for name, split in read(path):
        if (code := SPLIT_CODES.get(column_key(split).removeprefix("meta"))) is None:
            raise InputError(f"{path} has the split {split!r}, not train, val, validation or test")
        add_class(splits, name, code, path)
    if not splits:
        raise InputError(
            f"{path} names no class. Give a table with the columns class and split, a JSON object "
            "with a list for each split, or a folder with train.txt, val.txt and test.txt"
        )
    return splits


def add_class(splits: dict[str, int], name: str, code: int, source: object) -> str:
    """Notes the split of a class, which may have only one. Returns its name as folders have it."""
    name = unicodedata.normalize("NFC", name)
    if (first := splits.setdefault(name, code)) != code:
        raise InputError(
            f"{source} puts the class {name!r} in both {SPLIT_NAMES[first]} and "
            f"{SPLIT_NAMES[code]}. Few-shot splits must share no class"
        )
    return name


def class_table(source: str, file: Entry) -> Table:
    """The table in `file`, which has a column of classes."""
    return read_tables(source, file.content(source, _MAX_BYTES), _SPEC)[0]


def _table(path: Path) -> Iterator[tuple[str, str]]:
    table = class_table(str(path), file_entry(path))
    name, split = table.column(*CLASS_COLUMNS), table.column(*_SPLIT_COLUMNS)
    if split is None:
        raise InputError(
            f"{path} has no column named split. If each split has a file, name their folder"
        )
    for row in table.rows:
        table.check_row(row, name, split)
        yield row.cell(name), row.cell(split)


def _json(path: Path) -> Iterator[tuple[str, str]]:
    text = _text(path)
    with as_input_error(f"{path} is not valid JSON", ValueError, RecursionError):
        lists = json.loads(text)
    if not isinstance(lists, dict) or not all(isinstance(each, list) for each in lists.values()):
        raise InputError(f"{path} must be an object with a list of classes for each split")
    return ((str(name), split) for split, names in lists.items() for name in names)


def _lists(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.iterdir()):
        if path.stem.lower() not in SPLIT_CODES:
            continue
        if path.suffix.lower() == ".txt":
            names = filter(None, map(str.strip, _text(path).splitlines()))
            yield from ((name, path.stem) for name in names)
        elif path.suffix.lower() == ".csv":
            table = class_table(str(path), file_entry(path))
            column = table.column(*CLASS_COLUMNS)
            for row in table.rows:
                table.check_row(row, column)
                yield row.cell(column), path.stem


def _text(path: Path) -> str:
    return decode_text(path, file_entry(path).content(path, _MAX_BYTES))
