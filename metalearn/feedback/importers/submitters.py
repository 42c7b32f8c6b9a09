"""Who handed in what, from the metadata beside Gradescope's submissions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from metalearn.feedback.importers import limits
from metalearn.feedback.importers.trees import Entry

METADATA = "submission_metadata.yml"

# The same safe classes in C, where PyYAML was built with them.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_NULLS = ("", "~", "null")
_FIELDS = (":sid", ":name", ":email")


def read_submitters(source: str, entry: Entry) -> dict[str, tuple[str, str, str]]:
    """Each submission's student id, name and email, by the name of its folder."""
    content = entry.content(source, limits.MAX_SHEET_BYTES)
    try:
        events = _submitters_only(source, yaml.parse(content, _LOADER))
        records = yaml.safe_load(yaml.emit(events, Dumper=_DUMPER)) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise ValueError(f"{where}: malformed YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(records, dict):
        raise ValueError(f"{source} does not list submissions by name")
    return {key: team(_people(record)) for key, record in records.items()}


def team(people: Sequence[Sequence[str]]) -> tuple[str, str, str]:
    """The ids, the names and the emails of a group's members, each joined by commas."""
    ids, names, emails = (", ".join(p[i] for p in people if p[i]) for i in range(3))
    return ids, names, emails


def _people(record: Any) -> list[list[str]]:
    submitters = record.get(":submitters") if isinstance(record, dict) else None
    people = submitters if isinstance(submitters, list) else []
    fields = (map(person.get, _FIELDS) for person in people if isinstance(person, dict))
    return [[value.strip() if isinstance(value, str) else "" for value in row] for row in fields]


def _submitters_only(source: str, events: Iterable[Any]) -> Iterator[Any]:
    """The document without what is nested beside `:submitters`, and with only plain strings.

    Test results and history are nearly all of a real file, and carry Ruby's tags. Aliases become
    empty, so they cannot multiply, and an id such as 00123 is quoted, so it is not read as octal.
    """
    depth, skipped, kept, previous = 0, 0, 0, ""
    for event in events:
        opens = isinstance(event, yaml.CollectionStartEvent)
        closes = isinstance(event, yaml.CollectionEndEvent)
        depth += opens - closes
        if opens:
            limits.check(source, depth, limits.MAX_DEPTH, "levels of nesting")
        if skipped:
            skipped += opens - closes
            continue
        kept += 1
        limits.check(source, kept, 10 * limits.MAX_MEMBERS, "entries")
        if opens and depth == 3 and previous != ":submitters":
            skipped = 1
            yield _string("")
        elif opens:
            yield type(event)(None, None, True)
        elif isinstance(event, yaml.ScalarEvent):
            yield _string("" if not event.style and event.value in _NULLS else event.value)
        else:
            yield _string("") if isinstance(event, yaml.AliasEvent) else event
        previous = getattr(event, "value", "")


def _string(value: str) -> yaml.ScalarEvent:
    return yaml.ScalarEvent(None, None, (False, True), value, style='"')
