"""Where a question stands: who has graded what, what waits for a person, and what comes next."""

import itertools
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metalearn.feedback.records.gradebooks import DEFERRED, YES, Forecast, Gradebook
from metalearn.feedback.store import (
    adjustments,
    releases,
    responses,
    results,
    rubrics,
    samples,
    submissions,
)
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.checks import audits, trials
from metalearn.feedback.workflow.release import changes

BLIND_QUEUES = "audit", "trial"
"""Their answers must be graded without seeing what the model thinks."""


class Progress(NamedTuple):
    """Submissions that a `person` graded in full, that the `model` completed, and the rest."""

    person: int
    model: int
    deferred: int


class Outlook(NamedTuple):
    """How much work is left, and what stopping would cost.

    Attributes:
        to_open: How many more answers a person will open.
        can_stop: Whether nothing waits for a person, by predictions that have seen every label.
        wrong: How many submissions the model's decisions are expected to get wrong.
        underpaid: How many of those are expected to get too few points, if options have any.
        current: Whether the predictions have seen every label and edit.
        cannot_help: Whether the model expects to leave a person nearly all of the rest.
    """

    to_open: Forecast
    can_stop: bool
    wrong: float
    underpaid: float | None
    current: bool
    cannot_help: bool


def progress(book: Gradebook) -> Progress:
    if not book.rubric.options:
        return Progress(0, 0, len(book.keys))
    complete = (book.decision != DEFERRED).all(1)
    person, decided = int((book.by_person & complete).sum()), int(complete.sum())
    return Progress(person, decided - person, len(book.keys) - decided)


class Standing:
    """What the pages say of one question. `stamp` changes whenever its `book` does."""

    def __init__(self, course: Course, book: Gradebook, stamp: str = "") -> None:
        self.course, self.book, self.stamp, self.id = course, book, stamp, book.rubric.question_id
        self.progress, self.auditable = progress(book), audits.auditable(book)
        self.released_at = releases.released_at(course, self.id)
        self.any_released = releases.any_released(course)
        self.changed_since_release = releases.changed_since_release(course, book.rubric)
        self.removed_options = rubrics.stored_options(course, self.id, removed=True)
        self.trial_ended = samples.trial_ended(course, self.id)

    @cached_property
    def queues(self) -> dict[str, np.ndarray]:
        """The rows that wait in each queue, in order. A text comes once, except in "disputes"."""
        course, book = self.course, self.book
        audit, trial = audits.waiting_rows(course, book), trials.waiting_rows(course, book)
        models = trials.arm_rows(course, book, "model")
        blind = {"audit": audit, "trial": trial}
        hidden = book.answers[np.concatenate([audit, trial, models])]
        label = book.order[~np.isin(book.answers[book.order], hidden)]
        if not book.rubric.options:  # Before there is a rubric, all are offered for reading.
            label = book.distinct(np.arange(len(book.keys)))
        disputed = list(dict.fromkeys(responses.open_disputes(course, self.id)))
        disputes = np.searchsorted(book.keys, np.compress(np.isin(disputed, book.keys), disputed))
        return blind | {"label": label, "disputes": disputes}

    @property
    def waiting(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in self.queues.items()}

    @property
    def deferred(self) -> np.ndarray:
        """The first rows of the queue "label": those to open before she can stop."""
        rows = self.queues["label"]
        return rows[self.book.waiting[rows]]

    @cached_property
    def outlook(self) -> Outlook:
        book, done, deferred = self.book, self.progress, len(self.deferred)
        most = len(self.queues["label"]) if deferred else 0
        has_points = any(option.points for option in book.rubric.options)
        return Outlook(
            to_open=book.forecasts[book.rubric.max_wrong].within(1, most),
            can_stop=not (done.deferred or deferred) and (book.current or not done.model),
            wrong=book.expected_wrong,
            underpaid=book.expected_underpaid if has_points else None,
            current=book.current,
            cannot_help=book.cannot_help,
        )

    @cached_property
    def blind(self) -> np.ndarray:
        """[n] whether no page may show the model's view of each row."""
        rows = np.concatenate([self.queues[name] for name in BLIND_QUEUES])
        return np.isin(self.book.answers, self.book.answers[rows])

    @property
    def own_changes(self) -> list[changes.Change]:
        return changes.own_changes(self.course, self.book)

    @property
    def model_changes(self) -> list[changes.Change]:
        """But for the `blind` rows, as in `doubts`."""
        found = changes.model_changes(self.course, self.book)
        return [change for change in found if change.submission_id not in self._blind_ids]

    @property
    def doubts(self) -> list[str]:
        return [key for key in changes.doubts(self.course, self.book) if key not in self._blind_ids]

    @cached_property
    def _blind_ids(self) -> set[str]:
        return set(itertools.compress(self.book.submission_ids, self.blind))

    @property
    def next_step(self) -> str:
        """A queue to work through, or else one of the steps that are named here."""
        waiting, released = self.waiting, self.released_at
        due = {
            "write rubric": not self.book.rubric.options,
            **{queue: waiting[queue] for queue in ("disputes", "trial", "audit")},
            "label": len(self.deferred),
            "release again": released and self.changed_since_release,
            "read responses": released,
        }
        return next((step for step, is_due in due.items() if is_due), "release")

    @property
    def in_trial(self) -> bool:
        return bool(samples.trial_arms(self.course, self.book))

    @property
    def clashes(self) -> int:
        """How many submissions are labelled yes on options that exclude each other."""
        chosen = self.book.marks == YES
        clashing = [chosen[:, group].sum(1) > 1 for group in self.book.rubric.exclusive]
        return int(np.any(clashing, axis=0).sum())

    @property
    def test_names(self) -> list[str]:
        """The autograder's tests that pass or fail, to which an option can be tied."""
        tests = itertools.chain(*results.read_results(self.course, self.id).values())
        return list(dict.fromkeys(test.name for test in tests if test.passed is not None))

    @property
    def earlier_comments(self) -> list[adjustments.Adjustment]:
        return adjustments.earlier_comments(self.course, self.id)

    @property
    def noted(self) -> dict[str, list[str]]:
        return submissions.noted_submissions(self.course, self.id)
