"""Row look-up inside traced code, from the device where the data fits and else from the host."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging
from jax import Array
from jax.tree_util import Partial

from metalearn.base import PyTree
from metalearn.errors import InputError

_DEFAULT_BYTES = 2 << 30


class Joined:
    """Arrays [n, ...] one after another, as `row_reader` reads them, without a copy."""

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        if len(kinds := {f"{part.dtype}{list(part.shape[1:])}" for part in parts}) > 1:
            raise InputError(
                f"Mixed sets need examples of one kind, not {' and '.join(sorted(kinds))}. "
                "Read them at one image_size, and repeat a grey set's channel three times"
            )
        lengths = np.array([len(part) for part in parts])
        self.parts, self.starts = parts, lengths.cumsum() - lengths
        self.shape, self.dtype = (int(lengths.sum()), *parts[0].shape[1:]), parts[0].dtype

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        taken = np.empty(np.shape(rows) + self.shape[1:], self.dtype)
        for part, start in zip(self.parts, self.starts, strict=True):
            own = (start <= rows) & (rows < start + len(part))
            taken[own] = part[rows[own] - start]
        return taken


def row_reader(
    arrays: PyTree, rows: np.ndarray, device_bytes: int | None
) -> Callable[[Array], PyTree]:
    """A pytree function from indices [...] to `leaf[rows[indices]]` for each leaf of `arrays`.

    Args:
        arrays: NumPy arrays or memory maps, with leaves [N, ...].
        rows: [n] the only rows that will be read.
        device_bytes: The most to copy to the device. None is half of its free memory, or 2 GiB
            where it reports none, as on a CPU.
    """
    if device_bytes is not None and device_bytes < 0:
        raise InputError(f"device_bytes must not be negative: {device_bytes}")
    budget = _default_budget() if device_bytes is None else device_bytes
    size = len(rows) * sum(
        math.prod(leaf.shape[1:]) * _dtype(leaf).itemsize for leaf in jax.tree.leaves(arrays)
    )
    if size <= budget:
        return Partial(_take, jax.tree.map(lambda leaf: jax.device_put(leaf[rows]), arrays))
    logging.info("Reading rows from the host: %d bytes exceed the budget of %d", size, budget)

    def read(indices: Array) -> PyTree:
        chosen = rows[np.asarray(indices)]
        return jax.tree.map(lambda leaf: np.asarray(leaf[chosen], _dtype(leaf)), arrays)

    def fetch(indices: Array) -> PyTree:
        shapes = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(indices.shape + leaf.shape[1:], _dtype(leaf)), arrays
        )
        return jax.pure_callback(read, shapes, indices, vmap_method="expand_dims")

    return Partial(fetch)


def scale_pixels(x: PyTree) -> PyTree:
    """Turns uint8 leaves into float32 in [0, 1], and leaves the others alone."""
    return jax.tree.map(lambda v: v.astype(jnp.float32) / 255 if v.dtype == jnp.uint8 else v, x)


def _take(arrays: PyTree, indices: Array) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[indices], arrays)


def _dtype(leaf: np.ndarray) -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(leaf.dtype))


def _default_budget() -> int:
    stats = jax.local_devices()[0].memory_stats() or {}
    if "bytes_limit" not in stats:
        return _DEFAULT_BYTES
    return (stats["bytes_limit"] - stats.get("bytes_in_use", 0)) // 2
