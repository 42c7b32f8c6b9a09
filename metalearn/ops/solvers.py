"""Solvers for an inner problem whose gradient is taken at its end, and not through its steps."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from metalearn.base import PyTree
from metalearn.ops.descent import per_device

_GROWTH = 4
"""The most by which a step's size is multiplied."""
_ROUNDING = 1e-5
"""A relative rise in an objective that float32 alone can cause."""


def minimise(
    objective: Callable[[PyTree], Array], start: PyTree, *, steps: int, step_size: float
) -> tuple[PyTree, Array]:
    """Gradient descent that finds its own step size, from a first `step_size`.

    A step that would raise `objective` is not taken, and halves the size. After any other, the size
    is one over the curvature along that step (Barzilai and Borwein 1988).

    >>> w, _ = minimise(lambda w: w**2, jnp.array(1.0), steps=3, step_size=1.5)
    >>> bool(abs(w) < 1e-6)
    True

    Returns:
        The last point, and the objective [] at `start`.
    """
    measure = jax.value_and_grad(objective)

    def step(_: Array, state: PyTree) -> PyTree:
        point, (value, gradient), size = state
        trial = _add(point, -size, gradient)
        measured = measure(trial)
        # Bad data makes the first value NaN, and that must reach the result.
        taken = (measured[0] <= value + _ROUNDING * abs(value)) | jnp.isnan(value)
        change = optax.tree.sub(measured[1], gradient)
        secant = -size * optax.tree.vdot(gradient, change) / optax.tree.vdot(change, change)
        fitted = jnp.where(secant > 0, jnp.minimum(secant, _GROWTH * size), size).astype(size.dtype)
        return optax.tree.where(taken, (trial, measured, fitted), (*state[:2], size / 2))

    point, size = per_device((start, jnp.asarray(step_size, float)), lambda: objective(start))
    first = measure(point)
    return lax.fori_loop(0, steps, step, (point, first, size))[0], first[0]


def conjugate_gradients(operator: Callable[[PyTree], PyTree], b: PyTree, *, steps: int) -> PyTree:
    """Solves `operator(x) = b` for a symmetric operator, as far as its curvature is positive.

    At a direction whose curvature is not, it stops, and if that is the first it returns `b`
    (Nocedal and Wright, algorithm 7.1). So the result never points against `b`.

    >>> b = jnp.array([1.0, 1.0])
    >>> conjugate_gradients(lambda x: jnp.array([2.0, 4.0]) * x, b, steps=5).round(3).tolist()
    [0.5, 0.25]
    >>> conjugate_gradients(lambda x: -x, b, steps=5).tolist()
    [1.0, 1.0]
    """
    dot, add = optax.tree.vdot, _add

    def step(index: Array, state: PyTree) -> PyTree:
        x, residual, direction = state
        image, length = operator(direction), dot(residual, residual)
        curvature = dot(direction, image)
        size = length / curvature
        residual = add(residual, -size, image)
        following = add(residual, dot(residual, residual) / length, direction)
        stopped = optax.tree.where(index == 0, b, x), state[1], optax.tree.zeros_like(b)
        going = (curvature > 0) & (length > 0)
        return optax.tree.where(going, (add(x, size, direction), residual, following), stopped)

    return lax.fori_loop(0, steps, step, (optax.tree.zeros_like(b), b, b))[0]


def _add(tree: PyTree, factor: Array, other: PyTree) -> PyTree:
    """`tree` + `factor` × `other`, in the types of `tree`, whose leaves may differ in them."""
    return optax.apply_updates(tree, optax.tree.scale(factor, other))
