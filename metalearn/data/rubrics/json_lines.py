"""JSON files read record by record, with typed fields and errors that name the line."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from metalearn._io.text import decode_text
from metalearn.errors import InputError, check_limit

MAX_FILE_BYTES = 512 << 20
MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 1_000_000

_SCALAR = re.compile(r'"(?:[^"\\]|\\.)*+"|[^\s\[\]{},:"]+')


class _Number(str):
    """A JSON number as it was written, since the ids 1.1 and 1.10 differ."""


class _Pairs(tuple):
    """A JSON object's items, with any repeated keys."""


_loads = partial(json.loads, parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None)


class Record(NamedTuple):
    """A JSON object and where it stands."""

    path: Path
    line: int
    fields: Mapping[str, Any] = {}

    def error(self, problem: str) -> InputError:
        """An error that names the file and the line."""
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def value(self, name: str) -> Any:
        """A field that must be present."""
        if name not in self.fields:
            raise self.error(f"the field {name!r} is missing")
        return self.fields[name]

    def text(self, name: str) -> str:
        """A string or number as text. Null is the empty text."""
        value = self.value(name)
        if not isinstance(value, str | None):
            raise self.error(f"{name!r} must be text, not {_kind(value)}")
        return str(value or "")

    def id(self, name: str) -> str:
        """A string or number without surrounding spaces, so that 7, 7.0 and " 7" are one id."""
        return self._id(name, self.value(name))

    def ids(self, name: str) -> list[str]:
        """A list of ids."""
        return [self._id(name, value) for value in self.items(name)]

    def items(self, name: str) -> list[Any]:
        """A field that must be a list."""
        value = self.value(name)
        if not isinstance(value, list):
            raise self.error(f"{name!r} must be a list, not {_kind(value)}")
        return value

    def child(self, what: str, value: Any) -> "Record":
        """`value`, which must be an object, as a record on the same line."""
        if not isinstance(value, dict):
            raise self.error(f"{what} must be a JSON object, not {_kind(value)}")
        return self._replace(fields=value)

    def _id(self, name: str, value: Any) -> str:
        if not isinstance(value, str) or not value.strip():
            raise self.error(f"{name!r} needs a name or a number, not {_kind(value)}")
        whole, _, fraction = value.partition(".")
        return whole if isinstance(value, _Number) and not fraction.strip("0") else value.strip()


def read_records(path: Path) -> Iterator[Record]:
    """The object on each non-blank line of a UTF-8 file."""
    for number, line in enumerate(_text(path).split("\n"), 1):
        place = Record(path, number)
        if len(line) > MAX_LINE_CHARACTERS:
            raise place.error(f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        if line.strip():
            yield place.child("a line", _decode(path, number, line.rstrip()))


def read_lists(path: Path) -> Iterator[tuple[Record, list[Record]]]:
    """The entries of a file that holds one object of lists, each part as a field "id"."""
    text = _text(path)
    pairs = _decode(path, 1, text.rstrip(), _Pairs)
    if not isinstance(pairs, _Pairs):
        raise Record(path, 1).error(f"the file must hold a JSON object, not {_kind(pairs)}")
    lines = _scalar_lines(text)
    for name, values in pairs:
        key = Record(path, next(lines), {"id": name})
        if not isinstance(values, list) or not all(isinstance(v, str) for v in values):
            raise key.error(f"{name!r} must be a list of ids")
        yield key, [Record(path, next(lines), {"id": value}) for value in values]


def _scalar_lines(text: str) -> Iterator[int]:
    """The line of each key, string and number in valid JSON, which `json` does not report."""
    line, position = 1, 0
    for match in _SCALAR.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.start()
        yield line


def _text(path: Path) -> str:
    check_limit(path, path.stat().st_size, MAX_FILE_BYTES, "bytes")
    text = decode_text(path, path.read_bytes())
    check_limit(path, text.count("\n", 0, -1) + 1, MAX_LINES, "lines")
    return text


def _decode(path: Path, line: int, text: str, make_object: type = dict) -> Any:
    try:
        return _loads(text, object_pairs_hook=make_object)
    except json.JSONDecodeError as error:
        problem = f"malformed JSON at column {error.colno}: {error.msg}"
        raise Record(path, line + error.lineno - 1).error(problem) from None
    except RecursionError:
        raise Record(path, line).error("the JSON is nested too deeply") from None


def _kind(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return json.dumps(value)[:40]
