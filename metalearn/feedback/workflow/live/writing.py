"""A grader's writes. Each says what was on the screen, and is refused if that no longer holds."""

import dataclasses
from collections.abc import Mapping, Sequence

from metalearn._io.checksums import checksum
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.records.rubrics import Rubric
from metalearn.feedback.store import labels
from metalearn.feedback.store.adjustments import Adjustment, read_adjustment
from metalearn.feedback.store.live import claims, groups
from metalearn.feedback.store.live.claims import Seat
from metalearn.feedback.store.live.writes import (
    earlier_reply as earlier_reply,
    keep_reply as keep_reply,
)
from metalearn.feedback.store.rubrics import read_rubric
from metalearn.feedback.store.submissions import StoredSubmission, read_submission
from metalearn.feedback.workflow import Course, adjusting, labelling


@dataclasses.dataclass
class Sight:
    """A submission as a screen showed it."""

    id: str
    answer: int  # The number of its text.
    seen: dict[str, list[bool]]  # Its marks by option id. There are two if its copies differ.


def layout_version(rubric: Rubric) -> str:
    """Changes when the meaning of a key does, and not with points or the words for students."""
    layout = [(option.option_id, option.item, option.name) for option in rubric.options]
    return checksum((layout, rubric.exclusive))


def label_seen(
    course: Course,
    question_id: str,
    sights: Sequence[Sight],
    layout: str,
    marks: Mapping[str, bool | None],
    grader: str,
    blind: bool | None = None,
) -> dict[str, bool | None]:
    """Gives `marks` to all of `sights` in one action, or to none, as `label_together` does.

    Raises:
        ConflictError: If a text is another, the rubric's `layout_version` is not `layout`, another
            grader has an answer open, one has been unticked from the first, or a label that was
            not shown would be overwritten.
    """
    with course.writing():
        rubric = read_rubric(course, question_id)
        if layout != layout_version(rubric):
            raise ConflictError("The rubric's options were changed meanwhile.")
        marks = labelling.with_rivals(rubric, marks)
        for sight in sights:
            _check_text(course, question_id, sight)
            _check_labels(course, rubric, sight, marks, grader)
        for sight in sights[1:]:
            if sight.answer in groups.unticked(course, sights[0].answer):
                raise ConflictError(f"{sight.id} has been unticked meanwhile.")
        ids = [sight.id for sight in sights]
        return labelling.label_together(course, question_id, ids, marks, grader, blind)


def tick_seen(course: Course, question_id: str, sights: Sequence[Sight], ticked: bool) -> None:
    """Says whether the rest of `sights` are to get the labels of the first."""
    with course.writing():
        first, *others = (_check_text(course, question_id, sight).answer for sight in sights)
        groups.set_ticks(course, first, others, ticked)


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
        return adjusting.adjust(course, question_id, sight.id, **new._asdict(), grader=grader)


def _check_text(course: Course, question_id: str, sight: Sight) -> StoredSubmission:
    work = read_submission(course, question_id, sight.id)
    if work.answer != sight.answer:
        raise ConflictError(f"An import has changed {sight.id}. Read it again.")
    return work


def _check_labels(
    course: Course, rubric: Rubric, sight: Sight, marks: Mapping[str, bool | None], grader: str
) -> None:
    if holder := claims.claims_of_others(course, grader).get(sight.answer):
        raise ConflictError(f"{holder} has {sight.id} open.")
    for given in labels.standing_labels(course, sight.answer):
        overwritten = given.option_id in marks and marks[given.option_id] != given.value
        if overwritten and given.value not in sight.seen.get(given.option_id, ()):
            name = next(o.name for o in rubric.options if o.option_id == given.option_id)
            raise ConflictError(
                f"Meanwhile, {given.grader} said {'yes' if given.value else 'no'} to “{name}” "
                f"on {sight.id}."
            )
