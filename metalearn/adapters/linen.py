"""Flax Linen modules."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
from flax import linen
from jax import Array, lax

from metalearn._rewriting.exchange import fast_convolutions
from metalearn.adapters.batches import Batch, Pass, are_initial, check_chosen
from metalearn.adapters.modules import mode_arguments
from metalearn.base import Model, PyTree
from metalearn.errors import InputError


def from_linen(module: linen.Module, variables: PyTree = None) -> Model:
    """Wraps a Linen module whose `__call__` takes a batch [n, ...].

    Whatever the module asks, BatchNorm layers use their stored statistics unless `batch_norm` says
    otherwise, and Dropout layers and attention's dropout are on exactly when `apply` has a key.

    Args:
        module: The network. An argument named `train`, `training`, `is_training` or
            `deterministic` is filled in.
        variables: Pretrained variables for `init` to return, as `module.init` gives them.
    """
    if variables and "params" not in variables and "batch_stats" not in variables:
        raise InputError(
            'variables must be a dict of collections, such as {"params": ..., "batch_stats": ...}, '
            f"but its keys are {list(variables)}"
        )

    def init(key: Array, x: PyTree) -> PyTree:
        with linen.intercept_methods(_modes(dropout=False)):
            made = variables or module.init(key, x, **mode_arguments(module, training=False))
        others: dict[str, Any] = dict(linen.FrozenDict(made).unfreeze())
        params = {name: others.pop(name) for name in ("params", "batch_stats") if name in others}
        if "batch_stats" in params and (not variables or are_initial(params["batch_stats"])):
            check_chosen()
        return params | {"fixed_collections": others} if others else params

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        params = {k: v if k == "params" else lax.stop_gradient(v) for k, v in params.items()}
        params |= params.pop("fixed_collections", {})
        training = key is not None
        # Linen serves any other stream, such as one for stochastic depth, from "params".
        rngs = None if key is None else {"dropout": key, "params": jax.random.fold_in(key, 1)}
        arguments = {"rngs": rngs, **mode_arguments(module, training)}
        if not isinstance(x, Batch):
            with linen.intercept_methods(_modes(dropout=training)):
                return module.apply(params, x, **arguments)
        with linen.intercept_methods(_modes(dropout=training, batch=Pass(x))):
            outputs, state = module.apply(params, x.x, mutable="batch_stats", **arguments)
        return outputs, state["batch_stats"]

    return fast_convolutions(Model(init, apply))


def _modes(dropout: bool, batch: Pass | None = None) -> Callable[..., Any]:
    def intercept(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if context.method_name != "__call__":
            return method(*args, **kwargs)
        if isinstance(layer, linen.BatchNorm):
            name, value = "use_running_average", batch is None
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
        if batch is None or not isinstance(layer, linen.BatchNorm):
            return method(*call.args, **call.kwargs)
        object.__setattr__(layer, "momentum", 0.0)  # So that it stores this batch's alone.
        return batch.normalise(
            call.arguments["x"],
            functools.partial(method, *call.args, **call.kwargs),
            lambda: layer.get_variable("batch_stats", "mean"),
        )

    return intercept
