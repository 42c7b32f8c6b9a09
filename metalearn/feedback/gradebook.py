"""A question's present state as arrays: human labels over the model's latest predictions."""

import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from metalearn.feedback.course import Course
from metalearn.feedback.records import NO, OPEN, YES, Assessment, Reason
from metalearn.feedback.rubrics import Rubric, read_rubric


class Gradebook(NamedTuple):
    """A row for each of n submissions, and a column for each of `rubric.options`.

    Attributes:
        keys: [n] each submission's number in the course.
        answers: [n] the number of its text, which duplicates share.
        marks: [n, options] int8 human labels: 1 is yes, 0 no, and -1 not checked.
        probability: [n, options]. 0 or 1 where there is a label, NaN where there is no prediction.
        decision: [n, options] int8: 1 is yes, 0 no, and -1 deferred. A human label always wins.
        reason: [n, options] int8, a `Reason`.
        order: [m] rows that lack a label, one for each text, the most useful to label first.
        workload: For a few target precisions, how many texts would have a deferred option.
        current: Whether the predictions have seen every label and edit.
    """

    rubric: Rubric
    submission_ids: list[str]
    student_ids: list[str]
    keys: np.ndarray
    answers: np.ndarray
    marks: np.ndarray
    probability: np.ndarray
    decision: np.ndarray
    reason: np.ndarray
    order: np.ndarray
    workload: dict[float, int]
    current: bool

    @property
    def scores(self) -> np.ndarray:
        """[n] each submission's points, or NaN while an option that has points is deferred.

        If none has points, any deferred option counts.
        """
        points = np.array([option.points for option in self.rubric.options])
        totals = self.rubric.base_points + (self.decision == YES) @ points
        counting = (points != 0) | (not points.any())
        return np.where((self.decision[:, counting] == OPEN).any(1), np.nan, totals.round(9))

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """`rows` [m], without those whose text an earlier one has."""
        return rows[np.sort(np.unique(self.answers[rows], return_index=True)[1])]


def read_gradebook(course: Course, question_id: str, /) -> Gradebook:
    """A question's labels and latest predictions. Raises LookupError if there is no such one."""
    with course.reading():
        rubric = read_rubric(course, question_id)
        ids, students, *numbers = course.columns(
            4,
            """SELECT submission_id, student_id, submission, answer FROM submissions
            WHERE question_id = ? ORDER BY submission""",
            question_id,
        )
        keys, answers = np.array(numbers, int)
        marks = _marks(course, rubric, keys, answers)
        said, current = _predicted(course, rubric, answers)

    probability, decision, reason = said.probability, said.decision, said.reason
    for group in rubric.exclusive:
        settled = np.ix_((marks[:, group] == YES).any(1), group)
        probability[settled], decision[settled] = 0, NO
    given = marks != OPEN
    probability[given], decision[given] = marks[given], marks[given]
    reason[decision != OPEN] = Reason.NONE
    order = np.concatenate([said.order, np.arange(len(keys))])
    book = Gradebook(
        *(rubric, ids, students, keys, answers, marks),
        *(probability, decision, reason, order, dict(said.workload), current),
    )
    return book._replace(order=book.distinct(order[~given[order].all(1)]))


def store_assessment(
    course: Course, rubric: Rubric, answers: np.ndarray, marks: np.ndarray, said: Assessment
) -> None:
    """Keeps what the model `said` of `answers` [n] with `marks` [n, options], unless it is old."""
    file, given = io.BytesIO(), marks != OPEN
    # If a label is cleared, what the model merely repeated of it must not become a decision.
    np.savez(
        file,
        answers=answers,
        probability=np.where(given, np.nan, said.probability).astype(np.float32),
        decision=np.where(given, OPEN, said.decision).astype(np.int8),
        reason=np.where(given, Reason.UNREAD, said.reason).astype(np.int8),
        order=answers[said.order],
        workload=np.array([*said.workload.items()], float).reshape(-1, 2),
    )
    ids = json.dumps([option.option_id for option in rubric.options])
    with course.writing() as db:
        db.execute(
            """INSERT INTO predictions VALUES (?, ?, ?, ?) ON CONFLICT (question_id) DO UPDATE
            SET revision = excluded.revision, option_ids = excluded.option_ids,
                arrays = excluded.arrays
            WHERE revision <= excluded.revision""",
            (rubric.question_id, rubric.revision, ids, file.getvalue()),
        )


def _marks(course: Course, rubric: Rubric, keys: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Each submission's own latest label, or else the latest of its text."""
    columns = course.columns(
        4,
        """SELECT submission, answer, position, mark
        FROM actions JOIN labels USING (action) JOIN options USING (question_id, option_id)
        WHERE question_id = ? AND undone IS NULL AND position IS NOT NULL ORDER BY label""",
        rubric.question_id,
    )
    log = pd.DataFrame(np.array(columns, int).T, columns=["key", "text", "column", "mark"])
    texts, text_of = np.unique(answers, return_inverse=True)

    def latest(log: pd.DataFrame, by: str, index: np.ndarray) -> np.ndarray:
        log = log[log[by].isin(index)].drop_duplicates([by, "column"], keep="last")
        table = np.full((len(index), len(rubric.options)), OPEN, np.int8)
        table[np.searchsorted(index, log[by]), log["column"]] = log["mark"]
        return table

    own = latest(log[answers[np.searchsorted(keys, log["key"])] == log["text"]], "key", keys)
    return np.where(own != OPEN, own, latest(log, "text", texts)[text_of])


def _predicted(course: Course, rubric: Rubric, answers: np.ndarray) -> tuple[Assessment, bool]:
    """The stored assessment, by today's submissions and options, and whether it is up to date."""
    shape = len(answers), len(rubric.options)
    said = Assessment(
        np.full(shape, np.nan, np.float32),
        np.full(shape, OPEN, np.int8),
        np.full(shape, Reason.UNREAD, np.int8),
        np.zeros(0, int),
        {},
    )
    found = course.rows(
        "SELECT revision, option_ids, arrays FROM predictions WHERE question_id = ?",
        rubric.question_id,
    )
    if not found:
        return said, False
    revision, ids, blob = found[0]
    stored = dict(np.load(io.BytesIO(blob), allow_pickle=False))
    rows = pd.Index(stored["answers"]).get_indexer(answers)
    columns = pd.Index(json.loads(ids)).get_indexer([o.option_id for o in rubric.options])
    known, source = np.ix_(rows >= 0, columns >= 0), np.ix_(rows[rows >= 0], columns[columns >= 0])
    for name in ("probability", "decision", "reason"):
        getattr(said, name)[known] = stored[name][source]
    texts, firsts = np.unique(answers, return_index=True)
    order = firsts[np.searchsorted(texts, stored["order"][np.isin(stored["order"], texts)])]
    workload = {float(target): int(count) for target, count in stored["workload"]}
    return said._replace(order=order, workload=workload), revision == rubric.revision
