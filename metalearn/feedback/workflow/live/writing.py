"""A grader's writes. Each says what was on the screen, and is refused if that no longer holds."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from metalearn.feedback.errors import ConflictError
from metalearn.feedback.records.rubrics import Rubric
from metalearn.feedback.store import labels
from metalearn.feedback.store.adjustments import Adjustment, read_adjustment
from metalearn.feedback.store.live import claims
from metalearn.feedback.store.live.claims import Seat
from metalearn.feedback.store.rubrics import read_rubric
from metalearn.feedback.store.submissions import StoredSubmission, read_submission
from metalearn.feedback.workflow import Course, adjusting, labelling


class Sight(NamedTuple):
    """A submission as a screen showed it.

    Attributes:
        answer: The number of its text.
        marks: By option id, the marks that the text had. Its copies may differ, so there can be
            two. With None, as a script may send, only the text is checked.
    """

    submission_id: str
    answer: int
    marks: Mapping[str, Collection[bool]] | None = None


def layout_version(rubric: Rubric) -> str:
    """Changes when the meaning of a key does, and not with points or the words for students."""
    layout = [(option.option_id, option.item, option.name) for option in rubric.options]
    return hashlib.sha256(repr((layout, rubric.exclusive)).encode()).hexdigest()[:16]


def label_seen(
    course: Course,
    question_id: str,
    sights: Sequence[Sight],
    layout: str | None,
    marks: Mapping[str, bool | None],
    grader: str,
) -> dict[str, bool | None]:
    """Gives `marks` to all of `sights` in one action, or to none.

    Raises:
        ConflictError: If a text is another, the rubric's `layout_version` is not `layout`, another
            grader has an answer open, or a label that was not shown would be overwritten.
    """
    with course.writing():
        rubric = read_rubric(course, question_id)
        if layout is not None and layout != layout_version(rubric):
            raise ConflictError("The rubric's options were changed meanwhile.")
        marks = labelling.with_rivals(rubric, marks)
        for sight in sights:
            _check_text(course, question_id, sight)
            _check_labels(course, rubric, sight, marks, grader)
        ids = [sight.submission_id for sight in sights]
        return labelling.label_together(course, question_id, ids, marks, grader)


def undo(course: Course, question_id: str, seat: Seat) -> list[str]:
    """Takes back the grader's latest labels. Returns their submissions, the group's first first.

    It claims them at once, or else the queue could hand them to another grader.
    """
    with course.writing():
        read_rubric(course, question_id)
        undone = labels.undo_action(course, question_id, seat.grader)
        if undone:
            claims.claim(course, seat, undone)
    return list(undone.values())


def adjust_seen(
    course: Course, question_id: str, sight: Sight, seen: Adjustment, new: Adjustment, grader: str
) -> Adjustment:
    """Sets a submission's adjustment and comment, if they are still those `seen`."""
    with course.writing():
        work = _check_text(course, question_id, sight)
        if read_adjustment(course, work.key) not in (seen, new):
            raise ConflictError("Someone has changed this adjustment or comment meanwhile.")
        return adjusting.adjust(
            course,
            question_id,
            sight.submission_id,
            points=new.points,
            comment=new.comment,
            grader=grader,
        )


def _check_text(course: Course, question_id: str, sight: Sight) -> StoredSubmission:
    work = read_submission(course, question_id, sight.submission_id)
    if work.answer != sight.answer:
        raise ConflictError(f"An import has changed {sight.submission_id}. Read it again.")
    return work


def _check_labels(
    course: Course, rubric: Rubric, sight: Sight, marks: Mapping[str, bool | None], grader: str
) -> None:
    if sight.marks is None:
        return
    if holder := claims.claims_of_others(course, grader).get(sight.answer):
        raise ConflictError(f"{holder} has {sight.submission_id} open.")
    for given in labels.standing_labels(course, sight.answer):
        overwritten = given.option_id in marks and marks[given.option_id] != given.value
        if overwritten and given.value not in sight.marks.get(given.option_id, ()):
            name = next(o.name for o in rubric.options if o.option_id == given.option_id)
            raise ConflictError(
                f"Meanwhile, {given.grader} said {'yes' if given.value else 'no'} to “{name}” "
                f"on {sight.submission_id}."
            )
