"""How numbers are written on a page, and how names that hold numbers are sorted."""

import math
import re

_DIGITS = 30  # Numbers in names are padded to this length, which is more than any id has.


def figure(value: float) -> str:
    """A number without the noise of its binary form, in either precision.

    >>> import numpy as np
    >>> figure(np.float32(0.1)), figure(0.1 + 0.2), figure(8.0), figure(-0.0)
    ('0.1', '0.3', '8', '0')
    """
    # `str` gives the shortest digits that stand for the value in its own precision.
    return f"{float(str(value)) + 0.0:.10g}"


def signed(points: float) -> str:
    """
    >>> signed(2), signed(-0.5)
    ('+2', '−0.5')
    """
    return f"−{figure(-points)}" if points < 0 else f"+{figure(points)}"


def percent(share: float) -> str:
    """A measured share in whole points, but never as none or all unless it is.

    >>> [percent(share) for share in (0, 0.00001, 0.004, 2 / 3, 0.995, 0.99999, 1, math.nan)]
    ['0%', '<0.1%', '0.4%', '67%', '99.5%', '>99.9%', '100%', '–']
    """
    if math.isnan(share):
        return "–"
    points = round(100 * float(share), 6)
    if 0 < points < 0.1:
        return "<0.1%"
    if 99.9 < points < 100:
        return ">99.9%"
    decimals = 0 if 1 <= points <= 99 else 1
    return f"{figure(round(points, decimals))}%"


def exact_percent(share: float) -> str:
    """A share that a person chose, such as a target, with every digit that they gave.

    >>> exact_percent(0.9), exact_percent(0.025), exact_percent(1 - 0.9995)
    ('90%', '2.5%', '0.05%')
    """
    return f"{figure(round(100 * float(share), 6))}%"


def natural(name: str) -> tuple[str, str]:
    """A key that sorts the numbers in names by value, and ignores case.

    >>> sorted(["10", "2", "lab 10", "Lab 9", "1"], key=natural)
    ['1', '2', '10', 'Lab 9', 'lab 10']
    """
    return re.sub(r"\d+", lambda number: number[0].zfill(_DIGITS), name.casefold()), name
