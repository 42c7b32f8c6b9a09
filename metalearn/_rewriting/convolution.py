"""Convolution on a CPU, as matrix products.

XLA's own leaves its fast path when each task has a kernel of its own, and for the kernel's
gradient inside a loop. That is where meta-learning runs it, more than ten times too slowly.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from metalearn._rewriting import winograd
from metalearn._rewriting.primitive import Operation

LARGEST_KERNEL = 128
"""The sum of a kernel's sides, with which the program grows."""

_CHUNK = 2**20
"""The most numbers in the patches of the examples that are taken together, to stay in the cache."""


class Convolution(Operation):
    """`lax.conv_general_dilated`, without groups."""

    linear = 2

    @property
    def multiplications(self) -> int:
        """Those of the textbook algorithm, for any slot."""
        kernel, out = self.shapes[2], self.params["dimension_numbers"].rhs_spec[0]
        return math.prod(self.shapes[0]) * math.prod(kernel) // kernel[out]

    def as_written(self, *operands: Array) -> Array:
        return lax.conv_general_dilated_p.bind(*operands, **self.params)

    def on_cpu(self, slot: int, *others: Array) -> Array:
        x, kernel, y = self.params["dimension_numbers"]
        orders = [(y[0], *y[2:], y[1]), (x[0], *x[2:], x[1]), (*kernel[2:], kernel[1], kernel[0])]
        shapes = [tuple(s[i] for i in order) for s, order in zip(self.shapes, orders, strict=True)]
        back = np.argsort(orders.pop(slot))
        a, b = map(jnp.transpose, others, orders)
        size = max(1, _CHUNK // (math.prod(shapes[0][1:-1]) * math.prod(shapes[2][:-1])))
        forward = functools.partial(_convolve, **self._geometry())
        if slot == 0:
            result = _by_chunks(lambda x: forward(x, b), a, size)
        elif slot == 1:
            result = _by_chunks(lambda y: self._to_input(y, b, shapes[1][1:]), a, size)
        else:
            result = _summed(
                lambda y, x: _back(functools.partial(forward, x), shapes[2], y), a, b, size
            )
        return result.transpose(back)

    def _geometry(self) -> dict[str, Any]:
        names = "window_strides", "padding", "lhs_dilation", "rhs_dilation"
        return {name: self.params[name] for name in names}

    def _to_input(self, y: Array, kernel: Array, shape: tuple[int, ...]) -> Array:
        """The cotangent [n, *shape] of the input, for the result's `y` [n, ..., out]."""
        geometry = self._geometry()
        if {*geometry["window_strides"], *geometry["lhs_dilation"]} != {1} or 2 * shape[
            -1
        ] < y.shape[-1]:
            return _back(lambda x: _convolve(x, kernel, **geometry), (len(y), *shape), y)
        # It is a convolution again, which gathers patches where the transpose would scatter them.
        spans = [(k - 1) * d for k, d in zip(kernel.shape, geometry["rhs_dilation"], strict=False)]
        padding = [(s - lo, s - hi) for s, (lo, hi) in zip(spans, geometry["padding"], strict=True)]
        flipped = jnp.flip(kernel, range(len(spans))).swapaxes(-1, -2)
        return _convolve(y, flipped, **geometry | {"padding": padding})


def multiplications(equation: Any) -> int:
    """Those of an `equation` that is an exchanged convolution or its derivative. Otherwise 0."""
    operation = equation.params.get("operation")
    if not isinstance(operation, Convolution):
        return 0
    return operation.multiplications * math.prod(axis.size for axis in equation.params["axes"])


def _convolve(
    x: Array,
    kernel: Array,
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
) -> Array:
    """[n, ..., out] for `x` [n, ..., in] and `kernel` [..., in, out]."""
    edges = [(*ends, gap - 1) for ends, gap in zip(padding, lhs_dilation, strict=True)]
    x = lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
    if {*window_strides, *rhs_dilation} == {1} and winograd.is_faster(x, kernel):
        return winograd.convolve(x, kernel)
    for axis in range(x.ndim - 2, 0, -1):  # One axis at a time takes kh + kw slices, not kh × kw.
        starts = range(0, kernel.shape[axis - 1] * rhs_dilation[axis - 1], rhs_dilation[axis - 1])
        span, stride = x.shape[axis] - starts[-1], window_strides[axis - 1]
        x = jnp.concatenate([lax.slice_in_dim(x, i, i + span, stride, axis) for i in starts], -1)
    product = x.reshape(-1, x.shape[-1]) @ kernel.reshape(x.shape[-1], -1)
    return product.reshape(*x.shape[:-1], -1)


def _back(linear: Callable[[Array], Array], shape: Sequence[int], cotangent: Array) -> Array:
    """The transpose of a `linear` function of an array of this `shape`, on `cotangent`."""
    return jax.vjp(linear, jnp.zeros_like(cotangent, shape=shape))[1](cotangent)[0]


def _by_chunks(function: Callable[[Array], Array], x: Array, size: int) -> Array:
    """`function(x)`, on at most `size` rows at a time."""
    if len(x) <= 2 * size:
        return function(x)
    rest = len(x) % size
    results = lax.map(function, x[rest:].reshape(-1, size, *x.shape[1:]))
    results = lax.collapse(results, 0, 2)
    return jnp.concatenate([function(x[:rest]), results]) if rest else results


def _summed(function: Callable[[Array, Array], Array], a: Array, b: Array, size: int) -> Array:
    """`function(a, b)`, which is a sum over their rows, on at most `size` rows at a time."""
    if len(a) <= 2 * size:
        return function(a, b)
    first = len(a) % size or size
    chunks = [x[first:].reshape(-1, size, *x.shape[1:]) for x in (a, b)]
    start = function(a[:first], b[:first])
    return lax.scan(lambda total, chunk: (total + function(*chunk), None), start, chunks)[0]
