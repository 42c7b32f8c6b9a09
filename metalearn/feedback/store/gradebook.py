"""A question's present state as arrays: human labels over the model's latest predictions."""

import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from metalearn.feedback.records.gradebooks import (
    DEFERRED,
    NO,
    UNCHECKED,
    YES,
    Assessment,
    Forecast,
    Gradebook,
    Reason,
)
from metalearn.feedback.records.rubrics import Rubric
from metalearn.feedback.store.adjustments import Adjustment, read_adjustments
from metalearn.feedback.store.course import Course
from metalearn.feedback.store.releases import keep_released, release_stamp
from metalearn.feedback.store.results import read_verdicts
from metalearn.feedback.store.rubrics import read_rubric
from metalearn.feedback.store.submissions import UNREADABLE


class _Predicted(NamedTuple):
    """The stored assessment, by today's n submissions and options."""

    view: Assessment
    alike: np.ndarray  # [n] the number of a text that stands for its group.
    deferred: int = 0  # How many texts it deferred.
    current: bool = False


def read_gradebook(course: Course, question_id: str, /) -> Gradebook:
    """A question's labels and latest predictions. Raises LookupError if there is no such one.

    The decisions behind a released score stay as they were released, unless a person labels them.
    """
    with course.reading():
        return keep_released(course, model_gradebook(course, question_id))


def model_gradebook(course: Course, question_id: str) -> Gradebook:
    """`read_gradebook`, as it would be if nothing were released."""
    with course.reading():
        rubric = read_rubric(course, question_id)
        query = """SELECT submission_id, student_id, submission, answer, note = ?
            FROM submissions s JOIN answers USING (answer)
            WHERE s.question_id = ? ORDER BY submission"""
        ids, students, *numbers = course.columns(5, query, UNREADABLE, question_id)
        keys, answers, unreadable = np.array(numbers, int)
        marks, conflicts = _marks(course, rubric, keys, answers)
        tied = _verdicts(course, rubric, np.where(unreadable, -1, keys))
        adjustments = read_adjustments(course, question_id)
        view, alike, then, current = _predicted(course, rubric, answers)

    probability, decision, reason = _overruled(view, rubric, marks, conflicts, tied)
    waits = (decision == DEFERRED).any(1)
    open_to_model = ((marks == UNCHECKED) & (tied == UNCHECKED)).any(1)
    order = np.concatenate([view.order, np.arange(len(keys))])
    order = np.concatenate([order[waits[order]], order[open_to_model[order]]])
    order = order[np.sort(np.unique(answers[order], return_index=True)[1])]

    # Until the next refit, each answer that she opens, or that comes late, counts as one.
    deferred = len(np.unique(answers[waits]))
    unknown = Forecast(0, deferred, len(order))
    forecasts = {s: f.within(0, len(order), deferred - then) for s, f in view.forecasts.items()}
    forecast = forecasts.get(rubric.max_wrong, unknown).within(min(deferred, 1), len(order))
    given = [adjustments.get(key, Adjustment()) for key in keys.tolist()]
    return Gradebook(
        *(rubric, ids, students, keys, answers, marks, probability, decision, reason, order),
        current=current,
        adjustments=np.array([each.points for each in given], float),
        comments=[each.comment for each in given],
        alike=alike,
        risk=view.risk * open_to_model[:, None],
        forecasts=forecasts | {rubric.max_wrong: forecast},
        conflicts=conflicts,
        tied=tied,
    )


