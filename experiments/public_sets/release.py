"""The files of a public release, and what a converter makes of them."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from metalearn import InputError
from metalearn._io.archives import Entry, open_entries
from metalearn._io.text import plain_lines
from metalearn.data import Question

_MAX_FILE_BYTES = 64 << 20


class Contents(NamedTuple):
    """A set before it is split.

    Attributes:
        reference_answers: By question id.
        results: Each submission's tests, as in Gradescope's `results.json`, by its id.
    """

    questions: Sequence[Question]
    reference_answers: Mapping[str, list[str]] | None = None
    results: Mapping[str, list[dict[str, str]]] | None = None


class Release:
    """The files of `source`, named from the folder that holds `landmark`, however deep that is."""

    def __init__(self, source: object, entries: Iterable[Entry], landmark: str) -> None:
        files = [entry for entry in entries if entry.is_file]
        roots = {e.parts[: e.parts.index(landmark)] for e in files if landmark in e.parts}
        root = min(roots, key=lambda parts: (len(parts), parts), default=())
        below = (e.below(len(root)) for e in files if roots and e.parts[: len(root)] == root)
        self.source = source
        self.files = {entry.name: entry for entry in below}

    def matches(self, pattern: str) -> list[re.Match[str]]:
        """The names that fit the regular expression `pattern`, in order."""
        return list(filter(None, map(re.compile(pattern).fullmatch, self.files)))

    def lacks(self, what: str) -> InputError:
        return InputError(f"{self.source} is incomplete: it has no {what}")

    def content(self, name: str) -> bytes:
        if name not in self.files:
            raise self.lacks(name)
        return self.files[name].content(f"{name} in {self.source}", _MAX_FILE_BYTES)

    def text(self, name: str) -> str:
        """A file with Unix line ends. What a faulty program printed need not be UTF-8."""
        return plain_lines(self.content(name).decode(errors="replace"))


@contextlib.contextmanager
def open_source(source: Path) -> Iterator[list[Entry]]:
    """The entries of a folder or a zip archive."""
    if not source.exists():
        raise InputError(f"{source} does not exist; see docs/researchers/public-sets.md")
    with open_entries(source, str(source)) as entries:
        yield entries
