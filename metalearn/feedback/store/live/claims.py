"""Which answers each grader has open."""

from collections.abc import Iterable
from typing import NamedTuple

from metalearn.feedback.store.course import Course, now

CLAIM_SECONDS = 600
"""A claim ends this long after its screen last renewed it. An open screen does so every minute."""


class Seat(NamedTuple):
    """A grader, and one of the screens that they have open."""

    grader: str
    screen: str = ""


def claim(course: Course, seat: Seat, answers: Iterable[int], *, take_over: bool = False) -> None:
    """Makes `answers` all that the screen holds. Another grader's stay theirs, by default."""
    with course.writing():
        taken = {} if take_over else claims_of_others(course, seat.grader)
        course.write("DELETE FROM claims WHERE grader = ? AND screen = ?", *seat)
        course.write_each(
            "INSERT OR REPLACE INTO claims (answer, grader, screen, time) VALUES (?, ?, ?, ?)",
            [(answer, *seat, now()) for answer in answers if answer not in taken],
        )


def claims_of_others(course: Course, grader: str) -> dict[int, str]:
    """By text, who other than `grader` has it open."""
    query = "SELECT answer, grader FROM claims WHERE grader != ? AND time > ?"
    return dict(course.rows(query, grader, now(CLAIM_SECONDS)))


def drop_claims(course: Course, grader: str) -> None:
    course.write("DELETE FROM claims WHERE grader = ?", grader)
