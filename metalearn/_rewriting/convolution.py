"""Convolution on a CPU, as matrix products.

XLA's own leaves its fast path when each task has a kernel of its own, and for the kernel's
gradient inside a loop. That is where meta-learning runs it, more than ten times too slowly.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from metalearn._rewriting import winograd
from metalearn._rewriting.primitive import Operation

LARGEST_KERNEL = 128
"""The sum of a kernel's sides, with which the program grows."""

_CHUNK = 2**20
"""The numbers in the patches of the examples that are taken together, to stay in the cache."""
_KERNELS = 4
"""A chunk has at least this many times a kernel's numbers, since each chunk reads all of those."""


class Convolution(Operation):
    """`lax.conv_general_dilated`, without groups."""

    linear = 2

    def as_written(self, *operands: Array) -> Array:
        return lax.conv_general_dilated_p.bind(*operands, **self.params)

    def on_cpu(self, slot: int, *others: Array) -> Array:
        params, dtype = self.params, others[0].dtype
        x, kernel, y = params["dimension_numbers"]
        orders = [(y[0], *y[2:], y[1]), (x[0], *x[2:], x[1]), (*kernel[2:], kernel[1], kernel[0])]
        y, x, kernel = ([s[i] for i in o] for s, o in zip(self.shapes, orders, strict=True))
        back = np.argsort(orders.pop(slot))
        wide = (array.astype(jnp.promote_types(dtype, jnp.float32)) for array in others)
        a, b = map(jnp.transpose, wide, orders)

        layer = _Layer(dtype, *(params[name] for name in _Layer._fields[1:]))
        size = _chunk_size(y, kernel)
        if slot == 0:
            result = _by_chunks(lambda part: layer.convolve(part, b), a, size)
        elif slot == 1:
            result = _by_chunks(lambda part: layer.to_input(part, b, x[1:]), a, size)
        else:
            result = _summed(functools.partial(layer.to_kernel, shape=kernel), a, b, size)
        return result.transpose(back).astype(dtype)


def multiplications(equation: Any) -> int:
    """Those of an exchanged convolution or its derivative. Any other `equation` has 0."""
    operation = equation.params.get("operation")
    if not isinstance(operation, Convolution):
        return 0
    (y, _, kernel), axes = operation.shapes, equation.params["axes"]
    out = kernel[operation.params["dimension_numbers"].rhs_spec[0]]
    return math.prod([*y, *kernel, *(axis.size for axis in axes)]) // out


class _Layer(NamedTuple):
    """A convolution from `x` [n, ..., in] and `kernel` [..., in, out] to `y` [n, ..., out].

    Only the operands of its matrix products are in `dtype`, if that is narrower than the arrays.
    """

    dtype: DTypeLike
    window_strides: Sequence[int]
    padding: Sequence[tuple[int, int]]
    lhs_dilation: Sequence[int]
    rhs_dilation: Sequence[int]

    def product(self, a: Array, b: Array) -> Array:
        narrow = a.astype(self.dtype), b.astype(self.dtype)
        return jnp.matmul(*narrow, preferred_element_type=a.dtype)

    def convolve(self, x: Array, kernel: Array) -> Array:
        edges = [
            (*ends, gap - 1) for ends, gap in zip(self.padding, self.lhs_dilation, strict=True)
        ]
        x = lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
        if {*self.window_strides, *self.rhs_dilation} == {1} and winograd.is_faster(x, kernel):
            return winograd.convolve(x, kernel, self.product)
        for axis in reversed(range(x.ndim - 2)):  # So there are kh + kw slices, and not kh × kw.
            starts = range(0, kernel.shape[axis] * self.rhs_dilation[axis], self.rhs_dilation[axis])
            span, stride = x.shape[axis + 1] - starts[-1], self.window_strides[axis]
            shifts = [lax.slice_in_dim(x, i, i + span, stride, axis + 1) for i in starts]
            x = jnp.concatenate(shifts, -1)
        y = self.product(x.reshape(-1, x.shape[-1]), kernel.reshape(x.shape[-1], -1))
        return y.reshape(*x.shape[:-1], -1)

    def to_input(self, y: Array, kernel: Array, shape: Sequence[int]) -> Array:
        """The cotangent [n, *shape] of `x`, for that of `y`."""
        if {*self.window_strides, *self.lhs_dilation} != {1} or 2 * shape[-1] < y.shape[-1]:
            return _back(lambda x: self.convolve(x, kernel), (len(y), *shape), y)
        # It is a convolution again, which gathers patches where the transpose would scatter them.
        spans = [(k - 1) * gap for k, gap in zip(kernel.shape, self.rhs_dilation, strict=False)]
        padding = [(s - low, s - high) for s, (low, high) in zip(spans, self.padding, strict=True)]
        flipped = jnp.flip(kernel, range(len(spans))).swapaxes(-1, -2)
        return self._replace(padding=padding).convolve(y, flipped)

    def to_kernel(self, y: Array, x: Array, shape: Sequence[int]) -> Array:
        """The cotangent of the kernel, which has this `shape`, for that of `y`."""
        return _back(functools.partial(self.convolve, x), shape, y)


def _back(linear: Callable[[Array], Array], shape: Sequence[int], cotangent: Array) -> Array:
    """The transpose of a `linear` function of an array of this `shape`, on `cotangent`."""
    return jax.vjp(linear, jnp.zeros_like(cotangent, shape=shape))[1](cotangent)[0]


def _chunk_size(y: Sequence[int], kernel: Sequence[int]) -> int:
    """How many examples to take together, for a result and a kernel of these shapes."""
    patch = math.prod(kernel[:-1])
    size = max(1, max(_CHUNK, _KERNELS * math.prod(kernel)) // (patch * math.prod(y[1:-1])))
    # A loop copies its results, which pays only if the patches are many, and far larger.
    return size if y[0] > 2 * size and patch > 2 * y[-1] else y[0]


def _by_chunks(function: Callable[[Array], Array], x: Array, size: int) -> Array:
    """`function(x)`, which treats each row alone, on about `size` rows at a time."""
    if len(x) == size:
        return function(x)
    return lax.collapse(lax.map(function, _chunks(x, size)), 0, 2)[: len(x)]


def _summed(function: Callable[[Array, Array], Array], a: Array, b: Array, size: int) -> Array:
    """`function(a, b)`, which is a sum of their rows' products, on about `size` rows at a time."""
    if len(a) == size:
        return function(a, b)
    start = jnp.zeros_like(a, shape=jax.eval_shape(function, a, b).shape)
    chunks = _chunks(a, size), _chunks(b, size)
    return lax.scan(lambda total, chunk: (total + function(*chunk), None), start, chunks)[0]


def _chunks(x: Array, size: int) -> Array:
    """[chunks, about `size`, ...] for `x` [n, ...], with as few rows of zeros added as can be."""
    size = min(range(-(-size // 2), 2 * size), key=lambda s: (-len(x) % s, abs(s - size)))
    x = jnp.pad(x, [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1))
    return x.reshape(-1, size, *x.shape[1:])
