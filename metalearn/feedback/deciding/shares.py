"""Proportions with 95% intervals."""

import math
from typing import NamedTuple

from scipy import special

_Z = float(special.ndtri(0.975))


class Share(NamedTuple):
    """A `value` from 0 to 1 among `cases`, and its interval. With no case, it is NaN."""

    value: float
    low: float
    high: float
    cases: int


def share(hits: float, count: int) -> Share:
    """Wilson's interval. A case may be part of a hit, and then the interval errs on the wide side.

    SciPy's `binomtest` has this interval for whole hits only.

    >>> [round(x, 3) for x in share(9, 10)]
    [0.9, 0.596, 0.982, 10]
    """
    if not count:
        return Share(math.nan, 0.0, 1.0, 0)
    hits, count = float(hits), int(count)
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return Share(hits / count, max(centre - half, 0.0), min(centre + half, 1.0), count)


def share_of_class(hits: int, drawn: int, pool: int, total: int) -> Share:
    """The share of hits among `total`, from `drawn` at random of the `pool` that can be hits.

    Drawing k of N without replacement is as precise as drawing k (N − 1) / (N − k) with it, so
    Wilson's interval is taken at that size. It closes when the whole pool is drawn.

    >>> [round(x, 3) for x in share_of_class(3, 30, 500, 1000)]
    [0.05, 0.018, 0.127, 30]
    >>> share_of_class(3, 30, 30, 100)
    Share(value=0.03, low=0.03, high=0.03, cases=30)
    """
    if not drawn:
        return share(0, 0)
    rate, unseen = hits / drawn, max(pool - drawn, 0)
    size = drawn * (pool - 1) // unseen if unseen else drawn
    _, low, high, _ = share(rate * size, size)
    # The hits that were seen are certain, and so are the misses.
    fewest, most = max(low * pool, hits), min(high * pool, hits + unseen)
    return Share(hits * pool / (drawn * total), fewest / total, most / total, drawn)


def difference(a: Share, b: Share) -> tuple[float, float, float] | None:
    """a - b with the ends of Newcombe's interval, or None if either has no case."""
    if not (a.cases and b.cases):
        return None
    gap = a.value - b.value
    below = math.hypot(a.value - a.low, b.high - b.value)
    return gap, gap - below, gap + math.hypot(a.high - a.value, b.value - b.low)
