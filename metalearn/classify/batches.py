"""Calling a compiled function on any number of rows, with one compilation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from metalearn.nets.batching import batch_size, fetched


def in_batches(
    function: Callable[[np.ndarray], Array],
    rows: Any,
    size: int,
    prepare: Callable[[Any], np.ndarray] = np.asarray,
) -> np.ndarray:
    """`function`'s outputs [n, ...] for one or more `rows`. The last batch is filled with repeats.

    Args:
        function: Maps a batch of inputs to as many outputs.
        rows: A list, or an array [n, ...].
        size: A batch's on a CPU.
        prepare: Turns some of the rows into inputs, while an accelerator computes the others.
    """
    size = batch_size(size)
    parts = (prepare(rows[start : start + size]) for start in range(0, len(rows), size))
    outputs = fetched(function(part.take(range(size), 0, mode="wrap")) for part in parts)
    return np.concatenate([*outputs])[: len(rows)]
