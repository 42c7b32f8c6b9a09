"""Any grader as what the other steps need: margins from some marks, and which answers are alike."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from metalearn.data.rubrics import Question, RubricTask
from metalearn.feedback.deciding.process import Kernel, fit_process
from metalearn.feedback.records import NO, YES
from metalearn.prototransformer import Grader, KernelModel, preprocess

Similarity = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From answers [a] and [b] to a kernel [a, b] with ones on its diagonal."""
Margins = Callable[[np.ndarray], np.ndarray]
"""From answers [q] to rough log-odds [q, options]."""

_SUREST = 4.0
_preprocess = functools.lru_cache(maxsize=1)(preprocess)


class Scorer(NamedTuple):
    """A model of one question's answers, which are known by their positions.

    Attributes:
        fit: From answers [m] and their marks [m, options] to the margins of any answer, and the
            similarity that the marks suggest. Any mark may be `OPEN`.
        similarity: Before any mark.
    """

    fit: Callable[[np.ndarray, np.ndarray], tuple[Margins, Similarity]]
    similarity: Similarity


def grader_scorer(grader: Grader, question: Question) -> Scorer:
    """The kernel model is solved in NumPy, for all options at once. Another is asked to `score`."""
    if isinstance(grader.model, KernelModel):
        if grader.preprocessing != "none":
            question = _preprocess(question, grader.preprocessing)
        features, prior = grader.model.shared_prior(grader.params, question)
        kernel = Kernel(features, prior)
        return Scorer(functools.partial(fit_process, kernel), kernel.similarity)

    similarity = radial_similarity(grader.points(question))

    def fit(support: np.ndarray, marks: np.ndarray) -> tuple[Margins, Similarity]:
        return functools.partial(_scored, grader, question, support, marks), similarity

    return Scorer(fit, similarity)


def radial_similarity(points: np.ndarray) -> Similarity:
    """A Gaussian kernel on `points` [n, features], as wide as they are spread."""
    points = points - points.mean(0)
    points /= np.sqrt(np.square(points).sum(1).mean()) or 1
    norms = np.square(points).sum(1)
    return lambda a, b: np.exp(points[a] @ points[b].T - (norms[a, None] + norms[b]) / 2)


def _scored(
    grader: Grader, question: Question, support: np.ndarray, marks: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """A grader's log-odds are for balanced classes, so they are bounded and moved to the marks'."""
    yes, no = (marks == YES), (marks == NO)
    margins = np.tile(np.log((yes.sum(0) + 0.5) / (no.sum(0) + 0.5)), (len(rows), 1))
    columns = np.flatnonzero(yes.any(0) & no.any(0))
    tasks = [
        RubricTask(question.options[c], support[yes[:, c]], support[no[:, c]], rows)
        for c in columns
    ]
    for column, scores in zip(columns, grader.score(question, tasks) if tasks else (), strict=True):
        margins[:, column] += _SUREST * np.tanh(special.logit(scores) / _SUREST)
    return margins
