"""Matrix products and convolutions in a narrow type, except those that read a function's input.

Casting the weights cannot do that: with exact inputs, every later layer is promoted to their type.
So the function is traced, and each value is marked by how far it is from the input.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import primitives
from jax.typing import DTypeLike

from metalearn._rewriting.convolution import Convolution
from metalearn._rewriting.programs import CONSTANT, INPUT, Marks, Rule, rewrite
from metalearn.base import PyTree

_HIDDEN = INPUT + 1
_PRODUCTS = primitives.dot_general_p, primitives.conv_general_dilated_p


def with_narrow_products(function: Callable[[PyTree], Any], x: PyTree, dtype: DTypeLike) -> Any:
    """`function(x)`, with the float32 products after its first layer in `dtype`."""
    return rewrite(_narrowing(jnp.dtype(dtype)), function, x)[0]


@functools.cache
def _narrowing(dtype: DTypeLike) -> Rule:
    def rule(equation: Any, ins: Marks) -> tuple[list[Any] | None, int]:
        mark, operation = max(ins, default=CONSTANT), equation.params.get("operation")
        if equation.primitive not in _PRODUCTS and not isinstance(operation, Convolution):
            joins_input = equation.primitive is primitives.concatenate_p and INPUT in ins
            return None, INPUT if joins_input else mark
        if INPUT in ins:
            return None, _HIDDEN
        wide = all(v.aval.dtype == jnp.float32 != dtype for v in equation.invars)
        return _in_type(equation, dtype) if wide else None, mark

    return rule


def _in_type(product: Any, dtype: DTypeLike) -> list[Any]:
    """The equations that cast `product`'s two operands to `dtype`, and its result back."""

    def narrow(a: Array, b: Array) -> Array:
        typed = {"preferred_element_type": dtype} if product.primitive in _PRODUCTS else {}
        result = product.primitive.bind(a.astype(dtype), b.astype(dtype), **product.params | typed)
        return result.astype(product.outvars[0].aval.dtype)

    (a, b), outvars = product.invars, product.outvars
    first, second, *middle, last = jax.make_jaxpr(narrow)(a.aval, b.aval).eqns
    casts = first.replace(invars=[a]), second.replace(invars=[b])
    return [*casts, *middle, last.replace(outvars=outvars)]
