"""Reading a course's submissions."""

import json
from typing import NamedTuple

from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.store.course import Course
from metalearn.prototransformer.code import syntax

TOO_LONG, NO_TEXT, EMPTY, UNREADABLE = "too long", "no text", "empty", "unreadable"
UNREAD = TOO_LONG, NO_TEXT, EMPTY, UNREADABLE
"""The notes on answers that the model does not read."""
UNPARSED = "syntax checked when opened"
"""The note on a program that a large import has not parsed."""


class StoredSubmission(NamedTuple):
    """One student's work on one question."""

    key: int  # Its number in the course.
    answer: int  # The number of its text, which duplicates share.
    submission_id: str
    student_id: str
    name: str
    text: str | None  # None while only its marks have been imported.
    notes: tuple[str, ...]  # Such as "empty" or "several files".
    copies: int  # How many submissions have this text, itself included.


def read_submission(course: Course, question_id: str, submission_id: str) -> StoredSubmission:
    """Raises LookupError if the question has no such submission."""
    query = """SELECT submission, answer, submission_id, student_id, name, text, note, notes,
            (SELECT count(*) FROM submissions WHERE answer = s.answer),
            (SELECT language FROM questions WHERE question_id = s.question_id)
        FROM submissions s JOIN answers USING (answer) JOIN students USING (student_id)
        WHERE s.question_id = ? AND submission_id = ?"""
    found = course.rows(query, question_id, submission_id)
    if not found:
        raise NotFoundError(f"The question {question_id!r} has no submission {submission_id!r}")
    *fields, text, note, notes, copies, language = found[0]
    note = syntax_note(text, language) if note == UNPARSED else note
    every = *filter(None, [note]), *json.loads(notes)
    return StoredSubmission._make((*fields, text, every, copies))


def syntax_note(text: str, language: str) -> str:
    broken = language in syntax.LANGUAGES and syntax.has_error(text, language)
    return "does not parse" if broken else ""


def noted_submissions(course: Course, question_id: str) -> dict[str, list[str]]:
    """For each note, such as "empty" or "duplicate", the ids of the submissions that have it."""
    query = """SELECT submission_id, note, notes,
            (SELECT submission < s.submission AND (team = '' OR team != s.team) FROM submissions
                WHERE answer = s.answer ORDER BY submission LIMIT 1) AS copy
        FROM submissions s JOIN answers USING (answer)
        WHERE s.question_id = ? AND (note != '' OR notes != '[]' OR copy) ORDER BY submission"""
    columns = course.columns(4, query, question_id)
    noted: dict[str, list[str]] = {}
    for submission_id, note, notes, copy in zip(*columns, strict=True):
        for each in filter(None, [note, *json.loads(notes), "duplicate" * copy]):
            noted.setdefault(each, []).append(submission_id)
    return noted


def readable_texts(course: Course, question_id: str) -> dict[int, str]:
    """The texts that the model can read, by their numbers."""
    query = "SELECT answer, text FROM answers WHERE question_id = ? AND note NOT IN (?, ?, ?, ?)"
    return dict(course.rows(query, question_id, *UNREAD))


def searchable(course: Course, question_id: str, *, with_text: bool) -> dict[int, tuple[str, str]]:
    """By each submission's number, its student's name, and its text if that is asked for."""
    query = """SELECT submission, name, CASE WHEN ? THEN coalesce(text, '') ELSE '' END
        FROM submissions s JOIN students USING (student_id) JOIN answers USING (answer)
        WHERE s.question_id = ?"""
    columns = course.columns(3, query, with_text, question_id)
    return {key: (name, text) for key, name, text in zip(*columns, strict=True)}


def texts_stamp(course: Course, question_id: str) -> tuple:
    """Changes when the question's texts do."""
    query = """SELECT count(*), total(answer), language
        FROM submissions JOIN questions USING (question_id) WHERE question_id = ?"""
    return course.rows(query, question_id)[0]


def original_names(course: Course, answer: int) -> list[str]:
    """The names of the answer's files that could not be read, and were kept as they came."""
    query = "SELECT name FROM originals WHERE answer = ? ORDER BY original"
    return [name for (name,) in course.rows(query, answer)]


def read_original(course: Course, answer: int, name: str) -> bytes:
    """One of `original_names`. Raises LookupError for any other."""
    query = "SELECT content FROM originals WHERE answer = ? AND name = ?"
    if (content := course.value(query, answer, name)) is None:
        raise NotFoundError(f"The submission has no file {name!r}")
    return content


def teammates(course: Course, key: int) -> list[int]:
    """The numbers of the rows that are one group's work, `key` among them, or else just `key`."""
    query = """SELECT other.submission FROM submissions own JOIN submissions other USING (answer)
        WHERE own.submission = ? AND own.team != '' AND other.team = own.team ORDER BY 1"""
    return [other for (other,) in course.rows(query, key)] or [key]
