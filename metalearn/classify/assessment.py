"""How good a few examples are, and which to label next. Arrays in, arrays out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metalearn.errors import InputError

_DEPENDENCE = 1.5
"""The folds share their examples, so the errors vary as those of 1.5 times fewer would."""


class Accuracy(NamedTuple):
    """Of `total` examples, each predicted without its label, `right` were right.

    Attributes:
        low: The lower end of a 95% interval: Wilson's, widened since the errors are dependent.
        high: Its upper end.
        chance: The accuracy of always naming the largest class.
        mistakes: The rows of the others.
    """

    right: int
    total: int
    low: float
    high: float
    chance: float
    mistakes: list[int]

    def __str__(self) -> str:
        return (
            f"{self.right / self.total:.0%} ({self.right} of {self.total}; 95% interval "
            f"{self.low:.0%} to {self.high:.0%}; chance {self.chance:.0%})"
        )


def finite(outputs: ArrayLike) -> np.ndarray:
    """A classifier's `outputs` as an array. A NaN is refused, since `argmax` would pick it."""
    if not np.isfinite(outputs := np.asarray(outputs)).all():
        raise InputError("The classifier's outputs are not finite on some of these inputs")
    return outputs


def held_out(
    y: np.ndarray, predict: Callable[[np.ndarray], np.ndarray], folds: int = 20
) -> tuple[np.ndarray, np.ndarray]:
    """The rows [m] that can be left out, and the outputs [m, ...] for each when it is.

    One example of every class is left out at a time, since leaving out one alone would tilt the
    classes against it. A class of more than `folds` loses several, and one of 1 is never left out.

    Args:
        y: The classes [n], from 0.
        predict: From a mask [n] of rows to leave out, to those rows' outputs.
        folds: The most calls of `predict`.
    """
    fold_of, sizes = np.full(len(y), -1), np.bincount(y)
    for label in np.flatnonzero(sizes > 1):
        fold_of[y == label] = np.arange(sizes[label]) % folds
    rows = np.flatnonzero(fold_of >= 0)
    if not len(rows):
        return rows, np.empty(0)
    outputs = np.concatenate([predict(fold_of == fold) for fold in range(fold_of.max() + 1)])
    return rows, outputs[np.argsort(np.argsort(fold_of[rows], kind="stable"))]


def accuracy(y: np.ndarray, rows: np.ndarray, predicted: np.ndarray) -> Accuracy:
    """Of `predicted` for some `rows` [m] of `y`, which is [n] or [n, labels]. All must be right."""
    mistakes = rows[(predicted != y[rows]).reshape(len(rows), -1).any(1)]
    right, total = len(rows) - len(mistakes), len(rows)
    chance = np.unique(y[rows], axis=0, return_counts=True)[1].max() / total
    return Accuracy(right, total, *_wilson(right / total, total), float(chance), mistakes.tolist())


def weighted(y: np.ndarray, mistakes: list[int], shares: np.ndarray) -> tuple[float, float, float]:
    """The accuracy and its 95% interval, where the classes have these `shares` [classes].

    Args:
        y: The examples' classes [n]. A class of one example does not count.
        mistakes: The rows that were wrong when left out.
        shares: In any unit.
    """
    sizes = np.bincount(y)[y]
    weights = np.where(sizes > 1, (shares[y] + 1e-9) / sizes, 0)
    weights /= weights.sum()
    share = float(np.delete(weights, mistakes).sum())
    return share, *_wilson(share, 1 / np.square(weights).sum())  # Kish's effective number.


def _wilson(share: float, count: float) -> tuple[float, float]:
    z2 = 1.96**2 * _DEPENDENCE / count
    spread = max(z2 * share * (1 - share) + z2**2 / 4, 0) ** 0.5
    low, high = np.clip((share + z2 / 2 + np.array([-spread, spread])) / (1 + z2), 0, 1)
    return float(low), float(high)


def label_next(probabilities: ArrayLike, count: int = 5) -> list[int]:
    """The `count` rows of `probabilities` [n, classes] whose two best classes are closest.

    Of rows that are equal, as those of copies are, only the first counts.

    >>> label_next([[0.9, 0.1], [0.45, 0.55], [0.45, 0.55], [0.3, 0.7]], 2)
    [1, 3]
    """
    distinct, rows = np.unique(finite(probabilities).round(5), axis=0, return_index=True)
    second, best = np.sort(distinct, 1)[:, -2:].T
    return rows[np.lexsort((rows, best - second))][:count].tolist()
