"""What the adapters share: calling a module, and its weights as nested dicts."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx, traverse_util
from jax import lax

from metalearn.base import PyTree
from metalearn.errors import InputError


def accepts(module: Any, name: str) -> bool:
    return name in inspect.signature(type(module).__call__).parameters


def mode_arguments(module: Any, training: bool) -> dict[str, Any]:
    modes = dict.fromkeys(("train", "training", "is_training"), training)
    modes |= dict.fromkeys(("deterministic", "inference"), not training)
    return {name: value for name, value in modes.items() if accepts(module, name)}


def construct(constructor: Callable[..., Any], name: str, value: Any) -> Any:
    is_class = isinstance(constructor, type)  # NNX's metaclass hides a class's own signature.
    function = inspect.getattr_static(constructor, "__init__") if is_class else constructor
    if name in inspect.signature(function).parameters:
        return constructor(**{name: value})
    return constructor(value)


def _names(path: Any, tree: PyTree) -> tuple[str, ...]:
    """A leaf's path as dict keys. NNX wraps each array in a variable, whose field is dropped."""
    names = tuple(jax.tree_util.keystr((step,), simple=True) for step in path)
    return names[:-1] if isinstance(tree, nnx.State) else names


def as_dicts(weights: PyTree, statistics: PyTree) -> dict[str, Any]:
    """Two trees of any node types, as nested dicts."""
    flat = {
        (collection, *_names(path, tree)): leaf
        for collection, tree in (("params", weights), ("batch_stats", statistics))
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
    return traverse_util.unflatten_dict(flat)


def fill(variables: PyTree, weights: PyTree, statistics: PyTree) -> tuple[PyTree, PyTree]:
    """The inverse of `as_dicts`, with `weights` and `statistics` as templates."""
    flat = traverse_util.flatten_dict(variables) if isinstance(variables, dict) else {}
    if missing := traverse_util.flatten_dict(as_dicts(weights, statistics)).keys() - flat.keys():
        raise InputError(
            f"These are not this module's params: they lack {'/'.join(min(missing))}. If a "
            'solution is a linear head, the network under it is the learner\'s params["model"], '
            'with the solution\'s "batch_stats" if it has any.'
        )

    def read(collection: str, template: PyTree) -> PyTree:
        return jax.tree.map_with_path(
            lambda path, _: flat[collection, *_names(path, template)], template
        )

    return read("params", weights), lax.stop_gradient(read("batch_stats", statistics))
