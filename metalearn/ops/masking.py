"""Reductions that padding cannot affect."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metalearn.base import Examples, Loss, PyTree
from metalearn.errors import InputError


def row_mask(examples: Examples) -> Array:
    """[n] bool, True for the real rows."""
    if examples.mask is None:
        return jnp.ones(len(examples.y), bool)
    return jnp.asarray(examples.mask, bool)


def clear_padding(examples: Examples) -> Examples:
    """Checks that all leaves are [n, ...], and overwrites padded rows with the first real one.

    Masking a loss is not enough: a NaN in a padded row would still reach the gradient, as
    0 × NaN. A copy of a real row is an input on which any network is finite.
    """
    if not isinstance(examples, Examples):
        raise TypeError(f"Expected Examples(x, y), not a {type(examples).__name__}")
    if isinstance(examples.y, list):
        examples = examples._replace(y=jnp.asarray(examples.y))
    if isinstance(examples.mask, list):
        examples = examples._replace(mask=jnp.asarray(examples.mask))
    if jnp.ndim(examples.y) == 0:
        raise InputError("y must have shape [n, ...], but is a scalar")
    n = len(examples.y)
    if n == 0:
        raise InputError("A support or query set needs at least one row, but y is empty")
    for leaf in jax.tree.leaves(examples.x):
        if jnp.shape(leaf)[:1] != (n,):
            raise InputError(f"x has shape {jnp.shape(leaf)}, but y has {n} rows")
    if examples.mask is None:
        return examples
    if jnp.shape(examples.mask) != (n,):
        raise InputError(f"mask has shape {jnp.shape(examples.mask)}, but y has {n} rows")
    mask = row_mask(examples)

    def clear(leaf: Array) -> Array:
        filler = jnp.where(mask.any(), jnp.asarray(leaf)[mask.argmax()], jnp.zeros_like(leaf[0]))
        return jnp.where(_column(mask, leaf), leaf, filler[None])

    return Examples(jax.tree.map(clear, examples.x), clear(examples.y), mask)


def masked_mean(values: Array, mask: Array | None) -> Array:
    """The mean of `values` [n, ...] over the rows where `mask` [n] is True, or zero if none is."""
    if mask is None:
        return values.mean(0)
    chex.assert_axis_dimension(mask, 0, len(values))
    return jnp.where(_column(mask, values), values, 0).sum(0) / jnp.maximum(mask.sum(), 1)


def mean_loss(loss: Loss, outputs: PyTree, examples: Examples) -> Array:
    """[]: the mean of `loss(outputs, examples.y)` [n] over the real rows."""
    values = loss(outputs, examples.y)
    if jnp.shape(values) != (len(examples.y),):
        raise InputError(
            f"loss must return one value an example, shape {(len(examples.y),)}, but returned "
            f"{jnp.shape(values)} for outputs {jax.tree.map(jnp.shape, outputs)} and y "
            f"{jnp.shape(examples.y)}"
        )
    return masked_mean(values, examples.mask)


def class_masks(examples: Examples, ways: int) -> Array:
    """[ways, n] bool: which real rows belong to each class."""
    y = jnp.asarray(examples.y)
    if y.ndim != 1 or not jnp.issubdtype(y.dtype, jnp.integer):
        raise InputError(
            f"Classification needs integer labels of shape [n], but y is {y.dtype}{list(y.shape)}"
        )
    if not isinstance(examples.y, jax.core.Tracer):
        known = np.asarray(examples.y)
        if len(outside := known[(known < 0) | (known >= ways)]):
            raise InputError(
                f"With {ways} ways, labels are 0 to {ways - 1}, but y has {outside[0]}"
            )
    return (y[None] == jnp.arange(ways)[:, None]) & row_mask(examples)[None]


def _column(mask: Array, values: Array) -> Array:
    return mask.reshape(mask.shape + (1,) * (jnp.ndim(values) - 1))
