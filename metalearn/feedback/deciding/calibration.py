"""From held-out margins to probabilities at the real prevalence, with their uncertainty."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from metalearn.feedback.records import OPEN

# Means and standard deviations of the prior on the weights of a margin, of the option's
# prevalence, and of 1. All options share these, and each departs from the first and the last.
_SHARED = np.array([[1.0, 0.3, 0.2], [0.35, 0.2, 0.5]])
_OWN_SLOPE, _OWN_OFFSET = 0.2, 0.5


class Calibration(NamedTuple):
    """A logistic regression's view of every option of every answer.

    Attributes:
        probability: [n, options], averaged over the regression's posterior.
        error: [n, options] its standard error.
        together: How many of an answer's options err as one, at least 1.
    """

    probability: np.ndarray
    error: np.ndarray
    together: float


def calibrate(margins: np.ndarray, marks: np.ndarray) -> Calibration:
    """Regresses `marks` [n, options] on held-out `margins` [n, options].

    It models a mark given its margin, which choosing what to label does not change. The prevalence
    that it uses is that of the margins of all answers, not that of the marks.
    """
    design, mean, deviation = _design(margins)
    rows, columns = np.nonzero(marks != OPEN)
    known, truth = design[rows * marks.shape[1] + columns], marks[rows, columns]
    weights, _ = _regress(known, truth, mean, deviation, 1.0)
    residuals = truth - special.expit(known @ weights)
    by_answer = np.bincount(rows, residuals)
    together = max(float((by_answer @ by_answer + 2) / (residuals @ residuals + 1)), 1.0)
    weights, covariance = _regress(known, truth, mean, deviation, 1 / together)

    # A row of the design has five entries, so its variance needs only those of the covariance.
    values, places = design.data.reshape(-1, 5).T, design.indices.reshape(-1, 5).T
    variance = sum(
        values[i] * values[j] * covariance[places[i], places[j]] for i, j in np.ndindex(5, 5)
    )
    probability = special.expit(design @ weights / np.sqrt(1 + np.pi / 8 * variance))
    error = probability * (1 - probability) * np.sqrt(variance)
    return Calibration(probability.reshape(marks.shape), error.reshape(marks.shape), together)


def _design(margins: np.ndarray) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """The design [n * options, 3 + 2 * options], and its weights' prior means and deviations."""
    n, options = margins.shape
    prevalence = special.logit(special.expit(margins).mean(0).clip(1e-4, 1 - 1e-4))
    values = np.stack(np.broadcast_arrays(margins, prevalence, 1.0, margins, 1.0), 2)
    own = 3 + np.arange(options)
    places = np.tile(np.stack(np.broadcast_arrays(0, 1, 2, own, own + options), 1).ravel(), n)
    starts = np.arange(0, values.size + 1, 5)
    design = sparse.csr_array((values.ravel(), places, starts), (margins.size, 3 + 2 * options))
    deviation = np.r_[_SHARED[1], np.repeat([_OWN_SLOPE, _OWN_OFFSET], options)]
    return design, np.r_[_SHARED[0], np.zeros(2 * options)], deviation


def _regress(
    design: sparse.csr_array,
    truth: np.ndarray,
    mean: np.ndarray,
    deviation: np.ndarray,
    worth: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior's mode and Laplace covariance, when each mark is `worth` that much of one."""

    def cost(weights: np.ndarray) -> float:
        surprise = np.logaddexp(0, (1 - 2 * truth) * (design @ weights)).sum()
        return worth * surprise + np.square((weights - mean) / deviation).sum() / 2

    weights = mean
    for _ in range(50):
        p = special.expit(design @ weights)
        curvature = (design.T @ (design * (worth * p * (1 - p))[:, None])).toarray()
        curvature += np.diag(deviation**-2)
        slope = worth * (truth - p) @ design - (weights - mean) / deviation**2
        step = np.linalg.solve(curvature, slope)
        while cost(weights + step) > cost(weights) and abs(step).max() > 1e-4:
            step /= 2
        weights = weights + step
        if abs(step).max() < 1e-3:
            break
    return weights, np.linalg.inv(curvature)
