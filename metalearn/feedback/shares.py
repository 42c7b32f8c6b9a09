"""Proportions with 95% intervals."""

import math
from typing import NamedTuple

_Z = 1.959964


class Share(NamedTuple):
    """A `value` from 0 to 1 among `cases`, and its interval. With no case, it is NaN."""

    value: float
    low: float
    high: float
    cases: int


def share(hits: float, count: int) -> Share:
    """Wilson's interval. A case may be part of a hit, and then the interval errs on the wide side.

    >>> [round(x, 3) for x in share(9, 10)]
    [0.9, 0.596, 0.982, 10]
    """
    if not count:
        return Share(math.nan, 0.0, 1.0, 0)
    hits, count = float(hits), int(count)
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return Share(hits / count, max(centre - half, 0.0), min(centre + half, 1.0), count)
