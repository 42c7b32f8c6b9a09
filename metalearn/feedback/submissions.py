"""A course's submissions, one at a time."""

import json
from typing import NamedTuple

from metalearn.feedback.course import Course


class StoredSubmission(NamedTuple):
    """One student's work on one question.

    Attributes:
        key: Its number in the course.
        answer: The number of its text, which duplicates share.
        text: None while only its marks have been imported.
        notes: Such as "empty" or "several files".
        copies: How many submissions have this text, itself included.
    """

    key: int
    answer: int
    submission_id: str
    student_id: str
    name: str
    text: str | None
    notes: tuple[str, ...]
    copies: int


def read_submission(course: Course, question_id: str, submission_id: str) -> StoredSubmission:
    """Raises LookupError if the question has no such submission."""
    found = course.rows(
        """SELECT submission, answer, submission_id, student_id, name, text, note, notes,
            (SELECT count(*) FROM submissions WHERE answer = s.answer)
        FROM submissions s JOIN answers USING (answer) JOIN students USING (student_id)
        WHERE s.question_id = ? AND submission_id = ?""",
        *(question_id, submission_id),
    )
    if not found:
        raise LookupError(f"The question {question_id!r} has no submission {submission_id!r}")
    *fields, note, notes, copies = found[0]
    return StoredSubmission._make((*fields, (*filter(None, [note]), *json.loads(notes)), copies))


def noted_submissions(course: Course, question_id: str) -> dict[str, list[str]]:
    """For each note, such as "empty" or "duplicate", the ids of the submissions that have it."""
    columns = course.columns(
        4,
        """SELECT submission_id, note, notes,
            submission > (SELECT min(submission) FROM submissions WHERE answer = s.answer) AS copy
        FROM submissions s JOIN answers USING (answer)
        WHERE s.question_id = ? AND (note != '' OR notes != '[]' OR copy) ORDER BY submission""",
        question_id,
    )
    noted: dict[str, list[str]] = {}
    for submission_id, note, notes, copy in zip(*columns, strict=True):
        for each in filter(None, [note, *json.loads(notes), "duplicate" * copy]):
            noted.setdefault(each, []).append(submission_id)
    return noted
