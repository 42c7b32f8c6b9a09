"""Feedback with no server: a file for each student, and the responses that they save from it."""

import json
from collections.abc import Iterator
from typing import IO

from metalearn.feedback import exports
from metalearn.feedback.course import Course
from metalearn.feedback.students import released_students, student_feedback
from metalearn.feedback.web.rendering import SCRIPT, standalone
from metalearn.feedback.web.student import record_form

_FORMAT, _MAX_BYTES = "metalearn responses 1", 10**6
_NOT_RESPONSES = "It is not a file of responses that a feedback page saved"


def student_files(course: Course, base_url: str | None = None) -> Iterator[tuple[str, bytes]]:
    """The name and content of a self-contained page for each student with released feedback.

    The student can save responses from it as a file, which the release page takes. With
    `base_url`, it also links to the live page.
    """
    for student in released_students(course):
        _, works = student_feedback(course, student.token)
        text = standalone(
            "student.html",
            student=student,
            works=works,
            shown=works,
            script=SCRIPT,
            format=_FORMAT,
            live=base_url and exports.student_link(base_url, student.token),
        )
        yield f"{exports.file_name(student.student_id)}.html", text.encode()


def record_file(course: Course, file: IO[bytes]) -> int:
    """Records all the responses in a student's file, or none. Returns how many it had.

    Raises:
        ValueError: If it is too large or ill-formed.
        LookupError: If it answers feedback that its student does not have.
    """
    if len(content := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
        raise ValueError(f"It is larger than {_MAX_BYTES // 10**6} MB")
    try:
        saved = json.loads(content)
    except (ValueError, RecursionError):
        raise ValueError(_NOT_RESPONSES) from None
    match saved:
        case {"format": kind, "token": str(token), "forms": list(forms)} if kind == _FORMAT:
            with course.writing():
                return sum(record_form(course, token, *_checked(form)) for form in forms)
    raise ValueError(_NOT_RESPONSES)


def _checked(form: object) -> tuple[str, str, dict[str, str]]:
    match form:
        case {"q": str(question_id), "s": str(submission_id), "fields": dict(fields)}:
            if all(isinstance(value, str) for value in fields.values()):
                return question_id, submission_id, fields
    raise ValueError(_NOT_RESPONSES)
