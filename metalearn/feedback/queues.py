"""Which submission a grader gets next."""

from collections.abc import Collection

import numpy as np

from metalearn.feedback.audits import audit_rows
from metalearn.feedback.course import Course, now
from metalearn.feedback.gradebook import Gradebook
from metalearn.feedback.records import OPEN
from metalearn.feedback.students import open_disputes
from metalearn.feedback.trials import human_rows

BLIND_QUEUES = "audit", "trial"
"""Their answers must be graded without seeing what the model thinks."""

_CLAIM_SECONDS = 600


def read_queues(course: Course, book: Gradebook) -> dict[str, np.ndarray]:
    """The rows of the gradebook that wait in each queue, in order.

    "label" has what would teach the model most, "review" what it deferred, "disputes" what
    students disagreed with, and "audit" and "trial" what those drew. A text comes once, except
    in "disputes".
    """
    unfinished = (book.marks == OPEN).any(1)
    drawn = {"audit": audit_rows(course, book), "trial": human_rows(course, book)}
    queues = {name: book.distinct(rows[unfinished[rows]]) for name, rows in drawn.items()}
    blind = book.answers[np.concatenate([*queues.values()])]
    queues["label"] = book.order[~np.isin(book.answers[book.order], blind)]
    queues["review"] = queues["label"][(book.decision[queues["label"]] == OPEN).any(1)]
    disputed = dict.fromkeys(
        d.submission_id for d in open_disputes(course, book.rubric.question_id)
    )
    row_of = {key: row for row, key in enumerate(book.submission_ids)} if disputed else {}
    return queues | {"disputes": np.array([row_of[key] for key in disputed if key in row_of], int)}


def claim_next(
    course: Course, book: Gradebook, rows: np.ndarray, grader: str, skip: Collection[str] = ()
) -> int | None:
    """The first of `rows` that no other grader has open, which is now `grader`'s for ten minutes.

    `skip` has the ids of submissions to pass over. The result is None if no row is left.
    """
    with course.writing() as db:
        query = "SELECT answer FROM claims WHERE grader != ? AND time > ?"
        taken = {answer for (answer,) in course.rows(query, grader, now(_CLAIM_SECONDS))}
        for row in rows.tolist():
            answer = int(book.answers[row])
            if answer not in taken and book.submission_ids[row] not in skip:
                db.execute(
                    "INSERT OR REPLACE INTO claims VALUES (?, ?, ?)", (grader, answer, now())
                )
                return row
    return None


def claimed_by(course: Course, answer: int, grader: str) -> str | None:
    """Who other than `grader` has this text open, if anybody."""
    query = "SELECT grader FROM claims WHERE answer = ? AND grader != ? AND time > ?"
    return next((name for (name,) in course.rows(query, answer, grader, now(_CLAIM_SECONDS))), None)
