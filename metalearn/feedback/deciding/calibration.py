"""From held-out margins to probabilities at the real prevalence.

It is a Bayesian logistic regression, with independent Gaussian priors. For a margin m of option o,

    P(yes) = σ((a + a_o) m + b logit(π_o) + c + c_o) = σ(w·x),  π_o = the mean of σ(m) over answers.

The posterior is Laplace's N(w, Σ), and with v = xᵀΣx the prediction is σ(w·x / √(1 + πv/8)): see
Bishop, Pattern Recognition and Machine Learning, section 4.5.
"""

import numpy as np
from scipy import optimize, sparse, special

from metalearn.feedback.records.gradebooks import UNCHECKED

_SHARED_MEANS, _SHARED_DEVIATIONS = (1.0, 0.0, -0.2), (0.35, 0.2, 0.5)  # Of a, b and c.
_OWN_DEVIATIONS = 0.2, 0.5  # Of a_o and c_o, whose means are 0.


def calibrate(margins: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Probabilities [n, options], from `marks` [n, options] and held-out `margins` [n, options].

    It models a mark given its margin, which choosing what to label does not change. The prevalence
    that it uses is that of the margins of all answers, not that of the marks.
    """
    design, mean, deviation = _design(margins)
    rows, columns = np.nonzero(marks != UNCHECKED)
    known, truth = design[rows * marks.shape[1] + columns], marks[rows, columns]
    weights, _ = _regress(known, truth, mean, deviation, 1.0)
    # The design effect Σ_answers (Σ_options r)² / Σ r² of the residuals r, which starts at 2 / 1.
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
    return probability.reshape(marks.shape)


def _design(margins: np.ndarray) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """The design [n * options, 3 + 2 * options], and its weights' prior means and deviations."""
    n, options = margins.shape
    prevalence = special.logit(special.expit(margins).mean(0).clip(1e-4, 1 - 1e-4))
    values = np.stack(np.broadcast_arrays(margins, prevalence, 1.0, margins, 1.0), 2)
    own = 3 + np.arange(options)
    places = np.tile(np.stack(np.broadcast_arrays(0, 1, 2, own, own + options), 1).ravel(), n)
    starts = np.arange(0, values.size + 1, 5)
    design = sparse.csr_array((values.ravel(), places, starts), (margins.size, 3 + 2 * options))
    deviation = np.r_[_SHARED_DEVIATIONS, np.repeat(_OWN_DEVIATIONS, options)]
    return design, np.r_[_SHARED_MEANS, np.zeros(2 * options)], deviation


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

    def gradient(weights: np.ndarray) -> np.ndarray:
        p = special.expit(design @ weights)
        return worth * (p - truth) @ design + (weights - mean) / deviation**2

    def hessian(weights: np.ndarray) -> np.ndarray:
        p = special.expit(design @ weights)
        curvature = design.T @ (design * (worth * p * (1 - p))[:, None])
        return curvature.toarray() + np.diag(deviation**-2)

    mode = optimize.minimize(cost, mean, method="trust-exact", jac=gradient, hess=hessian, tol=1e-6)
    return mode.x, np.linalg.inv(mode.hess)
