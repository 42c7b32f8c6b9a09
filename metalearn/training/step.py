"""One update of the meta-parameters on a batch of tasks."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from metalearn._checks import check_counts
from metalearn.base import Episode, Info, Learner, PyTree
from metalearn.errors import InputError
from metalearn.ops import trees
from metalearn.ops.statistics import with_statistics
from metalearn.training import chunks
from metalearn.training.sharding import Devices, sum_over_devices
from metalearn.training.task_axes import check_one_task, count_tasks

Step = Callable[[PyTree, optax.OptState, Array, Episode], tuple[PyTree, optax.OptState, Info]]


def meta_step(
    learner: Learner,
    optimizer: optax.GradientTransformation,
    *,
    frozen: trees.Selector = None,
    chunk_size: int | None = None,
    devices: Devices | None = None,
) -> Step:
    """Builds a pure `(params, opt_state, key, episodes) -> (params, opt_state, info)`.

    `episodes` has leaves [tasks, ...], and the first `opt_state` is `optimizer.init(params)`.
    `info` has the learner's own entries averaged over the tasks, "loss" and "gradient_norm".

    Args:
        learner: Its `loss` is minimised.
        optimizer: Any Optax optimiser.
        frozen: Weights to leave bit-identical, as `ops.select` takes them. Integer arrays always
            are, and so are normalisation statistics, unless the learner keeps running ones.
        chunk_size: The most tasks to differentiate at once. It changes memory and speed, and the
            result only by rounding. None is all or, on a CPU, as many as fit its cache.
        devices: Those among which to share the tasks equally, under `jit`. Each takes its share
            in chunks. They too change the result only by rounding.
    """
    if chunk_size is not None:
        check_counts(chunk_size=chunk_size)

    @functools.partial(jax.jit, inline=True)  # Its one trace sizes the chunks, and computes them.
    def one(params: PyTree, task: tuple[Array, Episode]) -> Info:
        loss, info = learner.loss(params, *task)
        if jnp.shape(loss) != ():
            raise ValueError(f"The learner's loss must be a scalar, not {jnp.shape(loss)}")
        return {**info, "loss": loss}

    def step(
        params: PyTree, opt_state: optax.OptState, key: Array, episodes: Episode
    ) -> tuple[PyTree, optax.OptState, Info]:
        count = count_tasks(episodes)
        check_one_task(learner, jax.eval_shape(chunks.first, episodes))
        mask = _updated_leaves(params, frozen)

        def total(params: PyTree, tasks: tuple[Array, Episode]) -> tuple[PyTree, Info]:
            def share(
                free: PyTree, chunk: tuple[Array, Episode], real: Array
            ) -> tuple[Array, Info]:
                each = chunks.map_chunk(functools.partial(one, trees.merge(params, free)), chunk)
                info = {name: _masked_sum(values, real) / count for name, values in each.items()}
                return info["loss"], info

            platform = (devices or jax.devices())[0].platform
            size = chunks.choose_size(one, (params,), tasks, chunk_size, platform)
            gradient = functools.partial(jax.grad(share, has_aux=True), trees.keep(params, mask))
            return _sum_over_chunks(gradient, *chunks.in_chunks_of(size, tasks))

        tasks = jax.random.split(key, count), episodes
        if devices is None or len(devices) == 1:
            gradient, info = total(params, tasks)
        else:
            gradient, info = sum_over_devices(total, params, tasks, devices)
        # Zeros stand in for frozen gradients, so that they play no part in clipping.
        padded = trees.merge(jax.tree.map(jnp.zeros_like, params), gradient)
        updates, opt_state = optimizer.update(padded, opt_state, params)
        moved = optax.apply_updates(trees.keep(params, mask), trees.keep(updates, mask))
        params, info = with_statistics(trees.merge(params, moved), info)
        return params, opt_state, {**info, "gradient_norm": optax.tree.norm(gradient)}

    return step


def _masked_sum(values: Array, real: Array) -> Array:
    """The sum of the rows of `values` [tasks, ...] that are `real` [tasks]."""
    return values.sum(0, where=lax.broadcast_in_dim(real, values.shape, (0,)))


def _updated_leaves(params: PyTree, frozen: trees.Selector) -> PyTree:
    """A tree of bools like `params`, True for the leaves that a step changes."""
    mask = trees.trainable(params)
    if frozen is not None:
        held = trees.adaptable(params, frozen)
        mask = jax.tree.map(lambda free, held: free and not held, mask, held)
    if not any(jax.tree.leaves(mask)):
        raise InputError(f"No parameter is left to train: frozen={frozen!r} holds them all")
    return mask


def _sum_over_chunks(function: Callable[..., PyTree], *stacked: PyTree) -> PyTree:
    """The sum of `function(*chunk)` over the chunks of `stacked` [chunks, ...]."""
    if count_tasks(stacked) == 1:
        return function(*chunks.first(stacked))
    function = jax.jit(function)  # So that finding its shapes and scanning it share one trace.

    def add(total: PyTree, chunk: PyTree) -> tuple[PyTree, None]:
        return jax.tree.map(jnp.add, total, function(*chunk)), None

    shapes = jax.eval_shape(function, *chunks.first(stacked))
    return lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), stacked)[0]
