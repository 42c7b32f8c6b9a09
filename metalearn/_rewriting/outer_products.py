"""A dense layer's weight gradient on a few examples, as a sum of their outer products.

Under `vmap` a CPU makes one library call for each task's small product, and then reads the result
again to update the weights. The sum is plain arithmetic, which XLA fuses with that update.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

from metalearn._rewriting.programs import CONSTANT, Marks, rewrite

_MOST_ROWS = 12
_OVER_ROWS = ((0,), (0,)), ((), ())


def with_outer_products(gradient: Callable[..., Any], *arguments: Any) -> Any:
    """`gradient(*arguments)`, in that form if it is being compiled for a CPU."""
    compiling = isinstance(lax.iota(jnp.int32, 1), jax.core.Tracer)
    if not compiling or jax.default_backend() != "cpu":
        return gradient(*arguments)
    return rewrite(_exchange, lambda: gradient(*arguments))[0]


def _exchange(equation: Any, _: Marks) -> tuple[list[Any] | None, int]:
    if equation.primitive is not core.primitives.dot_general_p:
        return None, CONSTANT
    a, b, result = (variable.aval for variable in (*equation.invars, *equation.outvars))
    rows = a.shape[0] if equation.params["dimension_numbers"] == _OVER_ROWS else None
    thin = isinstance(rows, int) and 0 < rows <= _MOST_ROWS  # In `jax.export` it may be a symbol.
    exact = a.dtype == b.dtype == result.dtype and a.dtype in (jnp.float32, jnp.float64)
    split = jax.sharding.get_abstract_mesh().axis_names
    if split or not (thin and exact and a.ndim == b.ndim == 2):
        return None, CONSTANT
    (call,) = jax.make_jaxpr(_call)(a, b).eqns
    return [call.replace(invars=equation.invars, outvars=equation.outvars)], CONSTANT


@jax.custom_jvp
def _summed(a: Array, b: Array) -> Array:
    """`a.T @ b` [i, o], for `a` [n, i] and `b` [n, o]."""
    a, b = lax.optimization_barrier((a, b))  # Or XLA computes them again for each weight.
    first, *rest = (a[row, :, None] * b[row, None] for row in range(len(a)))
    return sum(rest, first)


_summed.defjvps(lambda da, _, a, b: da.T @ b, lambda db, _, a, b: a.T @ db)
_call = jax.jit(_summed)
