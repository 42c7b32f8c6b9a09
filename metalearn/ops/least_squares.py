"""Ridge regression in closed form."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from metalearn.base import PyTree
from metalearn.errors import InputError
from metalearn.ops.masking import masked_mean


@jax.default_matmul_precision("highest")
def ridge_head(x: Array, y: Array, mask: Array, log_penalty: Array) -> PyTree:
    """The "kernel" W and "bias" b that minimise ‖x W + b − y‖² + penalty ‖W‖² over the real rows.

    `x` is [n, features], `y` [n] or [n, outputs], and `mask` [n]. It solves the smaller of the two
    equivalent systems, in full precision: a GPU's default rounding would swamp a small penalty.
    """
    if y.ndim > 2:
        raise InputError(f"ridge needs y of shape [n] or [n, outputs], not {y.shape}")
    chex.assert_equal_shape_prefix([x, y, mask], 1)
    x_mean, y_mean = masked_mean(x, mask), masked_mean(y, mask)
    x, y = (x - x_mean[None]) * mask[:, None], y - y_mean[None]

    def regularised(gram: Array) -> Array:
        return gram + jnp.exp(log_penalty) * jnp.eye(len(gram))

    if len(x) <= x.shape[1]:
        kernel = x.T @ jnp.linalg.solve(regularised(x @ x.T), y)
    else:
        kernel = jnp.linalg.solve(regularised(x.T @ x), x.T @ y)
    return {"kernel": kernel, "bias": y_mean - x_mean @ kernel}
