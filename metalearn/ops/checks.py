"""Checks of arguments."""

import numbers


def check_counts(**counts: int) -> None:
    """Raises a ValueError that names the first value which is not a positive integer."""
    for name, count in counts.items():
        if not isinstance(count, numbers.Integral) or count < 1:
            raise ValueError(f"{name} must be a positive integer, not {count!r}")
