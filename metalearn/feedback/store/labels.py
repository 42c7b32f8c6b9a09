"""The log of human labels."""

from collections.abc import Sequence
from typing import NamedTuple

from metalearn.feedback.records.gradebooks import NO, UNCHECKED, YES
from metalearn.feedback.store.course import Course, now
from metalearn.feedback.store.rubrics import touch
from metalearn.feedback.store.submissions import read_submission

_MARKS = {True: YES, False: NO, None: UNCHECKED}
_VALUES = {mark: value for value, mark in _MARKS.items()}


class Label(NamedTuple):
    """One entry in an answer's history. `value` is None where a label was cleared."""

    submission_id: str
    option_id: str
    value: bool | None
    grader: str
    time: str
    undone: bool


class Opening(NamedTuple):
    """The `action` that first labelled the text `answer`. Alike answers may share one."""

    answer: int
    action: int
    imported: bool


def record(
    course: Course,
    question_id: str,
    grader: str,
    entries: Sequence[tuple[int, int, str, bool | None]],
    imported: bool = False,
) -> int | None:
    """Adds one action of (submission, answer, option id, value) entries, and returns its number.

    Without entries, there is no action.
    """
    if not entries:
        return None
    statement = "INSERT INTO actions (question_id, grader, time, imported) VALUES (?, ?, ?, ?)"
    action = course.write(statement, question_id, grader, now(), imported)
    course.write_each(
        "INSERT INTO labels (action, submission, answer, option_id, mark) VALUES (?, ?, ?, ?, ?)",
        ((action, *place, _MARKS[value]) for *place, value in entries),
    )
    touch(course, question_id)
    return action


def label_log(course: Course, question_id: str) -> list[Opening]:
    """The texts that have labels, in the order in which they got their first that still stands."""
    query = """SELECT answer, action, imported, min(label) AS first
        FROM actions JOIN labels USING (action)
        WHERE question_id = ? AND undone IS NULL GROUP BY answer ORDER BY first"""
    answers, actions, imported, _ = course.columns(4, query, question_id)
    return list(map(Opening, answers, actions, map(bool, imported)))


def undo(course: Course, question_id: str, /, *, grader: str = "instructor") -> str | None:
    """Takes back this grader's latest `label` call. Returns its submission's id, or None."""
    return next(iter(undo_action(course, question_id, grader).values()), None)


def undo_action(course: Course, question_id: str, grader: str) -> dict[int, str]:
    """As `undo`. Returns, for each text in the action, the submission that was labelled last."""
    with course.writing():
        query = """SELECT max(action) FROM actions
            WHERE question_id = ? AND grader = ? AND NOT imported AND undone IS NULL"""
        if (action := course.value(query, question_id, grader)) is None:
            return {}
        course.write("UPDATE actions SET undone = ? WHERE action = ?", now(), action)
        touch(course, question_id)
        query = """SELECT l.answer, submission_id FROM labels l JOIN submissions USING (submission)
            WHERE action = ? ORDER BY label"""
        return dict(course.rows(query, action))


def label_history(course: Course, question_id: str, submission_id: str, /) -> list[Label]:
    """Every label ever given to a submission or to its duplicates, oldest first."""
    own = read_submission(course, question_id, submission_id)
    query = """SELECT submission_id, option_id, mark, grader, time, undone
        FROM labels l JOIN actions USING (action) JOIN submissions USING (submission)
        WHERE l.answer = ? OR submission = ? ORDER BY label"""
    rows = course.rows(query, own.answer, own.key)
    return [Label(s, o, _VALUES[m], who, time, bool(undone)) for s, o, m, who, time, undone in rows]


def standing_labels(course: Course, answer: int) -> list[Label]:
    """The labels in force on a text, oldest first: each copy's latest, unless that cleared it."""
    # Beside max(), SQLite takes the other columns from the row that has the maximum.
    query = """SELECT submission_id, option_id, mark, grader, time, max(label) AS latest
        FROM labels l JOIN actions USING (action) JOIN submissions USING (submission)
        WHERE l.answer = ? AND undone IS NULL GROUP BY submission, option_id ORDER BY latest"""
    return [
        Label(submission_id, option_id, _VALUES[mark], grader, time, False)
        for submission_id, option_id, mark, grader, time, _ in course.rows(query, answer)
        if mark != UNCHECKED
    ]


def labelled_copies(course: Course, key: int, answer: int) -> list[int]:
    """The submissions other than `key` that have labels of their own on the text `answer`."""
    query = "SELECT DISTINCT submission FROM labels WHERE answer = ? AND submission != ?"
    return [other for (other,) in course.rows(query, answer, key)]
