"""Turning rows of a gradebook into what their students see, and what every export has."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from metalearn.feedback.records.feedback import Release
from metalearn.feedback.records.gradebooks import DEFERRED, UNCHECKED, Gradebook
from metalearn.feedback.store import releases, samples
from metalearn.feedback.workflow import Course

Highlights = Mapping[tuple[int, str], Mapping[str, list]]
"""By a text's number and an option's id, a `Remark`'s `lines` or `spans`."""

_PLACES = "lines", "spans"


class Snapshots:
    """The pages that a question's students see, beside those that `book` would give them.

    With no `highlights`, a remark keeps those that it has on the same text.
    """

    def __init__(
        self, course: Course, book: Gradebook, highlights: Highlights | None = None
    ) -> None:
        self.course, self.book = course, book
        by_key = {
            each.key: each for each in releases.read_releases(course, book.rubric.question_id)
        }
        self.shown: list[Release | None] = [by_key.get(key) for key in book.keys.tolist()]
        self._blind = bool(samples.trial_arms(course, book))
        # Before there is a rubric, only an adjustment shows that someone has read the work.
        read = (book.adjustments != 0) | bool(book.rubric.options)
        self._scores = np.where(read, book.scores, np.nan).tolist()
        self._by_person, self._has_points = book.by_person.tolist(), book.has_points.tolist()
        if highlights is None:
            highlights = {
                (release.answer, remark["option_id"]): {
                    k: remark[k] for k in _PLACES if k in remark
                }
                for release in by_key.values()
                for remark in release.content["remarks"]
            }
        self._highlights = highlights

    def content(self, row: int) -> dict[str, Any]:
        """A new `Release`'s."""
        book, rubric, score = self.book, self.book.rubric, self._scores[row]
        answer = int(book.answers[row])
        decisions, marks = book.decision[row].tolist(), book.marks[row].tolist()
        cells = list(zip(rubric.options, decisions, marks, strict=True))
        deferred = [option for option, decision, _ in cells if decision == DEFERRED]
        remarks = [
            {
                **remark._asdict(),
                "spans": [],
                **self._highlights.get((answer, remark.option_id), {}),
            }
            for remark in book.remarks(row)
        ]
        return {
            "remarks": remarks,
            "pending": [option.name for option in deferred],
            "score": None if math.isnan(score) else score,
            "base_points": rubric.base_points,
            "has_points": self._has_points[row],
            "source": "human" if self._by_person[row] else "model",
            "out_of": rubric.out_of,
            "adjustment": float(book.adjustments[row]),
            "comment": book.comments[row],
            "blind": self._blind,
            "open": [option.option_id for option in deferred],
            "labelled": [option.option_id for option, _, mark in cells if mark != UNCHECKED],
        }

    def publish(self, rows: Iterable[int]) -> None:
        """Brings these rows' pages up to date. A page that is so already keeps its number."""
        contents = {row: self.content(row) for row in rows}
        new = {row: each for row, each in contents.items() if not self._shows(row, each)}
        releases.write_releases(self.course, self.book, new)
        others = (row for row in range(len(self.shown)) if row not in contents)
        if all(self._shows(row, self.content(row)) for row in others):
            releases.mark_up_to_date(self.course, self.book.rubric)
        if len(contents) == len(self.shown):
            releases.keep_rubric(self.course, self.book.rubric)

    def _shows(self, row: int, content: dict[str, Any]) -> bool:
        shown = self.shown[row]
        return bool(shown and shown.answer == self.book.answers[row] and shown.content == content)
