"""Giving access to a course and taking it back."""

import hmac
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError, NotFoundError
from metalearn.feedback.pages.figures import natural
from metalearn.feedback.pages.matching import folded
from metalearn.feedback.records.uploads import Student
from metalearn.feedback.store.live import access, claims
from metalearn.feedback.store.live.access import (
    LIFETIME as LIFETIME,
    signed_in_as as signed_in_as,
    signing_secret as signing_secret,
)
from metalearn.feedback.store.students import current_token, linked_students
from metalearn.feedback.workflow import Course, PathLike, opened

MAX_NAME = 60


class Links(NamedTuple):
    """The instructor's `token`, who has used it, and the `students` that were asked for."""

    token: str
    sign_ins: list[access.SignIn]
    students: list[Student]


def revoke(
    course: Course | PathLike, *, student: str | None = None, all_students: bool = False
) -> dict[str, str]:
    """Replaces a link that has leaked. It takes effect at once, also in a running server.

    With neither `student` nor `all_students`, it replaces the instructor's link and signs every
    grader out. Labels, feedback and responses are kept.

    Args:
        course: The course, or its folder.
        student: The id of the student whose link is to be replaced.
        all_students: Whether to replace every student's.

    Returns:
        For each student's id, or for "" if it is the instructor's, the new link without the
        server's address: "/s/..." or "/?token=...".

    Raises:
        LookupError: If there is no such student.
    """
    if student is not None and all_students:
        raise InputError("Name one student or all of them, not both")
    with opened(course) as course, course.writing():
        if student is None and not all_students:
            replace_instructor_link(course)
            return {"": f"/?token={course.token}"}
        known = [each.student_id for each in linked_students(course)]
        if student is not None and student not in known:
            raise NotFoundError(f"The course has no student with the id {student!r}")
        access.replace_student_tokens(course, known if student is None else [student])
        links = {each.student_id: f"/s/{each.token}" for each in linked_students(course)}
        return links if student is None else {student: links[student]}


def replace_instructor_link(course: Course, own_secret: str = "") -> None:
    """Ends every sign-in but the one with `own_secret`, and frees the answers that they hold."""
    with course.writing():
        others = {each.grader for each in access.sign_ins(course)}
        for grader in others - {signed_in_as(course, own_secret)}:
            claims.drop_claims(course, grader)
        access.replace_instructor_token(course, own_secret)


def sign_in(course: Course, token: str, own_secret: str) -> str | None:
    """The secret for the cookie of a browser that shows `token`, or None if that is wrong."""
    # In one transaction, or a link could sign in just after it had been replaced.
    with course.writing():
        if not same_secret(token, course.token):
            return None
        is_signed_in = signed_in_as(course, own_secret) is not None
        return own_secret if is_signed_in else access.add_sign_in(course)


def give_name(course: Course, secret: str, name: str, *, take_over: bool = False) -> None:
    """A name is one browser's, since it says whose an answer, a label and an undo are.

    Raises:
        ConflictError: If another browser has the name, unless this one is to `take_over`.
    """
    if not 0 < len(name := " ".join(name.split())) <= MAX_NAME:
        raise InputError(f"Give a name of 1 to {MAX_NAME} characters")
    with course.writing():
        for other in access.names_of_others(course, secret):
            if other.casefold() != name.casefold():
                continue
            if not take_over:
                raise ConflictError(f"{other} is signed in already, in another browser.")
            access.free_name(course, name := other)
            claims.drop_claims(course, name)
        if (former := signed_in_as(course, secret)) and former != name:
            claims.drop_claims(course, former)
        access.name_sign_in(course, secret, name)


def sign_out(course: Course, secret: str) -> None:
    with course.writing():
        if grader := signed_in_as(course, secret):
            claims.drop_claims(course, grader)
        access.delete_sign_in(course, secret)


def read_links(course: Course, words: str) -> Links:
    """With the students whose id or name has `words`, or whose link they are. An equal id leads."""
    sought = folded(words)
    token = current_token(course, words.strip().partition("?")[0].rpartition("/")[2])
    students = [
        each
        for each in (linked_students(course) if sought else [])
        if sought in folded(each.student_id) or sought in folded(each.name) or token == each.token
    ]
    students.sort(key=lambda each: (folded(each.student_id) != sought, natural(each.student_id)))
    return Links(course.token, access.sign_ins(course), students)


def same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
