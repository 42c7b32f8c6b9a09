"""An import's choices as they are typed, after a flag or into a field."""

import csv
import math

from metalearn._io.cells import number
from metalearn.errors import InputError


def names(text: str) -> list[str]:
    """Names with commas between them. One that has a comma stands in quotation marks.

    >>> names('slow, "off by one, or two"')
    ['slow', 'off by one, or two']
    """
    rows = csv.reader(text.replace("\0", "").splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def pairs(
    text: str, form: str = "--columns takes pairs such as 'old name=new name'"
) -> dict[str, str]:
    """`names` of the form COLUMN=OPTION."""
    parts = [name.rpartition("=") for name in names(text)]
    if odd := ["".join(each) for each in parts if not all(each)]:
        raise InputError(f"{form}, not {odd[0][:60]!r}")
    return {column.strip(): option.strip() for column, _, option in parts}


def amounts(text: str) -> dict[str, float]:
    """`names` of the form LEVEL=POINTS."""
    form, points = "--points takes pairs such as 'A=4,B=2.5'", {}
    for level, typed in pairs(text, form).items():
        if (value := number(typed)) is None or not math.isfinite(value):
            raise InputError(f"{form}, and {typed[:60]!r} is not a number")
        points[level] = value
    return points
