"""Choosing parts of a parameter tree."""

import re
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from metalearn.base import PyTree
from metalearn.errors import InputError, as_input_error

_FIXED = {"batch_stats", "fixed_collections"}
_WRAPPERS = re.compile(r"(model/)?(params/|batch_stats/|fixed_collections/)?")
_EDGE = r"(?:(?<![^/])|(?![^/]))"

Selector: TypeAlias = str | Callable[[PyTree], PyTree] | PyTree
"""A regular expression for whole names in paths such as "params/head/kernel", a tree of bools (or
a prefix of one), or a function from the params to such a tree."""


def select(params: PyTree, selector: Selector) -> PyTree:
    """A tree of bools like `params`, True where `selector` matches.

    A pattern matches whole names, with or without Flax's number: "Dense" and "Dense_1" both match
    `Dense_1`, and neither matches `DenseGeneral`. It looks in the network. What the library adds
    around and beside that is matched only where the pattern spells it out, as in "model/" and
    "inner_lr", or starts with "^". A name that both have means the network's.

    >>> select({"head": {"w": 0.0}, "multihead": {"w": 0.0}}, "head")
    {'head': {'w': True}, 'multihead': {'w': False}}

    Raises:
        InputError: If nothing matches, or a pattern matches only by accident.
    """
    paths = leaf_paths(params)
    if isinstance(selector, str):
        matched = _matched(selector, jax.tree.leaves(paths))
        mask = jax.tree.map(lambda path: path in matched, paths)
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

    return jax.tree.map(is_free, params, leaf_paths(params))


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


def _matched(pattern: str, paths: list[str]) -> set[str]:
    """The `paths` that `pattern` selects, by the rules in `select`."""
    with as_input_error(f"The mask {pattern!r} is not a regular expression", re.error):
        flags = re.compile(pattern).flags
    of_learner = any(path.startswith("model/") for path in paths)
    network = [path for path in paths if path.startswith("model/") or not of_learner]
    own = {path: _WRAPPERS.sub("", path, count=1) for path in network}
    own_names = {name for rest in own.values() for name in rest.split("/")}

    def may_start(path: str, at: int, part: str) -> bool:
        if at >= len(path) - len(own.get(path, "")) - 1 or part.startswith("^"):
            return True
        name = path[at:].lstrip("/").partition("/")[0]
        spelled = f"{name}/" if _WRAPPERS.fullmatch(f"{name}/") else name
        return f"{name}/params" in part or (spelled in part and name not in own_names)

    matched: set[str] = set()
    for part in _alternatives(re.sub(r"^\(\?[a-zA-Z]+\)", "", pattern)):
        whole = re.compile(rf"{_EDGE}(?:{part})(?:_\d+)?{_EDGE}", flags)
        found = {
            path
            for path in paths
            for at in range(len(path))
            if whole.match(path, at) and may_start(path, at, part)
        }
        if not found and (near := [path for path in paths if re.search(part, path, flags)]):
            raise InputError(
                f"The mask {part!r} matches no parameter: in {near[0]} it is only part of a name, "
                "or of what the library adds. Write whole names, with .* for the rest of one, or "
                '"model/" for the whole network.'
            )
        matched |= found
    return matched


def _alternatives(pattern: str) -> list[str]:
    """Those of "a|b" or "(a|b)". Each is judged alone, or "Norm|head" would quietly be "head"."""
    body = re.sub(r"^\((?:\?:|(?!\?))([^()]*)\)$", r"\1", pattern)
    parts = re.findall(r"(?:\\.|\[[^]]*]|\([^()]*\)|[^|])+", body)
    balanced = all(part.count("(") == part.count(")") for part in parts)
    return parts if parts and balanced else [pattern]


def leaf_paths(params: PyTree) -> PyTree:
    """A tree like `params` of each leaf's path, such as "params/head/kernel"."""
    return jax.tree.map_with_path(
        lambda path, _: jax.tree_util.keystr(path, simple=True, separator="/"), params
    )
