"""The inner loop: a few differentiable gradient steps."""

import numbers
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from metalearn.base import PyTree
from metalearn.errors import InputError


def descend(
    objective: Callable[[PyTree, Array], Array],
    params: PyTree,
    *,
    steps: int,
    step_size: float | PyTree,
    optimizer: optax.GradientTransformation | None = None,
    first_order: bool = False,
    remat: bool = False,
) -> tuple[PyTree, Array]:
    """Minimises `objective(params, step)` for a fixed number of steps.

    >>> w, losses = descend(lambda w, _: w**2, jnp.array(1.0), steps=2, step_size=0.25)
    >>> float(w), losses.tolist()
    (0.25, [1.0, 0.25])

    Args:
        objective: Returns a scalar. `step` counts from 0.
        params: Where to start.
        steps: The number of steps. Compile time does not grow with it.
        step_size: A number, or a tree like `params`, that multiplies each update.
        optimizer: Turns gradients into updates. None is plain gradient descent.
        first_order: Whether an outer gradient treats the inner gradients as constants.
        remat: Whether an outer gradient stores only each step's params, and recomputes the rest.

    Returns:
        The final params, and the objective before each step [steps].
    """
    optimizer = optimizer or optax.scale(-1.0)
    step_sizes = jax.tree.broadcast(step_size, params)

    def step(carry: tuple[PyTree, PyTree], index: Array) -> tuple[tuple[PyTree, PyTree], Array]:
        params, state = carry
        at = lax.stop_gradient(params) if first_order else params
        value, grads = jax.value_and_grad(objective)(at, index)
        if first_order:
            grads = lax.stop_gradient(grads)
        updates, state = optimizer.update(grads, state, params)
        updates = jax.tree.map(jnp.multiply, step_sizes, updates)
        return (optax.apply_updates(params, updates), state), value

    start = (params, optimizer.init(params))
    if steps == 1:  # Without a loop, XLA shares and fuses work across the step.
        (params, _), value = step(start, jnp.array(0))
        return params, value[None]
    body = jax.checkpoint(step, prevent_cse=False) if remat else step
    (params, _), values = lax.scan(body, start, jnp.arange(steps))
    return params, values


def with_gradient(value: Array, params: PyTree, gradient: PyTree) -> Array:
    """`value` [], whose derivative with respect to `params` is taken to be `gradient`."""
    change = optax.tree.sub(params, lax.stop_gradient(params))
    return lax.stop_gradient(value) + optax.tree.vdot(change, lax.stop_gradient(gradient))


def clipped_descent(limit: float) -> optax.GradientTransformation:
    """Gradient descent with each coordinate of the gradient kept within ±`limit`."""
    return optax.chain(optax.clip(limit), optax.scale(-1.0))


def check_steps(steps: int) -> None:
    """Refuses a number of inner steps that cannot work."""
    if not isinstance(steps, numbers.Integral) or steps < 0:
        raise InputError(f"The number of inner steps must be an integer from 0 up, not {steps!r}")


def check_differentiable(optimizer: optax.GradientTransformation, params: PyTree) -> None:
    """Refuses an inner optimiser that has no derivative where a gradient of `params` is zero.

    Adam and its kin take the root of a squared gradient, so one dead unit would make every
    meta-gradient NaN.
    """

    def update(gradient: PyTree, params: PyTree) -> Array:
        return jnp.sum(
            optax.tree.sum(optimizer.update(gradient, optimizer.init(params), params)[0])
        )

    with jax.ensure_compile_time_eval():
        ones = jax.tree.map(lambda leaf: jnp.ones((1,) * jnp.ndim(leaf)), params)
        derivative = jax.grad(update)(optax.tree.zeros_like(ones), ones)
        finite = bool(jnp.isfinite(optax.tree.sum(derivative)))
    if not finite:
        raise InputError(
            "inner_optimizer has a NaN meta-gradient where a gradient is zero. Set eps_root, "
            "as in optax.adam(0.01, eps_root=1e-8), or use first_order=True."
        )
