"""The random samples that measure the model: an audit's draws, and a trial's arms and results."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from metalearn.feedback.records.gradebooks import UNCHECKED, Gradebook
from metalearn.feedback.store.course import Course

_DRAW = "place, submission, answer, decisions, marks, skipped"


class AuditedState(NamedTuple):
    """The question as it was when an audit began."""

    time: str
    max_wrong: float
    points: dict[str, float]  # By option id.
    submissions: int
    unlabelled: int  # The submissions that lacked a label, from which it draws.
    deferred: int  # Those of them that had a deferred option.


class Audit(NamedTuple):
    """It has reached its draws whose place is under `size`. One from version 1 has no `state`."""

    number: int
    size: int
    state: AuditedState | None


class Draw(NamedTuple):
    """A submission with its text, at its `place` in an audit's order.

    Attributes:
        decisions: By id, those on the options that had no label.
        marks: None until it is sealed. Then its blind grade, which is empty if it got none.
        skipped: Whether it was taken back ungraded, while later ones were graded.
    """

    place: int
    key: int
    answer: int
    decisions: dict[str, int]
    marks: dict[str, int] | None = None
    skipped: bool = False


class Opinion(NamedTuple):
    """What one student made of one source's feedback. None is what they did not say."""

    source: str  # "human", "model", or "both" where a person corrected the model's share.
    groups: dict[str, str]
    agreement: float | None  # The share of the remarks that they agreed with.
    remarks: int | None  # How many they judged. None if version 1 counted the whole as one.
    whole: bool | None
    rating: int | None


class Trial(NamedTuple):
    """Its releases have numbers above `since`. It has `opinions` once it has ended."""

    since: int
    opinions: list[Opinion] | None


def add_audit(course: Course, question_id: str, state: AuditedState, draws: list[Draw]) -> Audit:
    """Starts an audit whose sample is empty, and will grow through `draws` in their order."""
    statement = "INSERT INTO audits (question_id, size, state) VALUES (?, 0, ?)"
    number = course.write(statement, question_id, json.dumps(state._asdict()))
    course.write_each(
        """INSERT INTO audit_draws (audit, place, submission, answer, decisions)
        VALUES (?, ?, ?, ?, ?)""",
        ((number, *draw[:3], json.dumps(draw.decisions)) for draw in draws),
    )
    return Audit(number, 0, state)


def resize_audit(course: Course, audit: Audit, size: int) -> None:
    """An audit with no sample is deleted."""
    if size:
        course.write("UPDATE audits SET size = ? WHERE audit = ?", size, audit.number)
    else:
        course.write("DELETE FROM audits WHERE audit = ?", audit.number)


def read_audits(course: Course, question_id: str) -> list[Audit]:
    """The latest is last."""
    query = "SELECT audit, size, state FROM audits WHERE question_id = ? ORDER BY audit"
    return [
        Audit(number, size, state and AuditedState(**json.loads(state)))
        for number, size, state in course.rows(query, question_id)
    ]


def read_draws(course: Course, audit: Audit, *, undrawn: bool = False) -> list[Draw]:
    """The draws that an audit has reached, in their order, and with `undrawn` also the rest."""
    query = f"SELECT {_DRAW} FROM audit_draws WHERE audit = ? AND (? OR place < ?) ORDER BY place"
    return list(map(_draw, *course.columns(6, query, audit.number, undrawn, audit.size)))


def unsealed_draws(
    course: Course, question_id: str, answers: Sequence[int] | None
) -> list[tuple[int, Draw]]:
    """Those in any audit's sample, each with the audit's number. None is all `answers`."""
    chosen = "?2 = 'null'" if answers is None else "answer IN (SELECT value FROM json_each(?2))"
    query = f"""SELECT audit, {_DRAW} FROM audit_draws JOIN audits USING (audit)
        WHERE question_id = ?1 AND place < size AND NOT skipped AND marks IS NULL AND {chosen}"""
    audits, *columns = course.columns(7, query, question_id, json.dumps(answers))
    return list(zip(audits, map(_draw, *columns), strict=True))


def seal(course: Course, grades: Iterable[tuple[int, int, dict[str, int]]]) -> None:
    """For each (audit, text, marks), fixes the grade of the text's draws, reached or not."""
    course.write_each(
        "UPDATE audit_draws SET marks = ? WHERE audit = ? AND answer = ? AND marks IS NULL",
        ((json.dumps(marks), audit, answer) for audit, answer, marks in grades),
    )


