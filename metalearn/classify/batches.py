"""Calling a compiled function on any number of rows, with one compilation."""

from collections.abc import Callable

import numpy as np
from jax import Array


def in_batches(function: Callable[[np.ndarray], Array], x: np.ndarray, size: int) -> np.ndarray:
    """`function`'s rows [n, ...] for `x` [n, ...]. The last batch is filled with repeats."""
    starts = range(0, len(x), size)
    parts = [np.asarray(function(x.take(range(i, i + size), 0, mode="wrap"))) for i in starts]
    return np.concatenate(parts)[: len(x)]