def store_assessment(
    course: Course,
    rubric: Rubric,
    answers: np.ndarray,
    marks: np.ndarray,
    view: Assessment,
    alike: np.ndarray | None = None,
    asked: np.ndarray | None = None,
) -> None:
    """Keeps the model's `view` of `answers` [n] with `marks` [n, options], unless it is old.

    `alike` [n] has for each answer the position of the one that stands for its group. `asked`
    [n] is as `assess` took it.
    """
    file, given = io.BytesIO(), marks != UNCHECKED
    waits = (view.decision == DEFERRED) & (view.reason != Reason.NO_VERDICT)
    # If a label is cleared, what the model merely repeated of it must not become a decision.
    np.savez(
        file,
        answers=answers,
        probability=np.where(given, np.nan, view.probability).astype(np.float32),
        decision=np.where(given, DEFERRED, view.decision).astype(np.int8),
        reason=np.where(given, Reason.UNREAD, view.reason).astype(np.int8),
        order=answers[view.order],
        asked=answers[:0] if asked is None else answers[asked],
        risk=view.risk if len(view.risk) else np.zeros((len(answers), 2)),
        forecasts=np.array([(share, *counts) for share, counts in view.forecasts.items()], float),
        deferred=waits.any(1).sum(),
        equal=answers if alike is None else answers[alike],
    )
    ids = json.dumps([option.option_id for option in rubric.options])
    statement = """INSERT INTO predictions VALUES (?, ?, ?, ?) ON CONFLICT (question_id) DO UPDATE
        SET revision = excluded.revision, option_ids = excluded.option_ids, arrays = excluded.arrays
        WHERE revision <= excluded.revision"""
    course.write(statement, rubric.question_id, rubric.revision, ids, file.getvalue())


def stored_queue(course: Course, question_id: str) -> tuple[np.ndarray, np.ndarray]:
    """The texts of the stored assessment's `order`, and those that it took as `asked`."""
    blob = course.value("SELECT arrays FROM predictions WHERE question_id = ?", question_id)
    stored, none = np.load(io.BytesIO(blob)) if blob else {}, np.zeros(0, int)
    return stored.get("order", none), stored.get("asked", none)


def outdate_earlier_predictions(course: Course) -> None:
    """Has those of a course of version 1 or 2 made again, since their risks may be too low.

    The upgrade does not, so that a finished course still exports the same grades.
    """
    query = """SELECT question_id, arrays
        FROM predictions JOIN questions USING (question_id, revision)"""
    statement = "UPDATE predictions SET revision = revision - 1 WHERE question_id = ?"
    with course.writing():
        found = course.rows(query)
        earlier = [(key,) for key, blob in found if "equal" not in np.load(io.BytesIO(blob))]
        course.write_each(statement, earlier)


def gradebook_stamp(course: Course, question_id: str) -> str:
    """Changes whenever the question's gradebook does."""
    query = """SELECT q.revision, p.revision FROM questions q
        LEFT JOIN predictions p USING (question_id) WHERE question_id = ?"""
    return str((course.rows(query, question_id), release_stamp(course, question_id)))