def set_skipped(course: Course, audit: Audit, draws: Iterable[Draw], skipped: bool) -> None:
    statement = "UPDATE audit_draws SET skipped = ? WHERE audit = ? AND place = ?"
    course.write_each(statement, ((skipped, audit.number, draw.place) for draw in draws))


def add_swayed(course: Course, answer: int, option_ids: Iterable[str]) -> None:
    statement = "INSERT OR IGNORE INTO swayed (answer, option_id) VALUES (?, ?)"
    course.write_each(statement, ((answer, option_id) for option_id in option_ids))


def swayed(course: Course, answers: Sequence[int]) -> set[tuple[int, str]]:
    """The texts and options' ids, among `answers`, on which a grader has seen the model's view."""
    query = "SELECT answer, option_id FROM swayed WHERE answer IN (SELECT value FROM json_each(?))"
    return set(course.rows(query, json.dumps(answers)))


def text_labels(
    course: Course, answers: Sequence[int], *, imported: bool
) -> dict[int, dict[str, int]]:
    """By text and option id, the latest marks that people gave here, or else that imports did.

    They are read from the log, so that no resubmission or edit of the rubric takes them away.
    """
    query = """SELECT answer, option_id, mark FROM labels JOIN actions USING (action)
        WHERE undone IS NULL AND imported = ? AND answer IN (SELECT value FROM json_each(?))
        ORDER BY label"""
    log = course.columns(3, query, imported, json.dumps(answers))
    found: dict[int, dict[str, int]] = {answer: {} for answer in answers}
    for answer, option_id, mark in zip(*log, strict=True):
        found[answer][option_id] = mark
        if mark == UNCHECKED:
            del found[answer][option_id]
    return found


def add_trial(
    course: Course, question_id: str, since: int, arms: Iterable[tuple[int, str]]
) -> None:
    """Starts a trial, in place of any earlier. `arms` has submissions' numbers with their arms."""
    own = "SELECT submission FROM submissions WHERE question_id = ?"
    course.write(f"DELETE FROM trial_arms WHERE submission IN ({own})", question_id)
    course.write_each("INSERT INTO trial_arms (submission, arm) VALUES (?, ?)", arms)
    statement = "INSERT OR REPLACE INTO trials (question_id, since) VALUES (?, ?)"
    course.write(statement, question_id, since)


def read_trial(course: Course, question_id: str) -> Trial | None:
    query = "SELECT since, opinions FROM trials WHERE question_id = ?"
    for since, kept in course.rows(query, question_id):
        return Trial(since, kept and list(map(Opinion._make, json.loads(kept))))
    return None


def set_opinions(course: Course, question_id: str, opinions: Sequence[Opinion] | None) -> None:
    """Ends the trial with this result. None puts it under way again."""
    kept = None if opinions is None else json.dumps(opinions)
    course.write("UPDATE trials SET opinions = ? WHERE question_id = ?", kept, question_id)


def trial_arms(course: Course, book: Gradebook) -> dict[int, str]:
    """Each row of the gradebook that is in a trial under way, with "human" or "model"."""
    query = """SELECT submission, arm
        FROM trials CROSS JOIN submissions USING (question_id) JOIN trial_arms USING (submission)
        WHERE question_id = ? AND opinions IS NULL ORDER BY submission"""
    keys, arms = course.columns(2, query, book.rubric.question_id)
    return dict(zip(np.searchsorted(book.keys, keys).tolist(), arms, strict=True))


def trial_ended(course: Course, question_id: str) -> bool:
    query = "SELECT opinions IS NOT NULL FROM trials WHERE question_id = ?"
    return bool(course.value(query, question_id))


def participants(course: Course, question_id: str) -> list[tuple[int, str | None, dict[str, str]]]:
    """Each submission's number, its arm if it has one, and its student's groups."""
    query = """SELECT submission, arm, groups
        FROM submissions JOIN students USING (student_id) LEFT JOIN trial_arms USING (submission)
        WHERE question_id = ? ORDER BY submission"""
    keys, arms, groups = course.columns(3, query, question_id)
    return list(zip(keys, arms, map(json.loads, groups), strict=True))


def _draw(
    place: int, key: int, answer: int, decisions: str, marks: str | None, skipped: int
) -> Draw:
    grade = None if marks is None else json.loads(marks)
    return Draw(place, key, answer, json.loads(decisions), grade, bool(skipped))
