"""Trying an import without keeping it, and taking the last one back."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.store import journal, results, rubrics
from metalearn.feedback.store.course import is_course
from metalearn.feedback.store.journal import LastImport as LastImport, last_import as last_import
from metalearn.feedback.workflow import Course, PathLike, opened
from metalearn.feedback.workflow.erasing import erasing


@contextlib.contextmanager
def importing(
    course: Course | PathLike,
    path: PathLike,
    dry_run: bool,
    questions: Sequence[str] = (),
    create: bool = False,
) -> Iterator[Course]:
    """The course, in a transaction that `undo_import` can take back, or that is never kept."""
    with contextlib.ExitStack() as stack:
        if dry_run and create and not is_course(course):
            course = stack.enter_context(tempfile.TemporaryDirectory())
        course = stack.enter_context(opened(course, create=create))
        stack.enter_context(
            course.rehearsing() if dry_run else journal.recording(course, named(path), questions)
        )
        yield course
        course.note_input(path)


def named(path: PathLike) -> str:
    """What the import of a file is called, as a grader and as a thing to undo."""
    return f"import of {Path(path).name}"


def undo_import(course: Course | PathLike, *, force: bool = False) -> str:
    """Takes back the last import of work, results or a roster, and says what it was.

    Later labels and edits stay, unless they are on something that the import brought. Then it
    refuses, and with `force` deletes them. It also takes `force` to remove all the results of a
    test that an option is tied to. Nothing of the removed texts stays in the folder.
    """
    with opened(course) as course:
        return undo_seen(course, last_import(course), force)


def undo_seen(course: Course, last: LastImport | None, force: bool) -> str:
    """`undo_import`, if the last import is still `last`."""
    if not last:
        raise InputError(
            "There is no import to undo. Only the last one can be, and only until a question "
            "is renamed, merged or deleted."
        )
    with erasing(course, last.questions):
        if last != last_import(course):
            raise InputError("Nothing was undone, as that is no longer the last import.")
        decided = _decided_by_tests(course, last.questions)
        if (lost := journal.undo(course)) and not force:
            raise ConflictError(
                f"Undoing the {last.source} would delete work done since: {counted(lost)}. "
                "To undo it all the same, use --force."
            )
        if (untested := decided - _decided_by_tests(course, last.questions)) and not force:
            question_id, option, test = min(untested)
            raise ConflictError(
                f"Undoing the {last.source} would remove every result of the test {test!r}, which "
                f"decides the option {option!r} of {question_id!r}, and so change scores. Import "
                "the right results over these, or to undo it all the same, use --force."
            )
        rubrics.touch_students(course)
        for question_id in set(last.questions).intersection(rubrics.question_ids(course)):
            # This numbers the options again, and outdates the predictions.
            rubrics.write_rubric(course, rubrics.read_rubric(course, question_id))
    return last.source


def _decided_by_tests(course: Course, questions: Sequence[str]) -> set[tuple[str, str, str]]:
    """The question, name and test of each option that is tied to a test which has a verdict."""
    found = set()
    for key in set(questions).intersection(rubrics.question_ids(course)):
        if tied := [option for option in rubrics.stored_options(course, key) if option.test]:
            verdicts = results.read_verdicts(course, key, {option.test for option in tied})
            tests = {name for (_, name), passed in verdicts.items() if passed is not None}
            found |= {(key, option.name, option.test) for option in tied if option.test in tests}
    return found


def counted(things: dict[str, int]) -> str:
    return ", ".join(f"{what} ({count:,})" for what, count in things.items())
