"""Means with confidence intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metalearn.errors import InputError


class Estimate(NamedTuple):
    """A `mean` and the half-width, `interval`, of its 95% confidence interval."""

    mean: float
    interval: float

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.interval:.3f}"


def estimate(values: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """The mean of `values` [n] with Student's interval, which is NaN for one value or group.

    Values that share an entry of `groups` [n] need not be independent. With G groups, whose sums
    of deviations from the mean are e_g, the squared standard error is G / (G − 1) Σ e_g² / n², and
    there are G − 1 degrees of freedom. By default each value is a group of its own.

    >>> print(estimate([1.0, 2.0, 3.0]))
    2.000 ± 2.484
    >>> print(estimate([1.0, 1.0, 2.0, 2.0, 3.0, 3.0], groups=[0, 0, 1, 1, 2, 2]))
    2.000 ± 2.484
    """
    values = np.asarray(values, np.float64)
    if values.ndim != 1 or values.size == 0:
        raise InputError(f"estimate needs one value a task, shape [n], not {values.shape}")
    sums = values - values.mean()
    if groups is not None:
        sums = np.bincount(np.unique(groups, return_inverse=True)[1], sums)
    count = len(sums)
    if count == 1:
        return Estimate(float(values.mean()), np.nan)
    error = np.sqrt(count / (count - 1) * np.square(sums).sum()) / len(values)
    return Estimate(float(values.mean()), float(special.stdtrit(count - 1, 0.975) * error))
