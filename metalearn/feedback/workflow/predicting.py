"""Fitting the labels, and deciding or deferring the rest."""

import numpy as np

from metalearn import prototransformer as pt
from metalearn.feedback.deciding.assessment import assess
from metalearn.feedback.deciding.record import IN_BULK, UNASKED
from metalearn.feedback.records.gradebooks import (
    DEFERRED,
    UNCHECKED,
    Assessment,
    Gradebook,
    Reason,
)
from metalearn.feedback.store.gradebook import read_gradebook, store_assessment, stored_queue
from metalearn.feedback.store.labels import label_log
from metalearn.feedback.store.responses import disputing
from metalearn.feedback.workflow import Course, PathLike, models, opened, rubrics
from metalearn.feedback.workflow.erasing import reading_texts
from metalearn.feedback.workflow.grouping import alike_answers

_FEWEST_SKIPS, _MOST_SKIPS = 5, 20


def predict(
    course: Course | PathLike,
    *,
    question: str | None = None,
    model: models.ModelSource = None,
    max_wrong: float | None = None,
    progress: bool = False,
) -> list[Gradebook]:
    """Fits the labels, and decides or defers the rest. The course keeps `model` and the promise.

    Args:
        course: The course, or its folder.
        question: By default, all.
        model: What `train` wrote, or a RoBERTa's hub name or folder. What `load_model` returned
            makes a second call quick.
        max_wrong: Once nothing is deferred, at most this share of a question's submissions is
            expected to have any wrong option. It starts at 0.05.
        progress: Whether to show a progress bar.
    """
    rubrics.check_promise(max_wrong)
    with opened(course) as course, models.one_blas_thread(), reading_texts(course):
        keys = rubrics.chosen_questions(course, question)
        loaded = models.load_model(course, model, progress=progress)
        for key in keys:
            rubrics.edit_rubric(course, key, max_wrong=max_wrong)
        return [predict_question(course, key, loaded) for key in keys]


def predict_question(course: Course, question_id: str, model: pt.Detector) -> Gradebook:
    """Fits the question's labels and stores the predictions. A second call reuses its features."""
    book = read_gradebook(course, question_id)
    read = models.model_input(course, book)
    if len(read.answers):
        evidence = models.read_evidence(course, book, read.rows)
        turns = _turns(course, book, read.answers)
        asked = _asked(course, book, read, turns)
        view = _assess(book, read, model, evidence, turns, asked)
        alike, marks = (
            alike_answers(read.question, evidence, course.cache_dir),
            book.marks[read.rows],
        )
        store_assessment(course, book.rubric, read.answers, marks, view, alike, asked)
    return read_gradebook(course, question_id)


def _assess(
    book: Gradebook,
    read: models.ModelInput,
    model: pt.Detector,
    evidence: pt.Evidence | None,
    turns: np.ndarray,
    asked: np.ndarray,
) -> Assessment:
    """The model's view of the options that no test decides. The others are left deferred."""
    rubric, rows = book.rubric, read.rows
    own = np.flatnonzero([not option.test for option in rubric.options])
    options = tuple(rubric.options[i] for i in own)
    doubted = book.conflicts | (book.decision == DEFERRED)
    marks = np.where(doubted, UNCHECKED, book.marks)
    question = read.question._replace(options=tuple(read.question.options[i] for i in own))
    view = assess(
        models.model_predictor(model, question, evidence),
        np.array([submission.student_id for submission in question.submissions]),
        marks[np.ix_(rows, own)],
        copies=read.copies,
        exclusive=rubric._replace(options=options).exclusive,
        max_wrong=rubric.max_wrong,
        turns=turns,
        asked=asked,
        points=np.array([option.points for option in options]),
    )

    def widened(part: np.ndarray, elsewhere: float) -> np.ndarray:
        whole = np.full((len(rows), len(rubric.options)), elsewhere, part.dtype)
        whole[:, own] = part
        return whole

    return view._replace(
        probability=widened(view.probability, np.nan),
        decision=widened(view.decision, DEFERRED),
        reason=widened(view.reason, Reason.NO_VERDICT),
    )


def _turns(course: Course, book: Gradebook, answers: np.ndarray) -> np.ndarray:
    """[n] when a person opened each of `answers` [n], as `assess` takes it."""
    question_id = book.rubric.question_id
    log = label_log(course, question_id)
    turns = {each.answer: each.action for each in log if not each.imported}
    disputed = set(book.answers[np.isin(book.keys, disputing(course, question_id))].tolist())
    turns |= dict.fromkeys(disputed & turns.keys(), UNASKED)
    return np.array([turns.get(text, IN_BULK) for text in answers.tolist()])


def _asked(
    course: Course, book: Gradebook, read: models.ModelInput, turns: np.ndarray
) -> np.ndarray:
    """[n] whether each answer was graded because the model's order began with it.

    She may pass over a few, and other graders may hold some. Past that, the choice is her own.
    """
    order, earlier = stored_queue(course, book.rubric.question_id)
    graded = book.by_person[read.rows]
    skipped = np.cumsum(np.isin(order, read.answers[~graded]))
    head = order[skipped < np.clip(len(graded) // 8, _FEWEST_SKIPS, _MOST_SKIPS)]
    asked = graded & np.isin(read.answers, head)
    with_them = np.isin(turns, turns[asked & (turns > IN_BULK)])  # The rest of a group.
    marked = (book.marks[read.rows] != UNCHECKED).any(1)
    return asked | with_them | (marked & np.isin(read.answers, earlier))
