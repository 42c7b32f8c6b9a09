"""The fewest answers to open that keep the promise of `max_wrong`, and how many that will be."""

from typing import NamedTuple

import numpy as np

from metalearn.feedback.deciding.reasons import FEWEST_MARKS

_CHECK_EVERY, _FEWEST_CHECKS, _MOST_CHECKS = 14, 5, 60
_MORE, _NEAR_END = 5, 2
_HEAD_START, _HEAD_SHARE, _TYPICAL_RISK = 10, 0.3, 0.2


class Pile(NamedTuple):
    """The n answers as stopping sees them.

    Attributes:
        stake: [n] the students expected to be wrong if it is not opened: its risk times its copies.
        free: [n] bool: it lacks a decision that stands, so it may be deferred.
        required: [n] bool: it is opened whatever its risk.
        students: How many submissions there are.
        marked: How many answers the model has learned from.
    """

    stake: np.ndarray
    free: np.ndarray
    required: np.ndarray
    students: float
    marked: int

    def to_open(self, max_wrong: float) -> np.ndarray:
        """[n] bool. The model keeps the least at stake, while Σ stake ≤ max_wrong × students."""
        rows, left = self._left()
        opened = self.required.copy()
        opened[rows] = left[:-1] > max_wrong * self.students
        return opened

    def forecast(self, max_wrong: float) -> int:
        """How many she will open, which is fewer than `to_open` since the model learns from each.

        With k more than today's m, each risk is taken to fall by (m + h) / (m + h + k), where
        h = 10 + 0.3 n. Until there are ten marks, the risks are taken to be a typical question's.
        """
        left, start = self._left()[1], self.marked + _HEAD_START + _HEAD_SHARE * len(self.stake)
        if self.marked < FEWEST_MARKS:
            left *= _TYPICAL_RISK * self.students / max(left[0], 1e-9)
        opened = self.required.sum() + np.arange(len(left))
        enough = left * start / (start + opened) <= max_wrong * self.students
        return int(opened[enough].min(initial=opened[-1]))

    def _left(self) -> tuple[np.ndarray, np.ndarray]:
        """The k others that are free, by falling stake, and the stake left after 0 to k of them."""
        rows = np.flatnonzero(self.free & ~self.required)
        rows = rows[np.argsort(-self.stake[rows], kind="stable")]
        after = np.r_[np.cumsum(self.stake[rows][::-1])[::-1], 0]
        return rows, after + self.stake[~self.free].sum()


def random_sample(surprised: np.ndarray) -> np.ndarray:
    """[n] bool: the answers that are opened before stopping, whatever the model says of them.

    The risky ones among them are opened as such, and the rest are a random sample of what the model
    decides. It grows by five for each of its answers that `surprised` [n]
    the model. A late answer hardly changes which they are.
    """
    n, sample = len(surprised), np.zeros(len(surprised), bool)
    drawn = np.argsort(np.random.default_rng(1).random(n))
    wanted = _sample_size(n) + _MORE * np.cumsum(surprised[drawn])
    sample[drawn] = np.logical_and.accumulate(np.arange(n) < np.r_[1, wanted[:-1]])
    return sample


def time_to_check(risky: int, n: int) -> bool:
    """Whether so few of n answers are still `risky` that the random checks come first.

    They tell how safe the rest is, so if they came last, she would open risky ones in vain.
    """
    return risky <= _NEAR_END * _sample_size(n)


def _sample_size(n: int) -> int:
    return min(max(n // _CHECK_EVERY, _FEWEST_CHECKS), _MOST_CHECKS)
