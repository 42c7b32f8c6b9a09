"""Giving one submission points and words that the rubric does not have."""

from typing import SupportsFloat

from metalearn._io.text import plain_lines
from metalearn.errors import InputError, check_limit
from metalearn.feedback.records.feedback import MAX_COMMENT
from metalearn.feedback.store.adjustments import Adjustment, read_adjustment, set_adjustments
from metalearn.feedback.store.submissions import read_submission, teammates
from metalearn.feedback.workflow import Course

MAX_ADJUSTMENT = 1_000_000


def adjust(
    course: Course,
    question_id: str,
    submission_id: str,
    /,
    *,
    points: float | None = None,
    comment: str | None = None,
    grader: str = "instructor",
) -> Adjustment:
    """Sets one submission's adjustment and comment, and returns both.

    They reach each member of a group that handed it in together, but not its duplicates.

    Args:
        course: The course.
        question_id: The question.
        submission_id: The submission.
        points: Added to the rubric's score, before the floor and the ceiling. 0 removes the
            adjustment, and None leaves it as it is.
        comment: What the student reads. "" removes it, and None leaves it as it is.
        grader: Who gave them.
    """
    with course.writing():
        key = read_submission(course, question_id, submission_id).key
        before = read_adjustment(course, key)
        after = Adjustment(
            before.points if points is None else _checked_points(points),
            before.comment if comment is None else _checked_comment(comment),
        )
        set_adjustments(course, question_id, grader, dict.fromkeys(teammates(course, key), after))
    return after


def _checked_points(points: float) -> float:
    if isinstance(points, bool) or not isinstance(points, SupportsFloat):
        raise InputError(f"An adjustment is a number of points, not {points!r:.40}")
    if not -MAX_ADJUSTMENT <= points <= MAX_ADJUSTMENT:
        raise InputError(f"An adjustment is at most {MAX_ADJUSTMENT:,} points up or down")
    return float(points)


def _checked_comment(comment: str) -> str:
    if not isinstance(comment, str):
        raise InputError(f"A comment is text, not {comment!r:.40}")
    comment = plain_lines(comment).replace("\0", "").strip()
    check_limit("The comment", len(comment), MAX_COMMENT, "characters")
    return comment
