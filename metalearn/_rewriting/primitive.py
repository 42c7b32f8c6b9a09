"""One primitive for operations that have a form of their own on a CPU.

An operation relates a few arrays: its result, then its operands. If it is linear in an operand,
then that operand's cotangent is another function of the same arrays. So the primitive computes
any one of them, its `slot`, from the others, and every derivative of it is the primitive again.
Only when the program is lowered is a form chosen: the operation's own for a CPU, and for any
other device the equation that the user wrote. A gradient stores operands alone, as it would there.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core
from jax.interpreters import ad, batching, mlir

operation_p = core.Primitive("metalearn_operation")


@dataclasses.dataclass(frozen=True)
class Operation:
    """An equation of JAX, with a form for a CPU.

    Attributes:
        settings: The items of the equation's params.
        shapes: Of the result, and then of each operand.
    """

    settings: tuple[tuple[str, Any], ...] = dataclasses.field(repr=False)
    shapes: tuple[tuple[int, ...], ...]

    linear: ClassVar[int]
    """In how many of the first operands it is linear. With none, `jvp` gives its derivative."""

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.settings)

    def as_written(self, *operands: Array) -> Array:
        """The result, by JAX's own primitive."""
        raise NotImplementedError

    def on_cpu(self, slot: int, *others: Array) -> Array:
        """The result (slot 0) or an operand's cotangent, from the other arrays in their order."""
        raise NotImplementedError

    def jvp(self, operand: Array, tangent: Array) -> tuple[Array, Array]:
        """The result and its tangent, for an operation that is not linear."""
        raise NotImplementedError

    def __call__(self, *operands: Array) -> Array:
        return operation_p.bind(*operands, operation=self, slot=0, axes=())


class _Axis(NamedTuple):
    """A leading axis that `vmap` added, and which of the operation's arrays have it."""

    size: int
    held: tuple[bool, ...]


def _without(items: Sequence[Any], index: int) -> tuple[Any, ...]:
    return *items[:index], *items[index + 1 :]


def _mapped(function: Callable[..., Array], slot: int, axes: Sequence[_Axis]) -> Any:
    """`function`, which computes `slot`, over the `axes`. It sums over those that `slot` lacks."""
    if not axes:
        return function
    held = axes[0].held
    in_axes = tuple(0 if has else None for has in _without(held, slot))
    each = jax.vmap(_mapped(function, slot, axes[1:]), in_axes)
    return each if held[slot] else lambda *others: each(*others).sum(0)


def _zeros(*others: Array, operation: Operation, slot: int, axes: Sequence[_Axis]) -> Array:
    """An array like the result, also in how it is shared among devices."""
    shape = operation.shapes[slot]
    return _mapped(lambda first, *_: jnp.zeros_like(first, shape=shape), slot, axes)(*others)


def _on_cpu(*others: Array, operation: Operation, slot: int, axes: Sequence[_Axis]) -> Array:
    return _mapped(functools.partial(operation.on_cpu, slot), slot, axes)(*others)


def _as_written(*others: Array, operation: Operation, slot: int, axes: Sequence[_Axis]) -> Array:
    function = _mapped(operation.as_written, 0, axes)
    if slot == 0:
        return function(*others)
    cotangent, before, after = others[0], others[1:slot], others[slot:]
    like = _zeros(*others, operation=operation, slot=slot, axes=axes)
    return jax.linear_transpose(lambda x: function(*before, x, *after), like)(cotangent)[0]


@operation_p.def_abstract_eval
def _abstract(*others: Any, **params: Any) -> Any:
    return jax.make_jaxpr(functools.partial(_zeros, **params))(*others).out_avals[0]


@functools.partial(jax.jit, static_argnames=("operation", "slot", "axes"))
def _compiled(*others: Array, **params: Any) -> Array:
    return operation_p.bind(*others, **params)


@operation_p.def_impl
def _run(*others: Array, **params: Any) -> Array:
    with jax.disable_jit(False):
        return _compiled(*others, **params)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> tuple[Array, Any]:
    operation = params["operation"]
    if not operation.linear:
        both = functools.reduce(lambda inner, _: jax.vmap(inner), params["axes"], operation.jvp)
        return both(*primals, ad.instantiate_zeros(*tangents))
    result = operation_p.bind(*primals, **params)
    terms = [
        operation_p.bind(*primals[:i], tangent, *primals[i + 1 :], **params)
        for i, tangent in enumerate(tangents[: operation.linear])
        if not isinstance(tangent, ad.Zero)
    ]
    return result, functools.reduce(jnp.add, terms) if terms else jnp.zeros_like(result)


def _transpose(cotangent: Any, *others: Any, slot: int, **params: Any) -> list[Array | None]:
    if isinstance(cotangent, ad.Zero):
        return [None] * len(others)
    arrays = *others[:slot], cotangent, *others[slot:]
    wanted = list(map(ad.is_undefined_primal, arrays)).index(True)
    result = operation_p.bind(*_without(arrays, wanted), slot=wanted, **params)
    return [result if ad.is_undefined_primal(other) else None for other in others]


def _batch(
    axis: Any, others: Sequence[Array], places: Sequence[int | None], **params: Any
) -> tuple[Array, int | None]:
    held, slot = [place is not None for place in places], params["slot"]
    if not any(held):
        return operation_p.bind(*others, **params), None
    if axis.explicit_mesh_axis:  # The forms for a CPU do not say how their reshapes are shared.
        written = functools.partial(_as_written, **params)
        return jax.vmap(written, tuple(places))(*others), 0
    others = [
        x if i is None else jnp.moveaxis(x, i, 0) for x, i in zip(others, places, strict=True)
    ]
    axes = _Axis(axis.size, (*held[:slot], True, *held[slot:])), *params["axes"]
    return operation_p.bind(*others, **params | {"axes": axes}), 0


ad.primitive_jvps[operation_p] = _jvp
ad.primitive_transposes[operation_p] = _transpose
batching.fancy_primitive_batchers[operation_p] = _batch
mlir.register_lowering(operation_p, mlir.lower_fun(_as_written, multiple_results=False))
mlir.register_lowering(operation_p, mlir.lower_fun(_on_cpu, multiple_results=False), "cpu")
