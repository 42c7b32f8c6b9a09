"""The secrets that open a course: links, and the browsers that are signed in."""

import datetime
import hashlib
from typing import NamedTuple

from metalearn.feedback.store.course import Course, new_token, now

LIFETIME = datetime.timedelta(days=31)
"""Of a sign-in."""


class SignIn(NamedTuple):
    """A browser that opened the instructor's link at `time`."""

    grader: str
    time: str


def signing_secret(course: Course) -> str:
    """What cookies are signed with. It is in no link, and outlives them."""
    with course.writing():
        if not course.setting("secret"):
            course.set_setting("secret", new_token())
        return course.setting("secret")


def add_sign_in(course: Course) -> str:
    """Returns the secret for its cookie."""
    secret = new_token()
    with course.writing():
        course.write("DELETE FROM sign_ins WHERE time < ?", _oldest())
        course.write("INSERT INTO sign_ins (digest, time) VALUES (?, ?)", _digest(secret), now())
    return secret


def signed_in_as(course: Course, secret: str) -> str | None:
    """The grader's name, "" if none is given yet, or None if the sign-in has ended."""
    query = "SELECT grader FROM sign_ins WHERE digest = ? AND time >= ?"
    return course.value(query, _digest(secret), _oldest())


def name_sign_in(course: Course, secret: str, grader: str) -> None:
    course.write("UPDATE sign_ins SET grader = ? WHERE digest = ?", grader, _digest(secret))


def names_of_others(course: Course, secret: str) -> list[str]:
    query = "SELECT grader FROM sign_ins WHERE digest != ? AND time >= ? AND grader != ''"
    return [grader for (grader,) in course.rows(query, _digest(secret), _oldest())]


def free_name(course: Course, grader: str) -> None:
    """The browser that has it stays signed in, and is asked for another."""
    course.write("UPDATE sign_ins SET grader = '' WHERE grader = ?", grader)


def delete_sign_in(course: Course, secret: str) -> None:
    course.write("DELETE FROM sign_ins WHERE digest = ?", _digest(secret))


def replace_instructor_token(course: Course, secret: str) -> None:
    """Also ends every sign-in but the one with this secret."""
    course.set_setting("token", new_token())
    course.write("DELETE FROM sign_ins WHERE digest != ?", _digest(secret))


def sign_ins(course: Course) -> list[SignIn]:
    """The latest first."""
    query = "SELECT grader, time FROM sign_ins WHERE time >= ? ORDER BY rowid DESC"
    return [SignIn(*row) for row in course.rows(query, _oldest())]


def replace_student_tokens(course: Course, student_ids: list[str]) -> None:
    """Also ends the links that these students kept from records that were merged with theirs."""
    rows = [(new_token(), student_id) for student_id in student_ids]
    merged = "DELETE FROM aliases WHERE system = 'token' AND student_id = ?"
    with course.writing():
        course.write_each("UPDATE students SET token = ? WHERE student_id = ?", rows)
        course.write_each(merged, [(student_id,) for student_id in student_ids])


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def _oldest() -> str:
    return now(seconds_ago=LIFETIME.total_seconds())
