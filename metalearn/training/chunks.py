"""A batch of tasks, taken a chunk at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from metalearn._checks import check_counts
from metalearn.base import PyTree
from metalearn.training import cores
from metalearn.training.task_axes import count_tasks
from metalearn.training.work import WORTH_SHARING, work

_CHUNK_WORK, _MOST_TASKS = 16_000_000, 64
"""Past either, a chunk overflows a CPU's cache, and its products are no faster for their size."""


def map_tasks(
    function: Callable[[PyTree], PyTree], tasks: PyTree, *, chunk_size: int | None = None
) -> PyTree:
    """`jax.vmap(function)(tasks)`, in chunks that fit a CPU's cache and that its cores can share.

    >>> map_tasks(jnp.sum, jnp.ones((3, 2)), chunk_size=2).tolist()
    [2.0, 2.0, 2.0]

    Args:
        function: A pure function of one task.
        tasks: Any tree with leaves [tasks, ...].
        chunk_size: The most tasks to compute at once. None is the fastest for the device.
    """
    function, count = jax.jit(function, inline=True), count_tasks(tasks)
    size = choose_size(function, (), tasks, chunk_size, jax.default_backend())
    if size == count:
        return map_chunk(function, tasks)
    results = lax.map(lambda chunk: map_chunk(function, chunk), in_chunks_of(size, tasks)[0])
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[:count], results)


def choose_size(
    function: jax.stages.Wrapped, shared: tuple, tasks: PyTree, most: int | None, platform: str
) -> int:
    """The size of even chunks of `tasks` [tasks, ...], for a jitted `function(*shared, task)`."""
    count = count_tasks(tasks)
    if most is not None:
        check_counts(chunk_size=most)
        turns = _ceiling(count, most)
    elif platform == "cpu":
        each = max(work(function.trace(*shared, first(tasks)).jaxpr), 1)
        turns = _ceiling(count, min(max(_CHUNK_WORK // each, 1), _MOST_TASKS))
        if each * count >= WORTH_SHARING:
            turns += -turns % cores.core_count()
    else:
        turns = 1
    return _ceiling(count, turns)


def in_chunks_of(size: int, tasks: PyTree) -> tuple[PyTree, Array]:
    """`tasks` as [chunks, size, ...], filled up with the last, and a mask of the real ones."""
    count = count_tasks(tasks)
    rows = jnp.arange(_ceiling(count, size) * size).reshape(-1, size)

    def cut(leaf: Array) -> Array:
        if count % size:
            return jnp.asarray(leaf)[rows.clip(max=count - 1)]
        return leaf.reshape(*rows.shape, *leaf.shape[1:])

    return jax.tree.map(cut, tasks), rows < count


def map_chunk(function: Callable[[PyTree], PyTree], chunk: PyTree) -> PyTree:
    """`vmap`, which a single task does without, so that its conditions and loops stay its own."""
    if count_tasks(chunk) > 1:
        return jax.vmap(function)(chunk)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], function(first(chunk)))


def first(stacked: PyTree) -> PyTree:
    """The first of the trees in `stacked` [n, ...]."""
    return jax.tree.map(lambda leaf: leaf[0], stacked)


def _ceiling(number: int, divisor: int) -> int:
    return -(-number // divisor)
