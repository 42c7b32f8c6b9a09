"""Choosing parts of a parameter tree."""

import re
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from metalearn.base import PyTree
from metalearn.errors import InputError

_FIXED = {"batch_stats", "fixed_collections"}

Selector: TypeAlias = str | Callable[[PyTree], PyTree] | PyTree
"""A regular expression searched in paths such as "params/head/kernel", a tree of bools (or a
prefix of one), or a function from the params to such a tree."""


def select(params: PyTree, selector: Selector) -> PyTree:
    """A tree of bools like `params`, True where `selector` matches.

    >>> select({"body": {"w": 0.0}, "head": {"w": 0.0}}, "head")
    {'body': {'w': False}, 'head': {'w': True}}

    Raises:
        InputError: If nothing matches.
    """
    paths = _paths(params)
    if isinstance(selector, str):
        mask = jax.tree.map(lambda path: re.search(selector, path) is not None, paths)
    else:
        prefix = selector(params) if callable(selector) else selector
        mask = jax.tree.map(bool, jax.tree.broadcast(prefix, params))
    if not any(jax.tree.leaves(mask)):
        raise InputError(
            f"The mask {selector!r} matches no parameter. They are: "
            + ", ".join(jax.tree.leaves(paths))
        )
    return mask


def trainable(params: PyTree) -> PyTree:
    """A tree of bools like `params`, False for integer arrays and for a model's fixed state.

    In a training loop of your own, pass it as the `mask` of `optax.adamw`.
    """

    def is_free(leaf: Array, path: str) -> bool:
        inexact = jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)
        return inexact and _FIXED.isdisjoint(path.split("/"))

    return jax.tree.map(is_free, params, _paths(params))


def adaptable(params: PyTree, selector: Selector = None) -> PyTree:
    """A tree of bools like `params`: trainable and, if there is a `selector`, matched by it."""
    if selector is None:
        return trainable(params)
    mask = jax.tree.map(lambda a, b: a and b, trainable(params), select(params, selector))
    if not any(jax.tree.leaves(mask)):
        raise InputError(f"The mask {selector!r} matches nothing that can be trained")
    return mask


def keep(params: PyTree, mask: PyTree) -> PyTree:
    """`params` with None in place of each leaf whose `mask` is False."""
    return jax.tree.map(lambda leaf, kept: leaf if kept else None, params, mask)


def free(params: PyTree) -> PyTree:
    """`params` with None in place of each leaf that is not `trainable`."""
    return keep(params, trainable(params))


def merge(params: PyTree, part: PyTree) -> PyTree:
    """`params` with its leaves replaced by those that `part`, a result of `keep`, has."""
    return jax.tree.map(lambda old, new: old if new is None else new, params, part)


def _paths(params: PyTree) -> PyTree:
    return jax.tree.map_with_path(
        lambda path, _: jax.tree_util.keystr(path, simple=True, separator="/"), params
    )
