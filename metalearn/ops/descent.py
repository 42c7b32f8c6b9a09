"""The inner loop: a few differentiable gradient steps."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from metalearn._rewriting.outer_products import with_outer_products
from metalearn.base import PyTree
from metalearn.errors import InputError, as_input_error


def descend(
    objective: Callable[[PyTree, Array], Array],
    params: PyTree,
    *,
    steps: int,
    step_size: float | PyTree | Callable[[Array], PyTree],
    optimizer: optax.GradientTransformation | None = None,
    first_order: bool = False,
    remat: bool = False,
    every_step: bool = False,
) -> tuple[PyTree, Array]:
    """Minimises `objective(params, step)` for a fixed number of steps.

    >>> w, losses = descend(lambda w, _: w**2, jnp.array(1.0), steps=2, step_size=0.25)
    >>> float(w), losses.tolist()
    (0.25, [1.0, 0.25])
    >>> path, _ = descend(lambda w, _: w**2, w, steps=2, step_size=0.25, every_step=True)
    >>> path.tolist()
    [0.125, 0.0625]

    Args:
        objective: Returns a scalar. `step` counts from 0.
        params: Where to start.
        steps: The number of steps. Compile time does not grow with it.
        step_size: A number, or a tree like `params`, that multiplies each update. Or a function
            from `step` to either.
        optimizer: Turns gradients into updates. None is plain gradient descent. It is given
            `value`, `grad` and `value_fn`, as a line search needs.
        first_order: Whether an outer gradient treats all that the optimiser reads as constant.
        remat: Whether an outer gradient stores only each step's params, and recomputes the rest.
        every_step: Whether to return the params after each step, with leaves [steps, ...].

    Returns:
        The final params, and the objective before each step [steps].
    """
    optimizer = optax.with_extra_args_support(optimizer or optax.scale(-1.0))
    # A tree may be callable too, as an Equinox module is.
    is_schedule = callable(step_size) and jax.tree_util.all_leaves([step_size])

    def step(carry: tuple[PyTree, PyTree], index: Array) -> tuple[tuple[PyTree, PyTree], PyTree]:
        params, state = carry

        def measure(at: PyTree) -> tuple[Array, PyTree]:
            return with_outer_products(jax.value_and_grad(objective), at, index)

        def value_fn(at: PyTree) -> Array:
            if not first_order:
                return objective(at, index)
            value, grads = measure(at)
            return with_gradient(value, at, grads)

        at = lax.stop_gradient(params) if first_order else params
        value, grads = measured = measure(at)
        if first_order:
            value, grads = lax.stop_gradient(measured)
        extras = {"value": value, "grad": grads, "value_fn": value_fn}
        updates, state = optimizer.update(grads, state, at, **extras)
        sizes = step_size(index) if is_schedule else step_size  # type: ignore[operator]
        updates = jax.tree.map(jnp.multiply, jax.tree.broadcast(sizes, params), updates)
        params = optax.apply_updates(params, updates)
        return (params, state), (params if every_step else None, measured[0])

    start = per_device((params, optimizer.init(params)), lambda: objective(params, jnp.array(0)))
    if steps == 1:  # Without a loop, XLA shares and fuses work across the step.
        (params, _), only = step(start, jnp.array(0))
        path, values = jax.tree.map(lambda leaf: leaf[None], only)
    else:
        body = jax.checkpoint(step, prevent_cse=False) if remat else step
        (params, _), (path, values) = lax.scan(body, start, jnp.arange(steps))
    return path if every_step else params, values


def per_device(tree: PyTree, objective: Callable[[], Array]) -> PyTree:
    """`tree`, marked as differing between the devices between which `objective()` [] does.

    Under `shard_map`, the gradient for an array that the devices share is summed over them. That
    would give every task the inner gradients of the others.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    flag = jnp.ones_like(objective(), bool)
    return jax.tree.map(lambda leaf: jnp.where(flag, leaf, leaf), tree)


def with_gradient(value: Array, params: PyTree, gradient: PyTree) -> Array:
    """`value` [], whose derivative with respect to `params` is taken to be `gradient`."""
    change = optax.tree.sub(params, lax.stop_gradient(params))
    return lax.stop_gradient(value) + optax.tree.vdot(change, lax.stop_gradient(gradient))


def clipped_descent(limit: float) -> optax.GradientTransformation:
    """Gradient descent with each coordinate of the gradient kept within ±`limit`."""
    return optax.chain(optax.clip(limit), optax.scale(-1.0))


def check_differentiable(optimizer: optax.GradientTransformation, params: PyTree) -> None:
    """Refuses an inner optimiser that a meta-gradient cannot pass through.

    Adam and its kin take the root of a squared gradient, so one dead unit would make every
    meta-gradient NaN. So a step is tried at a minimum, on a small tree like `params`.
    """

    def moved(start: PyTree) -> Array:
        def bowl(point: PyTree, _: Array) -> Array:
            return 1 + optax.tree.sum(jax.tree.map(lambda w: jnp.square(w - 1), point))

        return optax.tree.sum(descend(bowl, start, steps=1, step_size=1, optimizer=optimizer)[0])

    with jax.core.eval_context():
        ones = jax.tree.map(lambda leaf: jnp.ones((1,) * jnp.ndim(leaf)), params)
        _, backward = jax.vjp(moved, ones)
        looping = "inner_optimizer has a line search or other loop, so it needs first_order=True"
        with as_input_error(looping, ValueError):
            derivative = backward(jnp.ones(()))
        if not jnp.isfinite(optax.tree.sum(derivative)):
            raise InputError(
                "inner_optimizer has a NaN meta-gradient where a gradient is zero. Set eps_root if "
                "it has one, as in optax.adam(0.01, eps_root=1e-8), or use first_order=True."
            )
