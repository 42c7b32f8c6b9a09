"""Episodes over arrays of your own, grouped by class or by task."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from metalearn._checks import check_counts
from metalearn.base import Episode, Examples, PyTree
from metalearn.data.sampling.draws import distinct, random_words
from metalearn.data.sampling.rows import row_reader, scale_pixels
from metalearn.errors import InputError, as_input_error


class _Groups(NamedTuple):
    """Rows sorted so that each class or task is one run."""

    read: Callable[[Array], PyTree]
    starts: Array  # [groups]
    sizes: Array  # [groups]


def class_episodes(
    x: PyTree, y: ArrayLike, *, ways: int, shots: int, queries: int, device_bytes: int | None = None
) -> Callable[[Array], Episode]:
    """A sampler `key -> Episode` of `ways` uniformly chosen classes, in a uniformly chosen order.

    The support has leaves [ways * shots, ...] and the query [ways * queries, ...], with no row in
    common. An episode's `y` is the int32 slot, from 0 to `ways - 1`, in ascending order.

    Args:
        x: An array or a pytree of arrays, with leaves [N, ...]. uint8 leaves are taken for pixels
            and come out as float32 in [0, 1].
        y: [N] labels of any sortable kind. Classes may differ in size.
        ways: Classes an episode.
        shots: Support rows a class.
        queries: Query rows a class.
        device_bytes: The most to hold on the device: by default half its free memory, or 2 GiB
            on a CPU. Larger data is read from the host, and gives the same episodes.

    Raises:
        InputError: If a class has fewer than `shots + queries` rows, there are fewer classes than
            ways, or the lengths differ.

    >>> sample = class_episodes(np.ones((9, 4)), list("aaabbbccc"), ways=2, shots=1, queries=2)
    >>> sample(jax.random.key(0)).query.y.tolist()
    [0, 0, 1, 1]
    """
    check_counts(ways=ways, shots=shots, queries=queries)
    order, starts, sizes = _sort(y, "y", "class", shots, queries)
    if ways > len(sizes):
        raise InputError(f"ways={ways} needs as many classes, and y has {len(sizes)}")
    read = row_reader(_checked(x, "x", len(order), "y"), order, device_bytes)
    slots = np.arange(ways, dtype=np.int32)[:, None]
    return Partial(
        _class_episode,
        _Groups(read, jax.device_put(starts), jax.device_put(sizes)),
        jax.device_put(slots.repeat(shots, axis=1)),
        jax.device_put(slots.repeat(queries, axis=1)),
    )


def with_pile(sampler: Callable[[Array], Episode]) -> Callable[[Array], Episode]:
    """A sampler whose `side` is its queries without their labels, for `transductive`."""

    def sample(sampler: Callable[[Array], Episode], key: Array) -> Episode:
        support, query, _ = sampler(key)
        return Episode(support, query, query._replace(y=None))

    return Partial(sample, sampler if isinstance(sampler, Partial) else Partial(sampler))


def task_episodes(
    x: PyTree,
    y: PyTree,
    task: ArrayLike,
    *,
    shots: int,
    queries: int,
    side: PyTree = None,
    device_bytes: int | None = None,
) -> Callable[[Array], Episode]:
    """A sampler `key -> Episode` of different rows from one uniformly chosen task.

    Args:
        x: As in `class_episodes`.
        y: Numeric targets [N, ...] or a dict of them, passed on as they are, or None.
        task: [N] task ids of any sortable kind. Tasks may differ in size.
        shots: Support rows, so its leaves are [shots, ...].
        queries: Query rows, so its leaves are [queries, ...].
        side: Leaves [N, ...], constant within a task. An episode's `side` is one row of them.
        device_bytes: As in `class_episodes`. One `side` row a task is always on the device.

    Raises:
        InputError: If a task has fewer than `shots + queries` rows, `side` varies within a task,
            or the lengths differ.
    """
    check_counts(shots=shots, queries=queries)
    order, starts, sizes = _sort(task, "task", "task", shots, queries)
    if y is not None:
        y = _checked(np.asarray(y) if type(y) in (list, tuple) else y, "y", len(order), "task")
    examples = Examples(_checked(x, "x", len(order), "task"), y)

    def per_task(leaf: np.ndarray) -> Array:
        first = leaf[order[starts]]
        actual, expected = leaf[order], first.repeat(sizes, axis=0)
        same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        if not same.all():
            name = np.asarray(task).tolist()[order[np.argwhere(~same)[0, 0]]]
            raise InputError(f"side must be constant within a task, and varies in task {name!r}")
        return jax.device_put(first)

    if side is not None:
        side = jax.tree.map(per_task, _checked(side, "side", len(order), "task"))
    read = row_reader(examples, order, device_bytes)
    return Partial(
        _task_episode,
        _Groups(read, jax.device_put(starts), jax.device_put(sizes)),
        side,
        jnp.arange(shots),
        shots + jnp.arange(queries),
    )


def check_sizes(
    kind: str, unit: str, names: list[Any], sizes: np.ndarray, shots: int, queries: int
) -> None:
    """Refuses the classes or tasks `names` whose `sizes` [groups] cannot fill an episode."""
    if len(small := np.flatnonzero(sizes < shots + queries)):
        listed = [f"{kind.split()[0]} {names[g]!r} has {sizes[g]}" for g in small[:5]]
        others = f", and {len(small) - 5} more are too small" if len(small) > 5 else ""
        raise InputError(
            f"Every {kind} needs {shots + queries} {unit} ({shots} shots and {queries} queries), "
            f"but {', '.join(listed)}{others}"
        )


def _class_episode(groups: _Groups, support_y: Array, query_y: Array, key: Array) -> Episode:
    (ways, shots), queries = support_y.shape, query_y.shape[1]
    _, rows = _draw(groups, key, ways, shots + queries)
    return Episode(
        Examples(scale_pixels(groups.read(rows[:, :shots].ravel())), support_y.ravel()),
        Examples(scale_pixels(groups.read(rows[:, shots:].ravel())), query_y.ravel()),
    )


def _task_episode(
    groups: _Groups, side: PyTree, support_slots: Array, query_slots: Array, key: Array
) -> Episode:
    (task,), (rows,) = _draw(groups, key, 1, len(support_slots) + len(query_slots))
    support, query = groups.read(rows[support_slots]), groups.read(rows[query_slots])
    return Episode(
        Examples(scale_pixels(support.x), support.y),
        Examples(scale_pixels(query.x), query.y),
        jax.tree.map(lambda leaf: leaf[task], side),
    )


def _draw(groups: _Groups, key: Array, ways: int, count: int) -> tuple[Array, Array]:
    """Different groups [ways], and different rows [ways, count] of each."""
    group_noise, row_noise = random_words(key, (ways,), (ways, count))
    chosen = distinct(group_noise, len(groups.sizes))
    return chosen, groups.starts[chosen, None] + jax.vmap(distinct)(row_noise, groups.sizes[chosen])


def _sort(
    ids: ArrayLike, name: str, kind: str, shots: int, queries: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order [N] that sorts `ids` [N], and the start and size [groups] of each run."""
    ids = np.asarray(ids)
    if ids.ndim != 1 or not len(ids):
        raise InputError(f"{name} must have shape [N] with one {kind} a row, not {ids.shape}")
    if (ids != ids).any():
        raise InputError(f"{name} is NaN in row {np.argmax(ids != ids)}")
    with as_input_error(f"{name} mixes values that cannot be sorted", TypeError):
        groups, group_of_row, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    check_sizes(kind, "rows", groups.tolist(), sizes, shots, queries)
    starts = np.cumsum(sizes) - sizes
    return np.argsort(group_of_row, kind="stable"), starts.astype(np.int32), sizes.astype(np.int32)


def _checked(tree: PyTree, name: str, length: int, reference: str) -> PyTree:
    """`tree` with NumPy leaves, each numeric and [length, ...]."""

    def check(path: jax.tree_util.KeyPath, leaf: ArrayLike) -> np.ndarray:
        leaf, where = np.asarray(leaf), name + jax.tree_util.keystr(path)
        if leaf.shape[:1] != (length,):
            raise InputError(
                f"{where} has shape {leaf.shape}, but must be an array with the {length} rows of "
                f"{reference}"
            )
        if not (leaf.dtype == bool or jnp.issubdtype(leaf.dtype, jnp.number)):
            raise InputError(f"{where} must be numeric, not {leaf.dtype}")
        narrow = jax.dtypes.canonicalize_dtype(leaf.dtype)
        if leaf.dtype.kind in "iu" and narrow != leaf.dtype and leaf.size:
            limits = np.iinfo(narrow)
            if leaf.min() < limits.min or leaf.max() > limits.max:
                raise InputError(f"{where} has values that overflow {narrow}, which JAX would use")
        return leaf

    if not jax.tree.leaves(tree):
        raise InputError(f"{name} holds no arrays")
    return jax.tree.map_with_path(check, tree)
