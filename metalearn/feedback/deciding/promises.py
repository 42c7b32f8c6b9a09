"""The most decisions that keep the two promises of `target_precision`."""

import numpy as np

from metalearn.feedback.deciding.calibration import Calibration
from metalearn.feedback.records.gradebooks import DEFERRED, NO, YES

SAFETY_DEVIATIONS = 0.5
"""How many standard deviations are added to the expected number of errors."""


def decide(
    calibration: Calibration, counts: np.ndarray, eligible: np.ndarray, target: float
) -> np.ndarray:
    """Int8 [n, options]: `YES` for the likeliest, `NO` for the least likely, else `DEFERRED`.

    At least `target` of the `YES` are to be right, and at most `1 - target` of the true are to be
    `NO`, over all options together. A `NO` needs p < 0.5, and a `YES` p > max(target, 0.5), so
    sure ones do not pay for doubtful ones. If each is wrong with chance q and counts w students,

        errors ≤ Σ w q + SAFETY_DEVIATIONS √(together Σ w² q (1 - q) + (Σ w error)²).

    `counts` [n, options] has w, which is 0 at a mark. Only the `eligible` [n, options] are decided.
    """
    p, error, weight = calibration.probability.ravel(), calibration.error.ravel(), counts.ravel()
    cells = np.flatnonzero(eligible.ravel() & (weight > 0))
    cells = cells[np.argsort(p[cells], kind="stable")]
    decision = np.full(p.shape, DEFERRED, np.int8)

    def bound(cells: np.ndarray, wrong: np.ndarray, doubt: np.ndarray | float = 0) -> np.ndarray:
        """A bound [k] on the errors in each run of `cells` [k] from the first."""
        variance = calibration.together * np.cumsum(weight[cells] ** 2 * wrong * (1 - wrong))
        return np.cumsum(weight[cells] * wrong) + SAFETY_DEVIATIONS * np.sqrt(variance + doubt**2)

    likely, unlikely = cells[p[cells] > max(target, 0.5)][::-1], cells[p[cells] < 0.5]
    doubt = np.cumsum(weight[likely] * error[likely])
    kept = bound(likely, 1 - p[likely], doubt) <= (1 - target) * np.cumsum(weight[likely])
    decision[_longest(likely, kept, p)] = YES
    # The regression's error is left out here: it moves the misses and the total of true ones alike.
    kept = bound(unlikely, p[unlikely]) <= (1 - target) * (weight @ p)
    decision[_longest(unlikely, kept, p)] = NO
    return decision.reshape(counts.shape)


def _longest(cells: np.ndarray, kept: np.ndarray, p: np.ndarray) -> np.ndarray:
    """The longest run of `cells` that ends where a promise is `kept`, and not among equal `p`."""
    ends = np.flatnonzero(kept & (np.diff(p[cells], append=-1) != 0))
    return cells[: ends.max(initial=-1) + 1]
