"""Means with confidence intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metalearn.errors import InputError


class _Interval(NamedTuple):
    mean: float
    interval: float


class Estimate(_Interval):
    """A pair: a `mean` and the half-width, `interval`, of its 95% confidence interval.

    Attributes:
        values: Each task's value [n], if it comes from `estimate`, as those of `evaluate` do.
        groups: The groups [n] that `estimate` was given, or None.
    """

    values: np.ndarray | None = None
    groups: np.ndarray | None = None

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
    interval = np.nan
    if count > 1:
        error = np.sqrt(count / (count - 1) * np.square(sums).sum()) / len(values)
        interval = float(special.stdtrit(count - 1, 0.975) * error)
    result = Estimate(float(values.mean()), interval)
    result.values, result.groups = values, None if groups is None else np.asarray(groups)
    return result


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first` less `second`, task by task. Both must be scores of the same tasks, in one order.

    What makes a task hard for both cancels, so the interval is often far narrower than theirs.

    >>> print(difference(estimate([0.2, 0.6, 1.0]), estimate([0.1, 0.5, 0.8])))
    0.133 ± 0.143
    """
    values = _by_task([first, second])
    return estimate(values[0] - values[1], first.groups)


def over_seeds(runs: Sequence[Estimate]) -> Estimate:
    """The mean of several `runs` on the same tasks, with an interval for other seeds and tasks.

    That is the interval of the runs' means, and that of the tasks' means over the runs, added in
    quadrature. Noise that belongs to neither alone counts twice, so it errs on the wide side. For
    one run it is that run's own, which knows nothing of seeds.
    """
    values = _by_task(runs)
    tasks = estimate(values.mean(0), runs[0].groups)
    seeds = estimate(values.mean(1)).interval if len(runs) > 1 else 0
    return Estimate(tasks.mean, float(np.hypot(tasks.interval, seeds)))


def _by_task(estimates: Sequence[Estimate]) -> np.ndarray:
    """[estimates, n]: their values."""
    values = [each.values for each in estimates if each.values is not None]
    if not values or len(values) < len(estimates):
        raise InputError(
            "This needs each task's value, so give estimates as `evaluate` or `estimate` returns "
            "them. For a difference over seeds, give `over_seeds` each seed's `difference`."
        )
    if len(counts := sorted({len(each) for each in values})) > 1:
        raise InputError(f"These are not scores of the same tasks: they have {counts} values")
    if not all(np.array_equal(each.groups, estimates[0].groups) for each in estimates):  # type: ignore[arg-type]
        raise InputError("These are not scores of the same tasks: their groups differ")
    return np.stack(values)
