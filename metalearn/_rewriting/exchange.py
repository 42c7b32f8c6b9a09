"""Finding a network's convolutions and pooling, and exchanging them for the `Operation`s."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import primitives

from metalearn._checks import check_model
from metalearn._rewriting.convolution import LARGEST_KERNEL, Convolution
from metalearn._rewriting.pooling import LARGEST_WINDOW, MaxPool, SumPool
from metalearn._rewriting.primitive import Operation, operation_p
from metalearn._rewriting.programs import CONSTANT, Marks, rewrite
from metalearn.base import Model, PyTree

_POOLS = {primitives.reduce_window_max_p: MaxPool, primitives.reduce_window_sum_p: SumPool}


def fast_convolutions(model: Model) -> Model:
    """`model`, with the same params and results, whose convolutions and pooling are fast on a CPU.

    The adapters and the built-in learners do this by themselves. It is needed only to give a
    hand-made `Model` to a learner of your own. Any other device runs the model as it was written.
    """
    check_model(model)
    if isinstance(model.apply, Exchanged):
        return model
    plain = set()

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        def as_written() -> Any:
            return model.apply(params, x, key=key)

        leaves = jax.tree.leaves((params, x, key))
        shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
        if not traced or max(map(len, shapes)) < 3 or shapes in plain:
            return as_written()
        try:
            outputs, changed = rewrite(_exchange, as_written)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            return as_written()  # It looks at values, as it may outside `jit`.
        if not changed:
            plain.add(shapes)
        return outputs

    return Model(model.init, Exchanged(apply))


class Exchanged:
    """Marks a model's `apply` as one that `fast_convolutions` has nothing to add to."""

    def __init__(self, apply: Callable[..., Any]) -> None:
        self._apply = apply

    def __call__(self, params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        return self._apply(params, x, key)


def exchanged(function: Callable[[], Any]) -> Any:
    """`function()`, with its convolutions and pooling exchanged."""
    return rewrite(_exchange, function)[0]


def _exchange(equation: Any, _: Marks) -> tuple[list[Any] | None, int]:
    if (operation := _operation(equation)) is None:
        return None, CONSTANT
    params = {"operation": operation, "slot": 0, "axes": ()}
    return [equation.replace(primitive=operation_p, params=params)], CONSTANT


def _operation(equation: Any) -> Operation | None:
    """The operation that does what `equation` does, if there is one."""
    convolves = equation.primitive is primitives.conv_general_dilated_p
    if not convolves and equation.primitive not in _POOLS:
        return None
    arrays = [variable.aval for variable in (*equation.outvars, *equation.invars)]
    params, shapes = equation.params, tuple(array.shape for array in arrays)
    if not all(map(_is_ordinary, arrays)) or len({array.dtype for array in arrays}) > 1:
        return None
    if convolves:
        sides = [shapes[2][axis] for axis in params["dimension_numbers"].rhs_spec[2:]]
        grouped = params["feature_group_count"] > 1 or params["batch_group_count"] > 1
        settings = tuple((params | {"preferred_element_type": None}).items())
        return None if grouped or sum(sides) > LARGEST_KERNEL else Convolution(settings, shapes)
    dilated = {*params["base_dilation"], *params["window_dilation"]} != {1}
    if dilated or math.prod(params["window_dimensions"]) > LARGEST_WINDOW:
        return None
    return _POOLS[equation.primitive](tuple(params.items()), shapes)


def _is_ordinary(array: Any) -> bool:
    """Whether it holds real numbers, has a known size above zero, and is not split by hand."""
    sized = all(isinstance(side, int) and side > 0 for side in array.shape)
    return sized and jnp.issubdtype(array.dtype, jnp.floating) and not any(array.sharding.spec)
