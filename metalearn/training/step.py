"""One update of the meta-parameters on a batch of tasks."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from metalearn.base import Episode, Info, Learner, PyTree
from metalearn.ops import trees
from metalearn.ops.checks import check_counts
from metalearn.training.arguments import count_tasks
from metalearn.training.sharding import Devices, sum_over_devices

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
        frozen: Weights to leave bit-identical, as `ops.select` takes them. Normalisation
            statistics and integer arrays always are.
        chunk_size: How many tasks to differentiate at once, or None for all. It changes memory
            and speed, and the result only by rounding. 1 is the fastest for conv nets on a CPU.
        devices: Those among which to share the tasks equally, under `jit`. Each takes its share
            in chunks. They too change the result only by rounding.
    """
    if chunk_size is not None:
        check_counts(chunk_size=chunk_size)

    def step(
        params: PyTree, opt_state: optax.OptState, key: Array, episodes: Episode
    ) -> tuple[PyTree, optax.OptState, Info]:
        count = count_tasks(episodes)
        mask = _updated_leaves(params, frozen)
        free = trees.keep(params, mask)

        def one(free: PyTree, task: tuple[Array, Episode]) -> Info:
            loss, info = learner.loss(trees.merge(params, free), *task)
            if jnp.shape(loss) != ():
                raise ValueError(f"The learner's loss must be a scalar, not {jnp.shape(loss)}")
            return {**info, "loss": loss}

        def share(free: PyTree, chunk: tuple[Array, Episode]) -> tuple[Array, Info]:
            if len(chunk[0]) == 1:
                info = one(free, jax.tree.map(lambda leaf: leaf[0], chunk))
            else:
                info = jax.tree.map(lambda v: v.sum(0), jax.vmap(one, (None, 0))(free, chunk))
            info = {name: jnp.divide(value, count) for name, value in info.items()}
            return info["loss"], info

        def total(tasks: tuple[Array, Episode]) -> tuple[PyTree, Info]:
            return _sum_over_chunks(jax.grad(share, has_aux=True), free, tasks, chunk_size or count)

        tasks = jax.random.split(key, count), episodes
        if devices is None or len(devices) == 1:
            gradient, info = total(tasks)
        else:
            gradient, info = sum_over_devices(total, tasks, devices)
        # Zeros stand in for frozen gradients, so that they play no part in clipping.
        padded = trees.merge(jax.tree.map(jnp.zeros_like, params), gradient)
        updates, opt_state = optimizer.update(padded, opt_state, params)
        params = trees.merge(params, optax.apply_updates(free, trees.keep(updates, mask)))
        return params, opt_state, {**info, "gradient_norm": optax.tree.norm(gradient)}

    return step


def _updated_leaves(params: PyTree, frozen: trees.Selector) -> PyTree:
    """A tree of bools like `params`, True for the leaves that a step changes."""
    mask = trees.trainable(params)
    if frozen is not None:
        mask = jax.tree.map(
            lambda free, held: free and not held, mask, trees.select(params, frozen)
        )
    if not any(jax.tree.leaves(mask)):
        raise ValueError(f"No parameter is left to train, with frozen={frozen!r}")
    return mask


def _sum_over_chunks(
    function: Callable[[PyTree, PyTree], PyTree], params: PyTree, tasks: PyTree, size: int
) -> PyTree:
    """The sum of `function(params, chunk)` over chunks [size, ...] of `tasks`, and any rest."""
    count = count_tasks(tasks)
    if size >= count:
        return function(params, tasks)
    function = jax.jit(function)  # So that finding its shapes and scanning it share one trace.

    def add(total: PyTree, chunk: PyTree) -> tuple[PyTree, None]:
        return jax.tree.map(jnp.add, total, function(params, chunk)), None

    whole = count - count % size
    chunks = jax.tree.map(lambda x: x[:whole].reshape(whole // size, size, *x.shape[1:]), tasks)
    shapes = jax.eval_shape(function, params, jax.tree.map(lambda x: x[0], chunks))
    total, _ = lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), chunks)
    if whole < count:
        total, _ = add(total, jax.tree.map(lambda x: x[whole:], tasks))
    return total
