"""Linen, NNX and Equinox networks as a `Model`.

Every adapter's params are nested dicts of arrays. Normalisation statistics travel under the key
"batch_stats", and a Linen module's other collections under "fixed_collections". No learner and
no training step changes either.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
from flax import linen, nnx, traverse_util
from jax import Array, lax

from metalearn._extras import import_extra
from metalearn.base import Model, PyTree


def from_linen(module: linen.Module, variables: PyTree = None) -> Model:
    """Wraps a Linen module whose `__call__` takes a batch [n, ...].

    BatchNorm layers always use their stored statistics, and Dropout layers and attention's dropout
    are on exactly when `apply` has a key, whatever the module asks of them.

    Args:
        module: The network. An argument named `train`, `training`, `is_training` or
            `deterministic` is filled in.
        variables: Pretrained variables for `init` to return, as `module.init` gives them.
    """
    if variables and "params" not in variables and "batch_stats" not in variables:
        raise ValueError(
            'variables must be a dict of collections, such as {"params": ..., "batch_stats": ...}, '
            f"but its keys are {list(variables)}"
        )

    def init(key: Array, x: PyTree) -> PyTree:
        with linen.intercept_methods(_linen_modes(dropout=False)):
            made = variables or module.init(key, x, **_mode_arguments(module, training=False))
        others: dict[str, Any] = dict(linen.FrozenDict(made).unfreeze())
        params = {name: others.pop(name) for name in ("params", "batch_stats") if name in others}
        return params | {"fixed_collections": others} if others else params

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        params = {k: v if k == "params" else lax.stop_gradient(v) for k, v in params.items()}
        params |= params.pop("fixed_collections", {})
        training = key is not None
        # Linen serves any other stream, such as one for stochastic depth, from "params".
        rngs = None if key is None else {"dropout": key, "params": jax.random.fold_in(key, 1)}
        with linen.intercept_methods(_linen_modes(dropout=training)):
            return module.apply(params, x, rngs=rngs, **_mode_arguments(module, training))

    return Model(init, apply)


def from_nnx(constructor: Callable[..., nnx.Module]) -> Model:
    """Wraps an NNX module whose `__call__` takes a batch [n, ...].

    Args:
        constructor: `(rngs: nnx.Rngs) -> module`. Variables other than `Param` and `BatchStat`
            are constants of the model. For a pretrained module, pass `lambda rngs: module`.
    """
    if isinstance(constructor, nnx.Module):
        raise TypeError("from_nnx takes a constructor. For a built module: lambda rngs: module")
    parts: Any = nnx.split(
        _construct(constructor, "rngs", nnx.Rngs(0)), nnx.Param, nnx.BatchStat, ...
    )
    graph, weights, statistics, constants = parts

    def init(key: Array, x: PyTree) -> PyTree:
        del x
        module = _construct(constructor, "rngs", nnx.Rngs(key))
        return _variables(*nnx.state(module, nnx.Param, nnx.BatchStat))

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        module: Any = nnx.merge(graph, *_fill(params, weights, statistics), constants, copy=True)
        module.eval()
        module.set_attributes(deterministic=key is None, raise_if_not_found=False)
        for i, (_, node) in enumerate(list(nnx.iter_graph(module))):
            if isinstance(node, nnx.BatchNorm):
                object.__setattr__(node, "__class__", _with_stored_statistics(type(node)))
            elif isinstance(node, nnx.RngKey) and key is not None:
                node[...] = jax.random.fold_in(_typed(key), i)
        arguments = _mode_arguments(module, training=key is not None)
        if _accepts(module, "rngs"):
            arguments["rngs"] = nnx.Rngs(0 if key is None else key)
        return module(x, **arguments)

    return Model(init, apply)


def from_equinox(constructor: Callable[..., Any]) -> Model:
    """Wraps an Equinox module whose `__call__` takes one example; `apply` maps it over a batch.

    Args:
        constructor: `(key) -> module`. For a module with state, such as BatchNorm, it returns
            `(module, state)` as `equinox.nn.make_with_state` does, and the module is called
            as `module(x, state) -> (outputs, state)`.
    """
    equinox = import_extra("equinox", "equinox")
    if isinstance(constructor, equinox.Module):
        raise TypeError("from_equinox takes a constructor. For a built module: lambda key: module")

    def build(key: Array) -> tuple[PyTree, PyTree]:
        made = _construct(constructor, "key", key)
        pair = made if isinstance(made, tuple) else (made, None)
        return equinox.partition(pair, equinox.is_inexact_array)

    (weights, statistics), constants = build(jax.random.key(0))

    def init(key: Array, x: PyTree) -> PyTree:
        del x
        return _variables(*build(key)[0])

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        module, state = equinox.combine(_fill(params, weights, statistics), constants)
        module = equinox.nn.inference_mode(module)
        if key is not None:
            module = jax.tree.map(
                lambda node: equinox.nn.inference_mode(node, False) if is_dropout(node) else node,
                module,
                is_leaf=is_dropout,
            )

        modes = _mode_arguments(module, training=key is not None)

        def one(x: PyTree, key: Array) -> Any:
            arguments = modes | {"key": key} if _accepts(module, "key") else modes
            return module(x, **arguments) if state is None else module(x, state, **arguments)[0]

        if key is None:  # Many modules split their key whether or not they go on to use it.
            return jax.vmap(one, (0, None))(x, jax.random.key(0))
        return jax.vmap(one)(x, jax.random.split(key, len(jax.tree.leaves(x)[0])))

    def is_dropout(node: Any) -> bool:
        return isinstance(node, equinox.nn.Dropout)

    return Model(init, apply)


def _linen_modes(dropout: bool) -> Callable[..., Any]:
    def intercept(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if context.method_name != "__call__":
            return method(*args, **kwargs)
        if isinstance(layer, linen.BatchNorm):
            name, value = "use_running_average", True
        elif isinstance(layer, linen.Dropout | linen.MultiHeadDotProductAttention):
            name, value = "deterministic", not dropout
        else:
            return method(*args, **kwargs)
        signature = inspect.signature(context.orig_method)
        if name not in signature.parameters:  # A subclass's own method, which calls its parent's.
            return method(*args, **kwargs)
        # Linen refuses a mode given both as a field and as an argument. `layer` is a bound copy.
        object.__setattr__(layer, name, None)
        call = signature.bind(*args, **kwargs)
        call.arguments[name] = value
        return method(*call.args, **call.kwargs)

    return intercept


@functools.cache
def _with_stored_statistics(layer: Any) -> type:
    """A subclass of the NNX BatchNorm class `layer` that no argument can put in training mode."""

    def call(self: Any, x: Array, use_running_average: Any = None, **kwargs: Any) -> Array:
        return layer.__call__(self, x, use_running_average=True, **kwargs)

    return type(layer)(layer.__name__, (layer,), {"__call__": call})


def _accepts(module: Any, name: str) -> bool:
    return name in inspect.signature(type(module).__call__).parameters


def _mode_arguments(module: Any, training: bool) -> dict[str, Any]:
    modes = dict.fromkeys(("train", "training", "is_training"), training)
    modes |= dict.fromkeys(("deterministic", "inference"), not training)
    return {name: value for name, value in modes.items() if _accepts(module, name)}


def _construct(constructor: Callable[..., Any], name: str, value: Any) -> Any:
    is_class = isinstance(constructor, type)  # NNX's metaclass hides a class's own signature.
    function = inspect.getattr_static(constructor, "__init__") if is_class else constructor
    if name in inspect.signature(function).parameters:
        return constructor(**{name: value})
    return constructor(value)


def _typed(key: Array) -> Array:
    typed = jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    return key if typed else jax.random.wrap_key_data(key)


def _names(path: Any, tree: PyTree) -> tuple[str, ...]:
    """A leaf's path as dict keys. NNX wraps each array in a variable, whose field is dropped."""
    names = tuple(jax.tree_util.keystr((step,), simple=True) for step in path)
    return names[:-1] if isinstance(tree, nnx.State) else names


def _variables(weights: PyTree, statistics: PyTree) -> dict[str, Any]:
    """Two trees of any node types, as nested dicts."""
    flat = {
        (collection, *_names(path, tree)): leaf
        for collection, tree in (("params", weights), ("batch_stats", statistics))
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
    return traverse_util.unflatten_dict(flat)


def _fill(variables: PyTree, weights: PyTree, statistics: PyTree) -> tuple[PyTree, PyTree]:
    """The inverse of `_variables`, with `weights` and `statistics` as templates."""
    flat = traverse_util.flatten_dict(variables)

    def read(collection: str, template: PyTree) -> PyTree:
        return jax.tree.map_with_path(
            lambda path, _: flat[collection, *_names(path, template)], template
        )

    return read("params", weights), lax.stop_gradient(read("batch_stats", statistics))