def _overruled(
    view: Assessment, rubric: Rubric, marks: np.ndarray, conflicts: np.ndarray, tied: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The model's probabilities, decisions and reasons, under tests' verdicts and then marks."""
    probability, decision, reason = view.probability, view.decision, view.reason
    for said in (tied, marks):
        for group in rubric.exclusive:
            rivals = np.ix_((said[:, group] == YES).any(1), group)
            probability[rivals], decision[rivals] = 0, NO
        given = said != UNCHECKED
        probability[given], decision[given] = said[given], said[given]

    def defer(cells: np.ndarray, why: Reason) -> None:
        decision[cells], reason[cells] = DEFERRED, why

    untested = (tied == UNCHECKED) & np.array([bool(o.test) for o in rubric.options], bool)
    defer(untested & (decision == DEFERRED), Reason.NO_VERDICT)
    defer(conflicts & (marks == UNCHECKED), Reason.COPIES_DIFFER)
    for group in rubric.exclusive:
        chosen = (decision == YES) & np.isin(np.arange(decision.shape[1]), group)
        defer(chosen & (chosen.sum(1, keepdims=True) > 1), Reason.CONFLICT)
    reason[decision != DEFERRED] = Reason.NONE
    return probability, decision, reason


def _marks(
    course: Course, rubric: Rubric, keys: np.ndarray, answers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each submission's own latest label, or else the one that its text's copies agree on.

    Returns:
        Those marks [n, options], and where the copies do not agree [n, options].
    """
    query = """SELECT submission, answer, position, mark
        FROM actions JOIN labels USING (action) JOIN options USING (question_id, option_id)
        WHERE question_id = ? AND undone IS NULL AND position IS NOT NULL ORDER BY label"""
    columns = course.columns(4, query, rubric.question_id)
    log = pd.DataFrame(np.array(columns, int).T, columns=["key", "text", "column", "mark"])
    texts, text_of = np.unique(answers, return_inverse=True)
    log = log.drop_duplicates(["key", "text", "column"], keep="last")
    key, text, column, mark = log[(log["mark"] != UNCHECKED) & log["text"].isin(texts)].values.T

    said = np.zeros((2, len(texts), len(rubric.options)), bool)
    said[mark, np.searchsorted(texts, text), column] = True
    no, yes = said[:, text_of]
    marks = np.where(yes == no, UNCHECKED, yes).astype(np.int8)
    rows = np.searchsorted(keys, key)
    own = answers[rows] == text
    marks[rows[own], column[own]] = mark[own]
    return marks, yes & no


def _verdicts(course: Course, rubric: Rubric, keys: np.ndarray) -> np.ndarray:
    """[n, options]: `YES` where the option's test fails, `NO` where it passes, else `UNCHECKED`."""
    tied = np.full((len(keys), len(rubric.options)), UNCHECKED, np.int8)
    if columns := [(i, option.test) for i, option in enumerate(rubric.options) if option.test]:
        passed = read_verdicts(course, rubric.question_id, {name for _, name in columns})
        marks = {True: NO, False: YES, None: UNCHECKED}
        for column, name in columns:
            tied[:, column] = [marks[passed.get((key, name))] for key in keys.tolist()]
    return tied


def _predicted(course: Course, rubric: Rubric, answers: np.ndarray) -> _Predicted:
    shape, alike = (len(answers), len(rubric.options)), answers.copy()
    view = Assessment(
        np.full(shape, np.nan, np.float32),
        np.full(shape, DEFERRED, np.int8),
        np.full(shape, Reason.UNREAD, np.int8),
        np.zeros(0, int),
        np.zeros((len(answers), 2)),
    )
    query = "SELECT revision, option_ids, arrays FROM predictions WHERE question_id = ?"
    if not (found := course.rows(query, rubric.question_id)):
        return _Predicted(view, alike)
    revision, ids, blob = found[0]
    stored = dict(np.load(io.BytesIO(blob), allow_pickle=False))
    rows = pd.Index(stored["answers"]).get_indexer(answers)
    columns = pd.Index(json.loads(ids)).get_indexer([o.option_id for o in rubric.options])
    known, source = np.ix_(rows >= 0, columns >= 0), np.ix_(rows[rows >= 0], columns[columns >= 0])
    for name in ("probability", "decision", "reason"):
        getattr(view, name)[known] = stored[name][source]
    for name, array in {"risk": view.risk, "equal": alike}.items():
        if name in stored:  # An older course has no "equal", and one of version 1 no "risk".
            array[rows >= 0] = stored[name][rows[rows >= 0]]
    texts, firsts = np.unique(answers, return_index=True)
    order = firsts[np.searchsorted(texts, stored["order"][np.isin(stored["order"], texts)])]
    forecasts = {  # Version 2 stored one count, and not three.
        float(share): Forecast(*map(int, np.resize(counts, 3)))
        for share, *counts in stored.get("forecasts", ())
    }
    view = view._replace(order=order, forecasts=forecasts)
    return _Predicted(view, alike, int(stored.get("deferred", 0)), revision == rubric.revision)
