"""What an import says that it did, or would do."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

SHOWN = 10


class Imported(NamedTuple):
    """What an import did to one question, or to the roster, whose `question_id` is empty.

    Attributes:
        new, changed, unchanged: Counts of the file's submissions, or of a roster's students. A
            changed submission has another text.
        labels: The number of marks that were new or different.
        noted: For each note, such as "empty", the ids of the question's submissions that have it.
        notes: The importer's sentences on what it took.
        changes: Under headings such as "New submissions", the names of what was added, changed,
            dropped or passed over.
    """

    question_id: str
    new: int
    changed: int
    unchanged: int
    labels: int
    noted: dict[str, list[str]]
    notes: tuple[str, ...]
    changes: Mapping[str, Sequence[str]] = MappingProxyType({})

    @property
    def headline(self) -> str:
        counts = f"{self.new:,} new, {self.changed:,} changed and {self.unchanged:,} unchanged"
        if not self.question_id:
            return f"Roster: {counts} students."
        return f"{self.question_id}: {counts} submissions, and {self.labels:,} new labels."

    @property
    def lists(self) -> dict[str, Sequence[str]]:
        """`changes` and `noted`, with one list for all the notes on single files."""
        parts = [note.partition(": ") for note in self.noted]
        noted = {note: self.noted[note] for note, colon, _ in parts if not colon}
        files = [name for _, colon, name in parts if colon]
        return {**self.changes, **noted, **({"Files that cannot be read": files} if files else {})}

    def describe(self, most: int | None = SHOWN) -> str:
        """The report, with at most `most` names in each list. None shows them all."""
        return "\n  ".join([self.headline, *self.notes, *lines(self.lists.items(), most)])

    def __str__(self) -> str:
        return self.describe()


def lines(lists: Iterable[tuple[str, Sequence[str]]], most: int | None) -> list[str]:
    """A line for each heading that has names."""
    return [
        f"{heading}: {len(names):,} ({', '.join(names[:most])}{', ...' * (names[:most] != names)})"
        for heading, names in lists
        if names
    ]
