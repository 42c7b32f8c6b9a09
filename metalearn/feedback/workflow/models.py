"""Loading a course's model, and presenting a question to it."""

import collections
import contextlib
import functools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from metalearn import data, prototransformer as pt
from metalearn.feedback.deciding.predictors import Margins, Predictor, Similarity, radial_similarity
from metalearn.feedback.records.gradebooks import NO, UNCHECKED, YES, Gradebook
from metalearn.feedback.store import results, rubrics, submissions
from metalearn.feedback.workflow import Course, PathLike
from metalearn.prototransformer.detectors import DETECTOR_FILE

ModelSource = pt.Detector | PathLike | None

_MOST_TESTS = 200
_SUREST = 4.0  # The bound on the log-odds that a model gives, which is 98%.


class ModelInput(NamedTuple):
    """The n distinct texts of a question that the model can read."""

    question: data.Question  # With those texts as its submissions, and no labels.
    answers: np.ndarray  # [n] their numbers in the course, in rising order.
    rows: np.ndarray  # [n] for each, its most fully labelled row of the gradebook.
    copies: np.ndarray  # [n] how many submissions have each.


def load_model(
    course: Course, model: ModelSource = None, *, keep: bool = True, progress: bool = False
) -> pt.Detector:
    """The course's model, or another. A script that predicts many times loads it once.

    Args:
        course: Holds the embedding cache.
        model: A meta-trained model's file or work directory, or a RoBERTa's hub name or folder.
            One that is loaded is returned as it is.
        keep: Whether `model` becomes the course's.
        progress: Whether embedding shows a progress bar.
    """
    if isinstance(model, pt.Detector):
        return model
    name = os.fspath(model or course.setting("model") or pt.KernelSettings.encoder)
    loaded = open_model(name, cache_dir=course.cache_dir, progress=progress)
    path = Path(name).expanduser()
    name = str(path.resolve()) if path.exists() else name
    if model and keep and name != course.setting("model"):
        with course.writing():
            course.set_setting("model", name)
            for question_id in rubrics.question_ids(course):
                rubrics.touch(course, question_id)
    return loaded


def open_model(
    name: str, *, cache_dir: PathLike | None = None, progress: bool = False
) -> pt.Detector:
    """The meta-trained model at the path `name`, or else the kernel model on that encoder."""
    path = Path(name).expanduser()
    if path.is_file() or (path / DETECTOR_FILE).is_file() or path.suffix == ".msgpack":
        return pt.load_detector(path, cache_dir=cache_dir, progress=progress)
    # The default encoder adds nothing to a program's patterns. One that she names may.
    settings = pt.KernelSettings(encoder=name, embed_programs=name != pt.KernelSettings.encoder)
    return pt.new_detector(settings, cache_dir=cache_dir, progress=progress)


def model_input(course: Course, book: Gradebook) -> ModelInput:
    rubric, texts = book.rubric, submissions.readable_texts(course, book.rubric.question_id)
    rows = np.argsort((book.marks == UNCHECKED).sum(1), kind="stable")
    rows = rows[np.isin(book.answers[rows], list(texts))]
    answers, firsts, copies = np.unique(book.answers[rows], return_index=True, return_counts=True)
    work = tuple(
        data.Submission(book.submission_ids[row], book.student_ids[row], texts[answer])
        for answer, row in zip(answers.tolist(), rows[firsts], strict=True)
    )
    options = tuple(data.Option(o.option_id, o.name, o.item) for o in rubric.options)
    question = data.Question(
        rubric.question_id, "", rubric.prompt, rubric.language or "text", options, work
    )
    return ModelInput(question, answers, rows[firsts], copies)


def read_evidence(course: Course, book: Gradebook, rows: np.ndarray) -> pt.Evidence | None:
    """The autograder's results for these `rows` [n], and the references, if there is either."""
    found = results.read_results(course, book.rubric.question_id)
    references = book.rubric.references
    if not (found or references):
        return None
    tests = [found.get(key, ()) for key in book.keys[rows].tolist()]
    counts = collections.Counter(test.name for own in tests for test in own)
    columns = {name: i for i, (name, _) in enumerate(counts.most_common(_MOST_TESTS))}
    failed, scores = np.full((2, len(rows), len(columns)), np.nan)
    outputs = [[""] * len(columns) for _ in rows]
    for row, own in enumerate(tests):
        for name, passed, score, output in own:
            if (i := columns.get(name)) is not None:
                failed[row, i] = np.nan if passed is None else not passed
                scores[row, i], outputs[row][i] = np.nan if score is None else score, output
    return pt.Evidence(failed, scores, outputs, references)


def model_predictor(
    model: pt.Detector, question: data.Question, evidence: pt.Evidence | None = None
) -> Predictor:
    """`model` as `assess` takes it. It reads the answers when first used, and no label.

    Only the kernel model uses `evidence`.
    """
    built = functools.cache(lambda: _predictor(model, question, evidence))
    joint = isinstance(getattr(model, "model", None), pt.KernelModel)
    return Predictor(lambda *args: built().fit(*args), lambda a, b: built().similarity(a, b), joint)


def one_blas_thread() -> contextlib.AbstractContextManager:
    """A refit's matrices are small, and on a busy machine more threads make it ten times slower."""
    return threadpool_limits(1, "blas")


def _predictor(
    model: pt.Detector, question: data.Question, evidence: pt.Evidence | None
) -> Predictor:
    """A model that cannot fit all options at once is asked to `score` each."""
    if joint := model.model.joint_model(model.params, model.prepared(question), evidence):
        return Predictor(joint.fit, joint.similarity)

    def fit(support: np.ndarray, marks: np.ndarray) -> tuple[Margins, Similarity]:
        return functools.partial(_scored, model, question, support, marks), similarity

    similarity = radial_similarity(model.points(question))
    return Predictor(fit, similarity)


def _scored(
    model: pt.Detector,
    question: data.Question,
    support: np.ndarray,
    marks: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """A model's log-odds are for balanced classes, so they are bounded and moved to the marks'."""
    yes, no = (marks == YES), (marks == NO)
    margins = np.tile(np.log((yes.sum(0) + 0.5) / (no.sum(0) + 0.5)), (len(rows), 1))
    columns = np.flatnonzero(yes.any(0) & no.any(0))
    tasks = [
        data.RubricTask(question.options[c], support[yes[:, c]], support[no[:, c]], rows)
        for c in columns
    ]
    for column, scores in zip(columns, model.score(question, tasks) if tasks else (), strict=True):
        margins[:, column] += _SUREST * np.tanh(special.logit(scores) / _SUREST)
    return margins
