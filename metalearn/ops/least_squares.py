"""Ridge regression in closed form, for features in any units."""

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from metalearn.base import PyTree
from metalearn.errors import InputError
from metalearn.ops.masking import masked_mean

_SWAMPED = 3e3
"""A Gram matrix's entry over the penalty, past which its float32 rounding could decide the fit."""


@jax.default_matmul_precision("highest")
def ridge_head(x: Array, y: Array, mask: Array, log_penalty: Array) -> PyTree:
    """The "kernel" W and "bias" b that minimise ‖x W + b − y‖² + penalty ‖W‖² over the real rows.

    `x` is [n, features], `y` [n] or [n, outputs], and `mask` [n]. It solves the smaller of the two
    equivalent systems, in full precision: a GPU's default rounding would swamp a small penalty.
    Features that would swamp it even so take a slower way, which is as exact as they are.
    """
    if y.ndim > 2:
        raise InputError(f"ridge needs y of shape [n] or [n, outputs], not {y.shape}")
    chex.assert_equal_shape_prefix([x, y, mask], 1)
    penalty, dual = jnp.exp(log_penalty), len(x) <= x.shape[1]
    rows, targets = _centred(x, mask), _centred(y, mask)
    swamped = _in_any_task(jnp.square(rows).sum(int(dual)).max() > _SWAMPED * penalty)
    careful, quick = (_rotated_dual, _dual) if dual else (_by_qr, _primal)
    kernel = lax.cond(swamped, jax.checkpoint(careful), quick, rows, targets, penalty)
    return {"kernel": kernel, "bias": masked_mean(y, mask) - masked_mean(x, mask) @ kernel}


def _centred(values: Array, mask: Array) -> Array:
    """Rows with the scatter of the real `values` about their mean, of which one fewer is not zero.

    Merely subtracting the mean would leave a null direction, which rounding fills with noise.
    """
    values = jnp.asarray(values, jnp.result_type(values, jnp.result_type(float)))
    first, root = mask.argmax(), jnp.sqrt(mask.sum())
    values -= values[first][None]
    values -= masked_mean(values, mask)[None] * root / (root + 1)
    return jax.vmap(jnp.multiply)(values, mask & (jnp.arange(len(mask)) != first))


def _dual(x: Array, y: Array, penalty: Array) -> Array:
    return x.T @ jnp.linalg.solve(x @ x.T + penalty * jnp.eye(len(x)), y)


def _primal(x: Array, y: Array, penalty: Array) -> Array:
    return jnp.linalg.solve(x.T @ x + penalty * jnp.eye(x.shape[1]), x.T @ y)


def _by_qr(x: Array, y: Array, penalty: Array) -> Array:
    """The primal form without its Gram matrix. Largest rows first keeps the small ones exact."""
    design = jnp.concatenate([x, jnp.sqrt(penalty) * jnp.eye(x.shape[1])])
    order = jnp.argsort(-abs(design).max(1))
    q, r = jnp.linalg.qr(design[order])
    return jax.scipy.linalg.solve_triangular(r, q[order.argsort()[: len(x)]].T @ y)


def _rotated_dual(x: Array, y: Array, penalty: Array) -> Array:
    """`_dual` on rows that are rotated so that each large feature is confined to a few of them.

    The rotation is Householder's QR with Powell and Reid's pivots, which JAX's own lacks. The fit
    does not depend on it, so it is a constant to derivatives.
    """
    fixed, (n, width) = lax.stop_gradient(x), x.shape

    def reflect(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        both, left = state
        column = jnp.square(both[:, :width] * left[:, None]).sum(0).argmax()
        v = both[:, column] * left
        row = abs(v).argmax()
        v = v.at[row].add(jnp.copysign(jnp.linalg.norm(v), v[row]))
        v /= jnp.where(v.any(), jnp.linalg.norm(v), 1)
        both, left = both - 2 * jnp.outer(v, v @ both), left.at[row].set(False)
        return both.at[:, column].multiply(~left), left

    start = jnp.concatenate([fixed, jnp.eye(n)], 1), jnp.ones_like(fixed[:, 0], bool)
    rotated, rotation = jnp.split(lax.fori_loop(0, n, reflect, start)[0], [width], 1)
    x, y = rotated + rotation @ (x - fixed), rotation @ y
    gram = x @ x.T + penalty * jnp.eye(n)
    alpha = jnp.linalg.solve(gram, y)
    kernel = x.T @ alpha
    for _ in range(2):  # A large feature's derivative is a difference that needs refining.
        error = jnp.linalg.solve(lax.stop_gradient(gram), y - x @ kernel - penalty * alpha)
        kernel, alpha = kernel + rotated.T @ error, alpha + error
    return kernel


@jax.custom_batching.custom_vmap
def _in_any_task(flag: Array) -> Array:
    """One `flag` for all the lanes of a `vmap`, without which `lax.cond` runs both branches."""
    return flag


_in_any_task.def_vmap(lambda size, batched, flags: (_in_any_task(flags.any()), False))
