"""A question's submissions and texts, as an import reads and writes them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from metalearn.feedback.records.uploads import Original
from metalearn.feedback.store.course import Course


class Text(NamedTuple):
    """A row of `answers`. Both are None while only a submission's marks are known."""

    digest: bytes | None
    text: str | None


class Slot(NamedTuple):
    """A row of `submissions`. `adjustment` is the one that the latest import gave.

    `lms_ids` has "canvas" (the user), "canvas_attachment", "moodle" (the participant),
    "moodle_group", "brightspace" (the user), "attempt" (when it was handed in, as digits),
    "gradescope", and "superseded" (Gradescope's id, once its text is replaced).
    """

    key: int
    submission_id: str
    student_id: str
    answer: int
    team: str = ""
    notes: tuple[str, ...] = ()
    lms_ids: Mapping[str, str] = {}
    adjustment: tuple[float, str] = (0.0, "")


def is_graded(course: Course, question_id: str) -> bool:
    """Whether any submission has ever had a label or an adjustment."""
    query = """SELECT 1 FROM actions WHERE question_id = ?1 UNION ALL
        SELECT 1 FROM adjustments JOIN submissions USING (submission) WHERE question_id = ?1"""
    return bool(course.value(f"{query} LIMIT 1", question_id))


def read_slots(course: Course, question_id: str) -> list[Slot]:
    query = """SELECT submission, submission_id, student_id, answer, team,
            json_array(json(notes), json(lms_ids), json(imported_adjustment))
        FROM submissions WHERE question_id = ? ORDER BY submission"""
    slots = []
    for *fields, rest in course.rows(query, question_id):
        notes, lms_ids, adjustment = json.loads(rest)
        slots.append(Slot._make((*fields, tuple(notes), lms_ids, tuple(adjustment))))
    return slots


def read_texts(course: Course, question_id: str) -> dict[int, Text]:
    query = "SELECT answer, digest, text FROM answers WHERE question_id = ? ORDER BY answer"
    return {answer: Text(digest, text) for answer, digest, text in course.rows(query, question_id)}


def former_answers(course: Course, question_id: str) -> dict[int, list[int]]:
    """By submission's number, the texts that it had before."""
    query = """SELECT submission, json_group_array(f.answer)
        FROM former_answers f JOIN submissions USING (submission)
        WHERE question_id = ? GROUP BY submission"""
    return {key: json.loads(answers) for key, answers in course.rows(query, question_id)}


def imported_marks(course: Course, question_id: str) -> dict[tuple[int, int], dict[str, int]]:
    """By submission and text, the latest mark that an import gave to each option."""
    query = """SELECT submission, answer, option_id, mark FROM actions JOIN labels USING (action)
        WHERE question_id = ? AND imported ORDER BY label"""
    marks: dict[tuple[int, int], dict[str, int]] = {}
    for key, answer, option_id, mark in zip(*course.columns(4, query, question_id), strict=True):
        marks.setdefault((key, answer), {})[option_id] = mark
    return marks


def add_texts(course: Course, question_id: str, texts: Iterable[tuple[int, Text, str]]) -> None:
    """Each has its number and its note."""
    statement = (
        "INSERT INTO answers (question_id, answer, digest, text, note) VALUES (?, ?, ?, ?, ?)"
    )
    course.write_each(statement, ((question_id, key, *text, note) for key, text, note in texts))


def add_originals(course: Course, originals: Iterable[tuple[int, Original]]) -> None:
    """Fetches one at a time, and keeps it with the text of that number."""
    rows = ((answer, each.name, each.content()) for answer, each in originals if each.content)
    course.write_each("INSERT INTO originals (answer, name, content) VALUES (?, ?, ?)", rows)


def write_slots(course: Course, question_id: str, slots: Iterable[Slot]) -> None:
    """Adds or replaces them. A submission keeps its id."""
    statement = """INSERT INTO submissions (question_id, submission, submission_id, student_id,
            answer, team, notes, lms_ids, imported_adjustment) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (submission) DO UPDATE SET student_id = excluded.student_id,
            answer = excluded.answer, team = excluded.team, notes = excluded.notes,
            lms_ids = excluded.lms_ids, imported_adjustment = excluded.imported_adjustment"""
    rows = (
        (
            question_id,
            *slot[:5],
            json.dumps(slot.notes) if slot.notes else "[]",
            json.dumps(dict(slot.lms_ids)) if slot.lms_ids else "{}",
            json.dumps(slot.adjustment) if any(slot.adjustment) else '[0.0, ""]',
        )
        for slot in slots
    )
    course.write_each(statement, rows)


def add_former_answers(course: Course, pairs: Iterable[tuple[int, int]]) -> None:
    course.write_each("INSERT OR IGNORE INTO former_answers VALUES (?, ?)", pairs)


def carry_over(course: Course, moves: Sequence[tuple[int, int, int]]) -> None:
    """For each (new text, submission, old text), takes along what was said of the old one."""
    for table in ("labels", "results", "audit_draws"):
        statement = f"UPDATE OR REPLACE {table} SET answer = ? WHERE submission = ? AND answer = ?"
        course.write_each(statement, moves)


def share_with_members(course: Course, pairs: Sequence[tuple[int, int]]) -> None:
    """For each (new submission, teammate's), gives it the teammate's adjustment and results."""
    adjustments = """INSERT INTO adjustments (submission, points, comment, grader, time)
        SELECT ?, points, comment, grader, time FROM adjustments WHERE submission = ?
        ORDER BY adjustment DESC LIMIT 1"""
    results = """INSERT INTO results (submission, tool, answer, tests)
        SELECT ?, tool, answer, tests FROM results WHERE submission = ?"""
    for statement in (adjustments, results):
        course.write_each(statement, pairs)


def drop_slots(course: Course, slots: Sequence[Slot]) -> None:
    """Leaves their labels to a teammate. `tables.sweep` must follow."""
    statement = """UPDATE labels SET submission = coalesce((
            SELECT min(submission) FROM submissions s
            WHERE s.answer = labels.answer AND s.submission != ?1 AND team IN (?2, '')), ?1)
        WHERE submission = ?1"""
    for slot in slots:
        course.write(statement, slot.key, slot.team)
        course.write("DELETE FROM submissions WHERE submission = ?", slot.key)


def imported_scoring(course: Course, question_id: str) -> dict[str, Any]:
    query = "SELECT imported_scoring FROM questions WHERE question_id = ?"
    return json.loads(course.value(query, question_id))


def keep_scoring(course: Course, question_id: str, scoring: dict[str, Any]) -> None:
    statement = "UPDATE questions SET imported_scoring = ? WHERE question_id = ?"
    course.write(statement, json.dumps(scoring), question_id)
