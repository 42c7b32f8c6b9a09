"""Taking a grader's labels."""

from collections.abc import Mapping, Sequence

from metalearn.errors import InputError
from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.records.rubrics import Rubric
from metalearn.feedback.store import labels
from metalearn.feedback.store.rubrics import read_rubric
from metalearn.feedback.store.submissions import read_submission
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.checks.sealing import seal


def label(
    course: Course,
    question_id: str,
    submission_id: str,
    marks: Mapping[str, bool | None],
    /,
    *,
    grader: str = "instructor",
) -> dict[str, bool | None]:
    """Records `marks` by option id, for a submission and its duplicates. None is "not checked".

    Returns:
        What was recorded. A yes to an exclusive option adds a no to each of its rivals.
    """
    return label_together(course, question_id, [submission_id], marks, grader)


def label_together(
    course: Course,
    question_id: str,
    submission_ids: Sequence[str],
    marks: Mapping[str, bool | None],
    grader: str,
    blind: bool | None = None,
) -> dict[str, bool | None]:
    """`label` for several submissions, as one action that one `undo` takes back.

    `blind` says whether the model's view was hidden, and so whether an audit may count the marks.
    If that is not known, they count on an answer for which the audit still waits.
    """
    with course.writing():
        marks, entries = with_rivals(read_rubric(course, question_id), marks), []
        for submission_id in submission_ids:
            own = read_submission(course, question_id, submission_id)
            # A duplicate with no label of its own follows this one. The others must be told.
            keys = [*labels.labelled_copies(course, own.key, own.answer), own.key]
            entries += [(key, own.answer, *mark) for key in keys for mark in marks.items()]
        if not blind:
            texts = [answer for _, answer, _, _ in entries]
            seal(course, question_id, texts, unfinished=blind is False)
        labels.record(course, question_id, grader, entries)
    return marks


def with_rivals(rubric: Rubric, marks: Mapping[str, bool | None]) -> dict[str, bool | None]:
    """Checks `marks`, and adds a no for each rival of an exclusive option that has a yes."""
    if wrong := [value for value in marks.values() if value not in (True, False, None)]:
        raise InputError(f"A mark is True, False or None, not {wrong[0]!r}")
    ids, marks = [option.option_id for option in rubric.options], dict(marks)
    if unknown := set(marks) - set(ids):
        raise NotFoundError(f"The rubric of {rubric.question_id!r} has no option {min(unknown)!r}")
    for group in rubric.exclusive:
        chosen = [i for i in group if marks.get(ids[i])]
        if len(chosen) > 1:
            first, second = (rubric.options[i].name for i in chosen[:2])
            raise InputError(f"{first!r} and {second!r} exclude each other")
        marks |= {ids[i]: i in chosen for i in group if chosen}
    return marks
