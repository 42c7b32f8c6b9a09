"""Reductions that padding cannot affect."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metalearn.base import Examples, Loss, PyTree
from metalearn.errors import InputError


def row_count(examples: Examples) -> int:
    """The number of rows, real or not: those of `y` or, without one, of `x`."""
    name = "x" if not jax.tree.leaves(examples.y) else "y"
    rows = getattr(examples, name)
    if name == "y" and isinstance(rows, list):
        return len(rows)
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(rows)]
    if not shapes:
        raise InputError("A support or query set needs an array, but x and y have none")
    if () in shapes:
        raise InputError(f"Each array of {name} must have shape [n, ...], but one is a scalar")
    return shapes[0][0]


def row_mask(examples: Examples) -> Array:
    """[n] bool, True for the real rows."""
    if examples.mask is None:
        return jnp.ones(row_count(examples), bool)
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
    n, counted = row_count(examples), "y" if jax.tree.leaves(examples.y) else "x"
    if n == 0:
        raise InputError(f"A support or query set needs at least one row, but {counted} is empty")
    for name in "xy":
        for path, leaf in jax.tree.leaves_with_path(getattr(examples, name)):
            if jnp.shape(leaf)[:1] != (n,):
                where = name + jax.tree_util.keystr(path)
                raise InputError(f"{where} has shape {jnp.shape(leaf)}, but {counted} has {n} rows")
    if examples.mask is None:
        return examples
    if jnp.shape(examples.mask) != (n,):
        raise InputError(f"mask has shape {jnp.shape(examples.mask)}, but {counted} has {n} rows")
    mask = row_mask(examples)

    def clear(leaf: Array) -> Array:
        filler = jnp.where(mask.any(), jnp.asarray(leaf)[mask.argmax()], jnp.zeros_like(leaf[0]))
        return jnp.where(_column(mask, leaf), leaf, filler[None])

    return Examples(jax.tree.map(clear, examples.x), jax.tree.map(clear, examples.y), mask)


def masked_mean(values: Array, mask: Array | None) -> Array:
    """The mean of `values` [n, ...] over the rows where `mask` [n] is True, or zero if none is."""
    if mask is None:
        return values.mean(0)
    chex.assert_axis_dimension(mask, 0, len(values))
    return jnp.where(_column(mask, values), values, 0).sum(0) / jnp.maximum(mask.sum(), 1)


def mean_loss(loss: Loss, outputs: PyTree, examples: Examples) -> Array:
    """[]: the mean of `loss(outputs, examples.y)` [n] over the real rows."""
    values = loss(outputs, examples.y)
    if jnp.shape(values) != (shape := (row_count(examples),)):
        raise InputError(
            f"loss must return one value an example, shape {shape}, but returned "
            f"{jnp.shape(values)} for outputs {jax.tree.map(jnp.shape, outputs)} and y "
            f"{jax.tree.map(jnp.shape, examples.y)}"
        )
    return masked_mean(values, examples.mask)


def target_array(y: PyTree, reader: str) -> Array:
    """`y` [n, ...], for a `reader` that can take neither a tree nor None."""
    if not isinstance(y, list) and (y is None or not jax.tree_util.all_leaves([y])):
        raise InputError(
            f"{reader} needs y as one array [n, ...], not {jax.tree.map(jnp.shape, y)}. Such a y "
            "suits a loss of your own, in a learner that only passes y to its loss, as maml does."
        )
    return jnp.asarray(y)


def class_masks(examples: Examples, ways: int) -> Array:
    """[ways, n] bool: which real rows belong to each class."""
    y = target_array(examples.y, "Classification")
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
