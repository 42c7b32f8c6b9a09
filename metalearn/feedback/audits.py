"""How right the model is, from a random sample that a person grades without seeing its view."""

import json
from typing import NamedTuple

import numpy as np

from metalearn.feedback.course import Course
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.records import NO, OPEN, YES
from metalearn.feedback.shares import Share, share


class Audited(NamedTuple):
    """The model's record on the audit.

    Attributes:
        precision: Of its yes decisions, those that were right.
        recall: Of the true cases, those that it decided yes.
        missed: Of the true cases, those that it decided no. The rest it deferred.
        decided: Of all cases, those that it did not defer.
    """

    precision: Share
    recall: Share
    missed: Share
    decided: Share


class AuditReport(NamedTuple):
    """`options` by id and `overall`, from the `graded` part of the `drawn` submissions."""

    drawn: int
    graded: int
    options: dict[str, Audited]
    overall: Audited


def draw_audit(course: Course, question_id: str, /, size: int, *, seed: int | None = None) -> int:
    """Adds up to `size` submissions that lack a label to the audit, at random. Returns how many.

    The model's decisions are noted now, so the labels that they get later cannot flatter it. Those
    whose deferred options were reviewed are drawn too, and only their other options count.
    """
    if size < 1:
        raise ValueError(f"An audit needs at least one submission, not {size}")
    with course.writing() as db:
        book = read_gradebook(course, question_id)
        if not auditable(book):
            raise ValueError("The model has decided nothing yet, so there is nothing to audit")
        free = (book.marks == OPEN).any(1)
        free[list(_drawn(course, book))] = False
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(free))[:size]
        ids = [option.option_id for option in book.rubric.options]
        for row in rows:
            unlabelled = np.flatnonzero(book.marks[row] == OPEN)
            decisions = {ids[i]: int(book.decision[row, i]) for i in unlabelled}
            values = int(book.keys[row]), json.dumps(decisions)
            db.execute("INSERT INTO audits VALUES (NULL, ?, ?)", values)
    return len(rows)


def auditable(book: Gradebook) -> bool:
    """Whether any decision is the model's."""
    return bool((book.decision[book.marks == OPEN] != OPEN).any())


def audit_rows(course: Course, book: Gradebook) -> np.ndarray:
    """[m] the audit's rows of the gradebook, in the order in which they were drawn."""
    return np.array(list(_drawn(course, book)), int)


def audit_report(course: Course, question_id: str, /) -> AuditReport:
    """Compares the decisions that `draw_audit` noted with the labels that have come since."""
    with course.reading():
        book = read_gradebook(course, question_id)
        drawn = _drawn(course, book)
    ids = [option.option_id for option in book.rubric.options]
    marks = book.marks[list(drawn)]
    said = np.array([[each.get(key, np.nan) for key in ids] for each in drawn.values()])
    said = said.reshape(marks.shape)
    usable = (marks != OPEN) & ~np.isnan(said)
    options = {
        key: _audited(said[usable[:, i], i], marks[usable[:, i], i]) for i, key in enumerate(ids)
    }
    graded = int((marks != OPEN).all(1).sum())
    return AuditReport(len(drawn), graded, options, _audited(said[usable], marks[usable]))


def _drawn(course: Course, book: Gradebook) -> dict[int, dict[str, int]]:
    keys, texts = course.columns(
        2,
        """SELECT submission, decisions FROM audits JOIN submissions USING (submission)
        WHERE question_id = ? ORDER BY draw""",
        book.rubric.question_id,
    )
    return dict(zip(np.searchsorted(book.keys, keys).tolist(), map(json.loads, texts), strict=True))


def _audited(said: np.ndarray, marks: np.ndarray) -> Audited:
    true, yes = marks == YES, said == YES
    return Audited(
        share((true & yes).sum(), yes.sum()),
        share((true & yes).sum(), true.sum()),
        share((true & (said == NO)).sum(), true.sum()),
        share((said != OPEN).sum(), len(said)),
    )
