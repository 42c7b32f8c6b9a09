"""Flax NNX modules."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx
from jax import Array

from metalearn._rewriting.exchange import fast_convolutions
from metalearn.adapters.batches import Batch, Pass, are_initial, check_chosen
from metalearn.adapters.modules import accepts, as_dicts, construct, fill, mode_arguments
from metalearn.base import Model, PyTree
from metalearn.errors import InputError


def from_nnx(constructor: Callable[..., nnx.Module]) -> Model:
    """Wraps an NNX module whose `__call__` takes a batch [n, ...].

    Args:
        constructor: `(rngs: nnx.Rngs) -> module`. Variables other than `Param` and `BatchStat`
            are constants of the model. For a pretrained module, pass `lambda rngs: module`.
    """
    if isinstance(constructor, nnx.Module):
        raise TypeError("from_nnx takes a constructor. For a built module: lambda rngs: module")
    with jax.core.eval_context():  # So that the statistics are known inside `jit` too.
        graph, weights, statistics, constants = _parts(constructor)
    untrained = are_initial(statistics)

    def init(key: Array, x: PyTree) -> PyTree:
        if untrained:
            check_chosen()
        module = construct(constructor, "rngs", nnx.Rngs(key))
        return as_dicts(*nnx.state(module, nnx.Param, nnx.BatchStat))

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        module: Any = nnx.merge(graph, *fill(params, weights, statistics), constants, copy=True)
        batch = Pass(x) if isinstance(x, Batch) else None
        _set_modes(module, key, batch)
        arguments = mode_arguments(module, training=key is not None)
        if accepts(module, "rngs"):
            arguments["rngs"] = nnx.Rngs(0 if key is None else key)
        if batch is None:
            return module(x, **arguments)
        outputs = module(x.x, **arguments)
        return outputs, as_dicts(None, nnx.state(module, nnx.BatchStat))["batch_stats"]

    return fast_convolutions(Model(init, apply))


def to_nnx(
    constructor: Callable[..., nnx.Module], solution: PyTree, *, stored: bool = False
) -> nnx.Module:
    """The module of `from_nnx(constructor)`, in evaluation mode, with a `solution`'s weights.

    `solution` is any params of that model, such as what MAML's `adapt` returns. Untrained
    BatchNorm statistics are refused, unless `stored` says that the learner used them as they are.
    """
    graph, weights, statistics, constants = _parts(constructor)
    module: Any = nnx.merge(graph, *fill(solution, weights, statistics), constants, copy=True)
    module.eval()
    if not stored and are_initial(solution.get("batch_stats")):
        raise InputError(
            "This solution's BatchNorm statistics are untrained, and normalise nothing. Only one "
            "from batch_norm(build, model, 'support') carries its own. stored=True keeps these."
        )
    return module


def _parts(constructor: Callable[..., nnx.Module]) -> Any:
    return nnx.split(construct(constructor, "rngs", nnx.Rngs(0)), nnx.Param, nnx.BatchStat, ...)


def _set_modes(module: nnx.Module, key: Array | None, batch: Pass | None) -> None:
    """Switches dropout on if there is a `key`, and BatchNorm to a `batch` if there is one."""
    module.eval()
    module.set_attributes(deterministic=key is None, raise_if_not_found=False)
    for i, (_, node) in enumerate(list(nnx.iter_graph(module))):
        if isinstance(node, nnx.BatchNorm):
            object.__setattr__(node, "__class__", _in_fixed_mode(type(node)))
            object.__setattr__(node, "batch_pass", batch)
            node.momentum = 0.0  # So that it stores a batch's statistics alone.
        elif isinstance(node, nnx.RngKey) and key is not None:
            node[...] = jax.random.fold_in(_typed(key), i)


@functools.cache
def _in_fixed_mode(layer: Any) -> type:
    """A subclass of the NNX BatchNorm class `layer` whose mode no argument can change."""

    def call(self: Any, x: Array, use_running_average: Any = None, **kwargs: Any) -> Array:
        batch = self.batch_pass
        run = functools.partial(layer.__call__, self, x, use_running_average=not batch, **kwargs)
        return batch.normalise(x, run, lambda: jax.tree.leaves(self.mean)[0]) if batch else run()

    return type(layer)(layer.__name__, (layer,), {"__call__": call})


def _typed(key: Array) -> Array:
    typed = jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    return key if typed else jax.random.wrap_key_data(key)
