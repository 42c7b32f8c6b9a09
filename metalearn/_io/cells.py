"""How people spell the column names and values of a table."""

import functools
import re
import unicodedata

BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
CROSS = "x"  # A tick to some and a cross to others, so it is meant as a mark, and is refused.
REMARKS = re.compile(r"comments?|notes?|feedback|remarks?|unnamed:_\d+")
TOTALS = ("total", "totals", "sum", "count", "average", "mean")

_YES = "true t yes y ✓ ✔ ☑ ✅ wahr vrai verdadero verdadeiro vero waar ja oui sí"
_NO = "false f no n ✗ ✘ ☐ ❌ falsch faux falso onwaar nein nee non"
_WORDS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)


def fold(name: str) -> str:
    """A name in lower case, with underscores between its words.

    >>> fold(" Wearing Hat")
    'wearing_hat'
    """
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def column_key(name: str) -> str:
    """The form in which a column is looked up, so that "Student-ID" finds "studentId"."""
    return fold(name).replace("_", "")


def number(cell: str) -> float | None:
    """A number with a decimal point or a decimal comma, or None for anything else."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


@functools.lru_cache(256)
def yes_or_no(cell: str) -> bool | None:
    """A word for yes or no, or 1 or 0 in any number format. None for anything else."""
    if (value := number(cell)) in (0, 1):
        return value == 1
    return _WORDS.get(cell.casefold().rstrip("\ufe0f"))
