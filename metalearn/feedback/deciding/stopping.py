"""The fewest answers to open that keep the promise of `max_wrong`, and how many that will be.

An answer that c students gave, with the risk r, puts c r of them at stake. In a class of n, with
α for `max_wrong`, the model may keep a set of answers if

    each r ≤ 1/5                            it decides nothing that it doubts,
    Σ c r ≤ max(α, 1/10) Σ c                what a person has graded excuses no more than that,
    Σ c r ≤ α n                             the promise holds on average,
    Σ c r + 1.2 √(Σ c² r (1 - r)) ≤ 1.4 α n and is seldom missed by much, in a small class too.
"""

from typing import NamedTuple

import numpy as np

from metalearn.feedback.records.gradebooks import Forecast

FEWEST_MARKS = 10
"""The model decides an option only once it has so many marks."""

_MOST_RISK, _MEAN_RISK = 0.2, 0.1
_OVERSHOOT, _DEVIATIONS = 1.4, 1.2
_CHECK_EVERY, _FEWEST_CHECKS, _MOST_CHECKS = 14, 5, 60
_MORE, _MOST_MORE, _NEAR_END = 20, 30, 2
_HEAD_START, _HEAD_SHARE = 10, 0.3
_LUCK, _EARLY_LUCK = (0.5, 0.95, 1.6), (0.45, 1.0, 2.2)  # Set so that eight in ten replays fit.
_TYPICAL_RISKS = 0.01, 0.4


class Pile(NamedTuple):
    """The n answers as stopping sees them.

    Attributes:
        risk: [n] the chance of a wrong option if it is not opened.
        copies: [n] how many students gave it.
        free: [n] bool: it lacks a mark.
        required: [n] bool: it is opened whatever its risk.
    """

    risk: np.ndarray
    copies: np.ndarray
    free: np.ndarray
    required: np.ndarray

    def to_open(self, max_wrong: float) -> np.ndarray:
        """[n] bool. The model keeps the least at stake, as many as it may."""
        rows, opened = self._riskiest_first(), self.required.copy()
        opened[rows[: self._fewest(rows, max_wrong, 1.0)]] = True
        return opened

    def forecast(self, max_wrong: float, marked: int) -> Forecast:
        """How many she will open, which is mostly fewer than `to_open`, since the model learns.

        With k more than today's m `marked`, each risk is taken to fall by (m + h) / (m + h + k),
        where h = 10 + 0.3 n. The ends of the range are for risks that prove lower or higher by a
        factor. Until there are ten marks, they are taken to be a typical question's.
        """
        if not self.to_open(max_wrong).any():
            return Forecast(0, 0, 0)
        pile, lucks, n = self, _LUCK, len(self.risk)
        if marked < FEWEST_MARKS:
            pile, lucks = self._replace(risk=np.linspace(*_TYPICAL_RISKS, n)), _EARLY_LUCK
        rows, required = pile._riskiest_first(), self.required.sum()
        start = marked + _HEAD_START + _HEAD_SHARE * n
        scale = start / (start + required + np.arange(len(rows) + 1))
        counts = (required + pile._fewest(rows, max_wrong, luck * scale) for luck in lucks)
        return Forecast(*counts).within(1, n)

    def _riskiest_first(self) -> np.ndarray:
        """The k answers that the model might keep."""
        rows = np.flatnonzero(self.free & ~self.required)
        risk = self.risk[rows]
        return rows[np.lexsort((-risk * self.copies[rows], -np.maximum(risk, _MOST_RISK)))]

    def _fewest(self, rows: np.ndarray, max_wrong: float, scale: np.ndarray | float) -> int:
        """How many of `rows` [k] to open, if 0 to k of them multiply the risks by `scale`."""
        risk, copies = self.risk[rows], self.copies[rows]

        def rest(values: np.ndarray, total: np.ufunc = np.add) -> np.ndarray:
            return np.r_[total.accumulate(values[::-1])[::-1], 0]

        wrong, allowed = scale * rest(copies * risk), max_wrong * self.copies.sum()
        deviation = np.sqrt(scale * rest(copies**2 * risk * (1 - risk)))
        enough = (
            (scale * rest(risk, np.maximum) <= _MOST_RISK)
            & (wrong <= max(max_wrong, _MEAN_RISK) * rest(copies))
            & (wrong <= allowed)
            & (wrong + _DEVIATIONS * deviation <= _OVERSHOOT * allowed)
        )
        return int(enough.argmax())


def random_sample(surprised: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[n] bool: the answers that are opened before stopping, whatever the model says of them.

    The risky ones among them are opened as such, and the rest are a random sample of what the model
    decides. It is up to twice as large if she has `chosen` [n] answers herself, since those check
    nothing. An error that `surprised` [n] the model adds up to 20, and all of them up to 30: a few
    checks can hint at errors that no answer shows, and it takes that many to tell. A late answer
    hardly changes which they are.
    """
    n = len(surprised)
    place = np.argsort(np.argsort(np.random.default_rng(1).random(n)))
    size = _sample_size(n) * n / max(n - chosen.sum(), n / 2)
    return place < size + min(_MORE * surprised @ (~chosen | (place < size)), _MOST_MORE)


def time_to_check(risky: int, n: int) -> bool:
    """Whether so few of n answers are still `risky` that the random checks come first.

    They tell how safe the rest is, so if they came last, she would open risky ones in vain.
    """
    return risky <= _NEAR_END * _sample_size(n)


def _sample_size(n: int) -> int:
    return min(max(n // _CHECK_EVERY, _FEWEST_CHECKS), _MOST_CHECKS)
