"""The step that turns the present decisions into what students see."""

from typing import NamedTuple

import numpy as np

from metalearn import prototransformer as pt
from metalearn.feedback.pages.listings import is_code
from metalearn.feedback.records.gradebooks import DEFERRED, YES, Gradebook
from metalearn.feedback.store import releases
from metalearn.feedback.store.gradebook import outdate_earlier_predictions, read_gradebook
from metalearn.feedback.workflow import Course, PathLike, erasing, models, opened, predicting
from metalearn.feedback.workflow.release.changes import Change, check_releasable, next_changes
from metalearn.feedback.workflow.release.snapshots import Highlights, Snapshots
from metalearn.feedback.workflow.rubrics import chosen_questions


class Released(NamedTuple):
    """How many `submissions` were released, and how many of those have a `deferred` option."""

    question_id: str
    submissions: int
    deferred: int


def release(
    course: Course | PathLike,
    *,
    question: str | None = None,
    model: models.ModelSource = None,
    progress: bool = False,
) -> list[Released]:
    """Brings the predictions up to date, and shows students the feedback in place of any earlier.

    A second release sends out your labels, adjustments and edits of the rubric. It moves no score
    for the model's change of mind: `pending_changes` lists those, for `accept_changes`. Arguments
    are as in `predict`.

    Raises:
        InputError: If a rubric is empty, or a trial's human answers are not all graded. Then no
            question is released.
        OSError: If the course's database is damaged.
    """
    return [done for done, _ in release_with_changes(course, question, model, progress)]


def release_with_changes(
    course: Course | PathLike, question: str | None, model: models.ModelSource, progress: bool
) -> list[tuple[Released, list[Change]]]:
    """`release`, with what it changed for the students who had seen a page."""
    with opened(course) as course, models.one_blas_thread(), erasing.reading_texts(course):
        course.check_whole()
        keys = chosen_questions(course, question)
        outdate_earlier_predictions(course)
        books = [read_gradebook(course, key) for key in keys]
        for book in books:
            check_releasable(course, book)
        needed = model or not all(book.current for book in books)
        loaded = models.load_model(course, model, progress=progress) if needed else None
        return [_release(course, key, loaded) for key in keys]


def withdraw(course: Course | PathLike, *, question: str | None = None) -> None:
    """Hides the feedback on a question, or on all, again. The students' responses are kept.

    The scores then follow the model, as they did before the release. `pending_changes` lists
    those that the next release would move.
    """
    with opened(course) as course, course.writing():
        for key in chosen_questions(course, question):
            releases.hide_releases(course, key)


def is_withdrawn(course: Course, question_id: str) -> bool:
    return bool(releases.withdrawn_releases(course, question_id))


def release_question(course: Course, question_id: str, model: pt.Detector | None) -> Released:
    """With no `model`, the stored predictions are used."""
    course.check_whole()
    return _release(course, question_id, model)[0]


def _release(
    course: Course, question_id: str, model: pt.Detector | None
) -> tuple[Released, list[Change]]:
    check_releasable(course, book := read_gradebook(course, question_id))
    if model and not book.current:
        book = predicting.predict_question(course, question_id, model)
    highlights = _highlights(course, book)
    with course.writing():
        # That took a while, in which a grader may have corrected a page.
        check_releasable(course, book := read_gradebook(course, question_id))
        pages = Snapshots(course, book, highlights)
        changes = next_changes(pages)
        pages.publish(range(len(book.keys)))
    deferred = int((book.decision == DEFERRED).any(1).sum())
    return Released(question_id, len(book.keys), deferred), changes


def _highlights(course: Course, book: Gradebook) -> Highlights:
    """Whole lines in a program, and passages in prose."""
    read, rubric = models.model_input(course, book), book.rubric
    asked = np.zeros((len(read.answers), len(rubric.options)), bool)
    for column, true in enumerate((book.decision == YES).T):
        asked[:, column] = np.isin(read.answers, book.answers[true])
    if not asked.any():
        return {}
    decision = book.decision[read.rows]
    beliefs = np.where(decision == DEFERRED, book.probability[read.rows], decision)
    highlights: dict[tuple[int, str], dict[str, list]] = {}
    for (row, column), spans in pt.find_passages(read.question, beliefs, asked).items():
        key = int(read.answers[row]), rubric.options[column].option_id
        if is_code(rubric.language):
            text = read.question.submissions[row].text
            highlights[key] = {"lines": sorted({text.count("\n", 0, at) + 1 for at, _ in spans})}
        else:
            highlights[key] = {"spans": [[int(start), int(stop)] for start, stop in spans]}
    return highlights
