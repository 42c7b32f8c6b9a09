"""A student's result as a total, and as lines of text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.exporters.contents import Question, naming
from metalearn.feedback.exporters.files import figure
from metalearn.feedback.records.feedback import Page
from metalearn.feedback.records.uploads import Student

_SOURCES = {"human": " [checked by a person]", "model": " [suggested by a model]", None: ""}


class Totals(NamedTuple):
    """By student, the sum of some questions' scores, which is None while any is unfinished."""

    scores: dict[str, float | None]
    warnings: list[str]


def totals(questions: Sequence[Question], people: Mapping[str, Student]) -> Totals:
    """For each student with points on any of `questions`. A missing submission adds nothing."""
    scores: dict[str, float | None] = {}
    for question in questions:
        for student_id, (page, *_) in question.by_student.items():
            if (so_far := scores.get(student_id, 0.0)) is not None and page.has_points:
                scores[student_id] = None if page.score is None else round(so_far + page.score, 9)
    warnings = [warning for question in questions for warning in question.warnings]
    for question in (each for each in questions if each.has_points):
        missing = (people[key] for key in scores if key not in question.by_student)
        warnings += naming(f"{question.id}: no submission, which adds 0 to the total", missing)
    return Totals(scores, warnings)


def scored(questions: Sequence[Question]) -> list[Question]:
    """Those that have points, of which there must be one."""
    if not (found := [question for question in questions if question.has_points]):
        names = " or ".join(repr(question.id) for question in questions) or "this course"
        raise InputError(
            f"The rubric of {names} gives no points, so there is no score to write. Give it "
            "points, or hand back the students' pages."
        )
    return found


def check_as_released(questions: Sequence[Question]) -> None:
    """Refuses to send students scores that the next release would take back."""
    for question in questions:
        what = f"{question.id}: scores have changed since the release"
        for problem in naming(what, question.regraded, in_full=False):
            raise InputError(f"{problem}. Release again first, so that nobody sees two scores.")


def feedback_lines(page: Page) -> list[str]:
    """What the student's page says, without the answer."""
    lines = []
    for remark in page.remarks:
        points = f" ({_signed(remark.points)})" if remark.points else ""
        source = " [an automatic test failed]" if remark.tested else _SOURCES[remark.source]
        lines.append(remark.text + points + source)
    if page.adjustment:
        lines.append(f"Adjustment: {_signed(page.adjustment)}")
    if page.comment:
        lines.append(page.comment)
    return lines + [f"Not checked yet: {name}" for name in page.pending]


def _signed(points: float) -> str:
    return f"+{figure(points)}" if points > 0 else figure(points)
