"""A Gaussian process for all of a question's options, whose kernel adapts to their marks.

It starts from the kernel model's prior. A question's options tend to have the same causes, so
together they say which views and which patterns matter, where one alone has too few positives.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from metalearn.feedback.records import NO, OPEN, YES
from metalearn.prototransformer.features import Features
from metalearn.prototransformer.kernel_head import Prior

_INTERCEPT = 4.0
_KEPT_PATTERNS = 512
_TEMPERING = 0.5  # Of a pattern's evidence, because marks of ±1 are far from Gaussian.
_BLOCK = 1024


class Kernel(NamedTuple):
    """The prior's kernel, and its product with a radial kernel on the patterns that matter.

    Attributes:
        patterns: [k] columns of `features.patterns`, or None before any mark.
        relevance: [k] their weights, which add up to at most 1.
    """

    features: Features
    prior: Prior
    patterns: np.ndarray | None = None
    relevance: np.ndarray | None = None

    def by_view(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[views, a, b] float32: each view's radial kernel between the answers [a] and [b]."""
        left, right = (self.features.views[rows].transpose(1, 0, 2) for rows in (a, b))
        exponent = 2 * (left @ right.transpose(0, 2, 1))
        exponent -= np.square(left).sum(2)[:, :, None]
        exponent -= np.square(right).sum(2)[:, None]
        exponent *= np.asarray(self.prior.bandwidths)[:, None, None]
        return np.exp(exponent, out=exponent)

    def between(self, a: np.ndarray, b: np.ndarray, views: np.ndarray | None = None) -> np.ndarray:
        """The covariance [a, b] without the intercept. `views` is `by_view(a, b)`, if known."""
        views = self.by_view(a, b) if views is None else views
        smooth = np.tensordot(self.prior.weights, views, 1).astype(np.float64)
        if self.relevance is None:
            return smooth
        scale = np.sqrt(self.relevance)
        left, right = (self.features.patterns[rows][:, self.patterns] * scale for rows in (a, b))
        differing = (left @ scale)[:, None] + right @ scale - 2 * left @ right.T
        agreement = np.exp(-2 * differing)
        return smooth * (1 + agreement) / 2 + agreement

    @property
    def variance(self) -> float:
        """The diagonal of `between`."""
        return float(self.prior.weights.sum()) + (self.relevance is not None)

    def similarity(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[a, b] from 0 to 1."""
        return self.between(a, b) / self.variance


class _Solution(NamedTuple):
    """A regression on marks as ±1.

    Attributes:
        precision: [m, m] the inverse of the covariance of all the answers.
        weights: [m, options], zero where a mark is open.
        scale: [options] the marks' variance as a share of the prior's.
    """

    precision: np.ndarray
    weights: np.ndarray
    scale: np.ndarray


def fit_process(
    kernel: Kernel, support: np.ndarray, marks: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray, np.ndarray], np.ndarray]]:
    """`Scorer.fit` for the answers `support` [m] with `marks` [m, options].

    A margin is the posterior mean over the predictive standard deviation, times the prior's
    sharpness.
    """
    views = kernel.by_view(support, support)

    def solve(kernel: Kernel) -> _Solution:
        return _solve(kernel.between(support, support, views), float(kernel.prior.noise), marks)

    yes, no = (marks == YES).sum(0), (marks == NO).sum(0)
    if (say := np.sqrt(yes * no / np.maximum(yes + no, 1))).any():
        for _ in range(2):
            kernel = _weigh_views(kernel, views, solve(kernel), say / say.sum())
        kernel = _weigh_patterns(kernel, support, solve(kernel), say / say.max())
    precision, weights, _ = solve(kernel)
    gaps = [
        (columns, rows, _inverse(precision[np.ix_(rows, rows)])) for columns, rows in _gaps(marks)
    ]

    def block(rows: np.ndarray) -> np.ndarray:
        covariance = kernel.between(rows, support) + _INTERCEPT
        gain = covariance @ precision
        left = kernel.variance + _INTERCEPT - (gain * covariance).sum(1, keepdims=True)
        variance = np.tile(np.maximum(left, 0) + kernel.prior.noise, marks.shape[1])
        for columns, missing, inverse in gaps:
            lost = gain[:, missing]
            variance[:, columns] += (lost @ inverse * lost).sum(1, keepdims=True)
        return float(kernel.prior.sharpness) * covariance @ weights / np.sqrt(variance)

    def margins(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([*map(block, np.split(rows, range(_BLOCK, len(rows), _BLOCK)))])

    return margins, kernel.similarity


def _solve(covariance: np.ndarray, noise: float, marks: np.ndarray) -> _Solution:
    """One inverse serves all options: an option's open marks are taken out of it afterwards."""
    precision = _inverse(covariance + _INTERCEPT + noise * np.eye(len(marks)))
    targets = np.where(marks == OPEN, 0.0, 2 * marks - 1)
    weights = precision @ targets
    for columns, rows in _gaps(marks):
        excess = np.linalg.solve(precision[np.ix_(rows, rows)], weights[rows][:, columns])
        weights[:, columns] -= precision[:, rows] @ excess
    scale = ((targets * weights).sum(0) + 3) / ((marks != OPEN).sum(0) + 3)
    return _Solution(precision, weights, scale)


def _weigh_views(kernel: Kernel, views: np.ndarray, fit: _Solution, say: np.ndarray) -> Kernel:
    """A multiplicative step up the likelihood of all options, each with its `say` [options]."""
    seen = (fit.weights * say / fit.scale) @ fit.weights.T
    seen, expected = (np.tensordot(views, m.astype(np.float32)) for m in (seen, fit.precision))
    weights = kernel.prior.weights * (seen + 0.5) / (expected + 0.5)
    weights *= kernel.prior.weights.sum() / weights.sum()
    return kernel._replace(prior=kernel.prior._replace(weights=weights))


def _weigh_patterns(kernel: Kernel, support: np.ndarray, fit: _Solution, say: np.ndarray) -> Kernel:
    """A pattern is as relevant as some option, by its `say` [options], believes that it decides."""
    real = np.flatnonzero(kernel.prior.patterns > -1e8)
    if not len(real):
        return kernel
    present = kernel.features.patterns[support][:, real].astype(np.float32)
    agreement = fit.weights.T.astype(np.float32) @ present
    whitened = fit.precision.astype(np.float32) @ present
    certainty = 1 / kernel.prior.effect + np.maximum((present * whitened).sum(0), 0)
    evidence = _TEMPERING * agreement**2 / certainty / fit.scale[:, None] - np.log(certainty)
    belief = special.softmax(np.asarray(kernel.prior.patterns)[real] + evidence / 2, axis=1)
    relevance = (belief * say[:, None]).max(0)
    kept = np.argsort(-relevance, kind="stable")[:_KEPT_PATTERNS]
    shares = (relevance[kept] / relevance.sum()).astype(np.float32)
    return kernel._replace(patterns=real[kept], relevance=shares)


def _gaps(marks: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
    """Each group of columns that lack the same marks, with the rows that they lack."""
    groups: dict[bytes, list[int]] = {}
    for column in np.flatnonzero((marks == OPEN).any(0)).tolist():
        groups.setdefault((marks[:, column] == OPEN).tobytes(), []).append(column)
    return ((columns, np.flatnonzero(marks[:, columns[0]] == OPEN)) for columns in groups.values())


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix."""
    lower, _ = linalg.lapack.dpotri(np.linalg.cholesky(matrix), lower=True)
    return lower + np.tril(lower, -1).T
