"""Means with confidence intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


class Estimate(NamedTuple):
    """A `mean` and the half-width, `interval`, of its 95% confidence interval."""

    mean: float
    interval: float

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.interval:.3f}"


def estimate(values: ArrayLike) -> Estimate:
    """The mean of independent `values` [n] with Student's interval, which is NaN if n is 1.

    >>> print(estimate([1.0, 2.0, 3.0]))
    2.000 ± 2.484
    """
    values = np.asarray(values, np.float64)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"estimate needs one value a task, shape [n], not {values.shape}")
    n = len(values)
    interval = special.stdtrit(n - 1, 0.975) * values.std(ddof=1) / n**0.5 if n > 1 else np.nan
    return Estimate(float(values.mean()), float(interval))
