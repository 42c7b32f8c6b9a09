"""Fixing an audit's grades, so that nothing that a grader learns later can change them.

A drawn answer's grade follows its labels for as long as they are given blind, so that a slip can be
put right. It is sealed before any other label, and before anyone is shown a result.
"""

from collections.abc import Collection, Sequence

from metalearn.feedback.store import samples
from metalearn.feedback.store.rubrics import stored_options
from metalearn.feedback.workflow import Course


def note_shown(course: Course, question_id: str, answer: int, option_ids: Collection[str]) -> None:
    """A grader sees the model's view of these options of a text, so no later label is blind."""
    if {(answer, key) for key in option_ids} <= samples.swayed(course, [answer]):
        return
    with course.writing():
        seal(course, question_id, [answer], unfinished=True)
        samples.add_swayed(course, answer, option_ids)


def seal(
    course: Course,
    question_id: str,
    answers: Sequence[int] | None = None,
    *,
    unfinished: bool = False,
) -> None:
    """Seals the draws of `answers`, by default all, that lack no label.

    One that an import has completed gets no grade. Nor do the `unfinished`, if they are sealed too.
    """
    with course.writing():
        if not (draws := samples.unsealed_draws(course, question_id, answers)):
            return
        texts = [draw.answer for _, draw in draws]
        given, imported = (samples.text_labels(course, texts, imported=x) for x in (False, True))
        rubric = {option.option_id for option in stored_options(course, question_id)}
        grades = []
        for audit, draw in draws:
            marks = given[draw.answer]
            lacking = (draw.decisions.keys() & rubric) - marks.keys()
            if not lacking and marks.keys() & draw.decisions.keys():
                grades.append((audit, draw.answer, marks))
            elif unfinished or (lacking and lacking <= imported[draw.answer].keys()):
                grades.append((audit, draw.answer, {}))
        samples.seal(course, grades)
