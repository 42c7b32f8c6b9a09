"""The model's view of a question, given the marks so far."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from metalearn.data.rubrics import Question
from metalearn.feedback.records import NO, OPEN, YES, Assessment, Reason
from metalearn.prototransformer import Grader

TARGETS = (0.8, 0.9, 0.95, 0.99)


def assess(
    grader: Grader,
    question: Question,
    marks: np.ndarray,
    *,
    copies: np.ndarray | None = None,
    exclusive: Sequence[Sequence[int]] = (),
    target_precision: float = 0.9,
) -> Assessment:
    """Probabilities and decisions for `marks` [n, options], and what to label next."""
    n, unmarked = len(marks), marks == OPEN
    probability = np.full(marks.shape, 0.5)
    reason = np.full(marks.shape, Reason.FEW_LABELS, np.int8)
    points = grader.points(question) if marks.size else np.zeros((n, 1))
    for column, mark in enumerate(marks.T):
        rows = np.flatnonzero(mark != OPEN)[:1024]
        probability[:, column] = ((mark == YES).sum() + 0.5) / ((mark != OPEN).sum() + 1)
        if len(set(mark[rows])) == 2:
            kernel = points @ points[rows].T / 10 + 4
            weights = np.linalg.solve(kernel[rows] + 0.3 * np.eye(len(rows)), 2.0 * mark[rows] - 1)
            probability[:, column] = special.expit(3 * kernel @ weights)
            reason[:, column] = Reason.UNCERTAIN
    probability = np.where(unmarked, probability, marks)

    def decide(target: float) -> np.ndarray:
        sure = (reason == Reason.UNCERTAIN) & (abs(probability - 0.5) >= target - 0.5)
        return np.where(sure | ~unmarked, np.where(probability > 0.5, YES, NO), OPEN)

    decision = decide(target_precision).astype(np.int8)
    reason[decision != OPEN] = Reason.NONE
    order = np.argsort(-(probability * (1 - probability)).sum(1), kind="stable")
    targets = sorted({*TARGETS, target_precision})
    workload = {target: int((decide(target) == OPEN).any(1).sum()) for target in targets}
    return Assessment(
        probability.astype(np.float32), decision, reason, order[unmarked.any(1)[order]], workload
    )
