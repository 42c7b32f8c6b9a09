"""Equinox modules."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from metalearn._extras import import_extra
from metalearn._rewriting.exchange import fast_convolutions
from metalearn.adapters.batches import Batch, are_initial, check_chosen
from metalearn.adapters.modules import accepts, as_dicts, construct, fill, mode_arguments
from metalearn.base import Model, PyTree
from metalearn.errors import InputError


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

    with jax.core.eval_context():  # So that the statistics are known inside `jit` too.
        (weights, statistics), constants = _parts(constructor, jax.random.key(0))
    untrained = are_initial(statistics)

    def init(key: Array, x: PyTree) -> PyTree:
        if untrained:
            check_chosen()
        return as_dicts(*_parts(constructor, key)[0])

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        if isinstance(x, Batch):
            raise InputError(
                "Equinox's BatchNorm cannot leave padding out, so it takes only stored statistics. "
                "Use GroupNorm, or a Flax module."
            )
        module, state = equinox.combine(fill(params, weights, statistics), constants)
        module = equinox.nn.inference_mode(module)
        if key is not None:
            module = jax.tree.map(
                lambda node: equinox.nn.inference_mode(node, False) if is_dropout(node) else node,
                module,
                is_leaf=is_dropout,
            )

        modes = mode_arguments(module, training=key is not None)

        def one(x: PyTree, key: Array) -> Any:
            arguments = modes | {"key": key} if accepts(module, "key") else modes
            return module(x, **arguments) if state is None else module(x, state, **arguments)[0]

        if key is None:  # Many modules split their key whether or not they go on to use it.
            return jax.vmap(one, (0, None))(x, jax.random.key(0))
        return jax.vmap(one)(x, jax.random.split(key, len(jax.tree.leaves(x)[0])))

    def is_dropout(node: Any) -> bool:
        return isinstance(node, equinox.nn.Dropout)

    return fast_convolutions(Model(init, apply))


def to_equinox(constructor: Callable[..., Any], solution: PyTree) -> Any:
    """What `constructor` returns, in inference mode, with a `solution`'s weights.

    `solution` is any params of `from_equinox(constructor)`, such as what MAML's `adapt` returns.
    """
    equinox = import_extra("equinox", "equinox")
    arrays, constants = _parts(constructor, jax.random.key(0))
    module, state = equinox.combine(fill(solution, *arrays), constants)
    module = equinox.nn.inference_mode(module)
    return module if state is None else (module, state)


def _parts(constructor: Callable[..., Any], key: Array) -> tuple[PyTree, PyTree]:
    """The arrays of the pair `(module, state or None)`, and the rest of it."""
    equinox = import_extra("equinox", "equinox")
    made = construct(constructor, "key", key)
    pair = made if isinstance(made, tuple) else (made, None)
    return equinox.partition(pair, equinox.is_inexact_array)
