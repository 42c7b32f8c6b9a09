"""The default classifier of frozen features. It has a closed form, so nothing is trained."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from metalearn.classify.assessment import held_out

# These were chosen on other tasks than those of docs/researchers/classify.md.
_NOISE = 0.2
_INTERCEPT = 100.0
_PILE_SHARPNESS = 10.0
_LIFT = 2.0
"""A coordinate that all points share. With few features, it keeps their distance from the mean."""
_USUAL_SHARPNESS, _SHARPNESS_SPREAD = 4.0, 0.5
_MAX_PILE = 2_000
_CHUNK = 1_024


class Scaling(NamedTuple):
    """The `mean` and the standard `deviation` of each feature, both [features]."""

    mean: np.ndarray
    deviation: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) / self.deviation


def fit_scaling(x: np.ndarray) -> Scaling:
    """What standardises `x` [n, features]. A feature that is constant in float64 is ignored."""
    mean, deviation = x.mean(0, np.float64), x.std(0, np.float64)
    varies = x.max(0).astype(np.float64) - x.min(0) > 4 * np.spacing(abs(mean))
    return Scaling(mean, np.where(varies, deviation, np.inf))


def pile_sample(unlabelled: np.ndarray, seed: int) -> np.ndarray:
    """As many rows of `unlabelled` [n, features] as are worth learning from."""
    return unlabelled[np.sort(np.random.default_rng(seed).permutation(len(unlabelled))[:_MAX_PILE])]


class _Scorer(NamedTuple):
    """Scores [m, classes] for points on the unit sphere [m, width].

    With the kernel k(u, v) = exp(⟨u, v⟩), the examples X and their one-hot classes Y,

        score(u) = k(u, X) (k(X, X) + σ² I)⁻¹ Y + ⟨u, m⟩ − offset.

    The first term is a Gaussian process's mean. In the second, m is each class's centre among the
    examples and the unlabelled points, which the first term shares out between the classes.
    """

    examples: np.ndarray
    coefficients: np.ndarray
    centres: np.ndarray
    offsets: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        process = _kernel(points, self.examples) @ self.coefficients
        return process + points @ self.centres.T - self.offsets


class Head:
    """Classifies features, from examples `x` [n, features] of classes `y` [n] and a `pile`.

    Attributes:
        held_out: As `assessment.held_out` gives it.
        draws: [0], for its one classifier.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, pile: np.ndarray) -> None:
        self._scaling = fit_scaling(np.concatenate([x, pile]))
        x, pile, targets = self._points(x), self._points(pile), np.eye(y.max() + 1)[y]
        gram, cross = _kernel(x, x), _kernel(pile, x)
        self._scorer, self.draws = _fit(x, targets, pile, gram, cross), np.zeros(1, int)

        def without(out: np.ndarray) -> np.ndarray:
            kernels = gram[~out].compress(~out, 1), cross.compress(~out, 1)
            return _fit(x[~out], targets[~out], pile, *kernels)(x[out])[:, None]

        rows, scores = self.held_out = held_out(y, without)
        self._sharpness = _sharpness(scores[:, 0], y[rows])

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """[1, m, classes] for `x` [m, features]."""
        parts = [self._scorer(self._points(x[i : i + _CHUNK])) for i in range(0, len(x), _CHUNK)]
        return special.softmax(self._sharpness * np.concatenate(parts), 1)[None]

    def _points(self, x: np.ndarray) -> np.ndarray:
        lifted = np.column_stack([self._scaling(x), np.full(len(x), _LIFT)])
        return lifted / np.linalg.norm(lifted, axis=1, keepdims=True)


def _kernel(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.exp(u @ v.T) + _INTERCEPT


def _fit(
    x: np.ndarray, targets: np.ndarray, pile: np.ndarray, gram: np.ndarray, cross: np.ndarray
) -> _Scorer:
    """`gram` [n, n] and `cross` [m, n] are the kernels of `x` and of `pile` with `x`."""
    sizes = targets.sum(0)
    noise = _NOISE * (targets @ sizes) / sizes.mean()  # So every class weighs the same.
    system = gram.copy().T  # In Fortran's order, which LAPACK factors in place.
    np.fill_diagonal(system, gram.diagonal() + noise)
    coefficients = linalg.cho_solve(linalg.cho_factor(system, overwrite_a=True), targets)
    offsets = _typical_kernel(gram, targets) @ coefficients
    shares = special.softmax(_PILE_SHARPNESS * (cross @ coefficients - offsets), 1)
    weights = np.concatenate([targets, shares])
    weights /= weights.sum(0)
    centres = weights.T @ np.concatenate([x, pile])
    # Half a centre's squared length, less the part that its points' own noise adds.
    lengths = np.square(centres).sum(1) - np.square(weights).sum(0)
    return _Scorer(x, coefficients, centres, offsets + lengths / 2)


def _typical_kernel(gram: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[n]: each example's expected kernel with a new point, if the classes are equally likely.

    A new point is far less like the examples than each is like itself. Unless the offsets allow
    for that, its scores fall back towards the classes' sizes, and a small class is never chosen.
    """
    sums, counts = gram @ targets - gram.diagonal()[:, None] * targets, targets.sum(0) - targets
    means = sums / np.maximum(counts, 1)
    known = (targets == 1) & (counts > 0)
    means[counts == 0] = means[known].mean() if known.any() else gram.mean()  # A class of one.
    return means.mean(1)


def _sharpness(scores: np.ndarray, y: np.ndarray) -> float:
    """The factor from held-out `scores` [m, classes] to logits: its mode under a log-normal prior.

    Without the prior, ten examples that are all right would make every prediction certain.
    """
    offsets = np.linspace(-4, 4, 81)
    factors = _USUAL_SHARPNESS * np.exp(_SHARPNESS_SPREAD * offsets)
    fits = [special.log_softmax(f * scores, 1)[np.arange(len(y)), y].sum() for f in factors]
    return float(factors[np.argmax(fits - offsets**2 / 2)])
