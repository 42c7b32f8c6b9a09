"""Pooling on a CPU, as sums and maxima of strided slices.

XLA's own loops over windows are not vectorised, and its gradient of a maximum is a scatter.
"""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import primitives

from metalearn._rewriting.primitive import Operation

KEEP_POOLED = jax.checkpoint_policies.save_only_these_names("pooled")
"""For `jax.checkpoint`: little is stored, and yet no convolution before a pooling runs again."""

LARGEST_WINDOW = 64
"""The program grows with the number of places in a window."""


class _Windows(Operation):
    """An operation with the params of `lax.reduce_window`, and no dilation."""

    def places(self, x: Array, fill: float) -> list[Array]:
        """For each place in a window, in row-major order, every window's value there."""
        params = self.params
        x = lax.pad(x, jnp.array(fill, x.dtype), [(a, b, 0) for a, b in params["padding"]])
        strides, counts = params["window_strides"], self.shapes[0]

        def at(place: tuple[int, ...]) -> Array:
            ends = [i + (n - 1) * s + 1 for i, n, s in zip(place, counts, strides, strict=True)]
            return lax.slice(x, place, ends, strides)

        return list(map(at, itertools.product(*map(range, params["window_dimensions"]))))

    def spread(self, y: Array, winner: Array | None = None) -> Array:
        """The transpose of `places`: each window's `y` goes to its `winner`, or to every place.

        One stride's places make a block, whose windows lie side by side. Windows that overlap
        have several blocks.
        """
        params = self.params
        sizes, strides = params["window_dimensions"], params["window_strides"]
        full = [n * stride for n, stride in zip(y.shape, strides, strict=True)]
        within = range(1, 2 * y.ndim, 2)
        numbers = np.arange(math.prod(sizes), dtype=np.int8).reshape(sizes)
        numbers = np.pad(numbers, [(0, stride) for stride in strides], constant_values=-1)

        def block(first: tuple[int, ...]) -> Array:
            place = numbers[tuple(slice(i, i + n) for i, n in zip(first, strides, strict=True))]
            place = np.expand_dims(place, tuple(range(0, 2 * y.ndim, 2)))
            taken = place >= 0 if winner is None else place == jnp.expand_dims(winner, within)
            values = jnp.where(taken, jnp.expand_dims(y, within), 0).reshape(full)
            lows = [start - low for start, (low, _) in zip(first, params["padding"], strict=True)]
            spans = zip(lows, full, self.shapes[1], strict=True)
            return lax.pad(values, np.zeros((), y.dtype), [(a, m - n - a, 0) for a, n, m in spans])

        firsts = itertools.product(*(range(0, n, s) for n, s in zip(sizes, strides, strict=True)))
        return functools.reduce(jnp.add, map(block, firsts))


class SumPool(_Windows):
    """The sum of each window, of which average pooling is made."""

    linear = 1

    def as_written(self, *operands: Array) -> Array:
        return primitives.reduce_window_sum_p.bind(*operands, **self.params)

    def on_cpu(self, slot: int, *others: Array) -> Array:
        (given,) = others
        if slot == 0:
            return functools.reduce(jnp.add, self.places(given, 0))
        return self.spread(given)


class MaxPool(_Windows):
    """The maximum of each window. As in XLA, the first of equal values gets the derivative."""

    linear = 0

    def as_written(self, *operands: Array) -> Array:
        return primitives.reduce_window_max_p.bind(*operands, **self.params)

    def on_cpu(self, slot: int, *others: Array) -> Array:
        return functools.reduce(jnp.maximum, self.places(others[0], -math.inf))

    def jvp(self, operand: Array, tangent: Array) -> tuple[Array, Array]:
        top, still = self(operand), lax.stop_gradient(operand)
        top, winner = checkpoint_name((top, _winner(self, still, lax.stop_gradient(top))), "pooled")
        chosen = _Chosen(self.settings, (*self.shapes, operand.shape, winner.shape))
        return top, chosen(tangent, still, winner)


class _Chosen(_Windows):
    """Each window's tangent at its maximum. A CPU reads the winners, and others the operand."""

    linear = 1

    def as_written(self, *operands: Array) -> Array:
        params = self.params | {"select_prim": lax.ge_p}
        return primitives.select_and_gather_add_p.bind(*operands[:2], **params)

    def on_cpu(self, slot: int, *others: Array) -> Array:
        given, _, winner = others
        if slot == 0:
            picked = [jnp.where(winner == i, x, 0) for i, x in enumerate(self.places(given, 0))]
            return functools.reduce(jnp.add, picked)
        return self.spread(given, winner)


@functools.partial(jax.jit, static_argnums=0)
def _winner(windows: _Windows, x: Array, top: Array) -> Array:
    """The first place in each window of `x` at which it is `top`."""
    *others, _ = windows.places(x, -math.inf)
    winner = jnp.full_like(top, len(others), jnp.int8)
    for place, values in reversed(list(enumerate(others))):
        winner = jnp.where(values == top, place, winner)
    return winner
