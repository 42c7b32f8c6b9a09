"""The metadata beside Gradescope's submissions: who handed in what, and its results."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import yaml

from metalearn._io import archives
from metalearn._io.archives import Entry
from metalearn._io.tables import MAX_SHEET_BYTES
from metalearn.errors import InputError, check_limit
from metalearn.feedback.records.uploads import Person

METADATA = "submission_metadata.yml"

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # In C, where PyYAML was built with it.
_NULLS = ("", "~", "null")
_ALIAS_NODES = 200
_DOCUMENT_MARK = re.compile(rb"^(?:\.\.\.|---)(?=\r?$)", re.MULTILINE)  # It may be between entries.


def read_metadata(source: str, entry: Entry, *keys: str) -> dict[str, dict[str, Any]]:
    """By the name of each submission's folder, those of its `keys` that it has."""
    content = _DOCUMENT_MARK.sub(b"", entry.content(source, MAX_SHEET_BYTES))
    try:
        builder = _Builder(source, yaml.parse(content, _LOADER), keys)
        records = builder.document() or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise InputError(f"{where}: malformed YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(records, dict):
        raise InputError(f"{source} does not list submissions by name")
    return {key: record if isinstance(record, dict) else {} for key, record in records.items()}


def submitters(record: dict[str, Any]) -> list[Person]:
    """The people in one of `read_metadata`'s records, which was asked for ":submitters"."""
    people = record.get(":submitters")
    rows = (
        tuple(value.strip() if isinstance(value, str) else "" for value in fields)
        for person in (people if isinstance(people, list) else [])
        if isinstance(person, dict) and (fields := map(person.get, (":sid", ":name", ":email")))
    )
    return [Person(*row) for row in dict.fromkeys(rows) if any(row)]  # type: ignore[arg-type]


class _Builder:
    """Makes lists, dicts and plain strings of a parser's events, for a submission's `keys` alone.

    History is nearly all of a real file, and has Ruby's tags. An id such as 00123 stays a string,
    and an alias stands only for what is small, so that it cannot multiply.
    """

    def __init__(self, source: str, events: Iterator[Any], keys: tuple[str, ...]) -> None:
        self.source, self.events, self.keys = source, events, keys
        self.anchors: dict[str, Any] = {}
        self.count = 0

    def document(self) -> Any:
        nodes = [self._node(event, 1) for event in self.events if isinstance(event, yaml.NodeEvent)]
        return nodes[0] if nodes else None

    def _node(self, event: Any, depth: int, keep: bool = True) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.anchors.get(event.anchor or "", "")
        before = self.count
        self.count += keep
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event) if keep or event.anchor else ""
        else:
            check_limit(self.source, depth, archives.MAX_DEPTH, "levels of nesting")
            check_limit(self.source, self.count, 40 * archives.MAX_MEMBERS, "entries")
            value = self._collection(event, depth, keep or bool(event.anchor))
        if event.anchor and self.count - before < _ALIAS_NODES:
            self.anchors[event.anchor] = value
        return value

    def _collection(self, start: Any, depth: int, keep: bool) -> Any:
        items, fields = [], {}
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            node = self._node(event, depth + 1, keep)
            if isinstance(start, yaml.SequenceStartEvent):
                items.append(node)
                continue
            key = node if isinstance(node, str) else ""
            wanted = keep and (depth != 2 or key in self.keys)
            value = self._node(next(self.events), depth + 1, wanted)
            if wanted:
                fields[key] = value
        return items if isinstance(start, yaml.SequenceStartEvent) else fields


def _scalar(event: yaml.ScalarEvent) -> str:
    if (event.tag or "").endswith("binary"):  # Ruby writes so any output that is not UTF-8.
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            return ""
    return "" if not event.style and event.value in _NULLS else event.value
