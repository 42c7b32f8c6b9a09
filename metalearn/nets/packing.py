"""Rows of unequal lengths in blocks of one size, so that one compilation serves any lengths."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from metalearn.base import PyTree
from metalearn.nets.batching import batch_size, fetched

_ROWS_AT_ONCE = 1024
_SPAN_EIGHTHS = 2, 3, 4, 8
_FEW_BLOCKS = 32


class Packing(NamedTuple):
    """Where each row lies.

    Attributes:
        blocks: [n], the block of each row.
        starts: [n], its first slot there.
        lengths: [n], its number of slots.
    """

    blocks: Array
    starts: Array
    lengths: Array

    @property
    def used(self) -> Array:
        """[]: the number of blocks that hold anything. They come first."""
        return jnp.where(self.lengths > 0, self.blocks + 1, 0).max()

    def slots(self, block: Array, size: int) -> tuple[Array, Array]:
        """The row [size] in each slot of `block`, or n for none, and the place [size] in it."""
        places = jnp.arange(size)[:, None] - self.starts[None]
        holds = (self.blocks == block)[None] & (places >= 0) & (places < self.lengths[None])
        rows = jnp.where(holds.any(1), holds.argmax(1), len(self.lengths))
        return rows, jnp.where(holds, places, 0).sum(1)


def pack(lengths: Array, size: int) -> Packing:
    """Packs rows of `lengths` [n], each from 0 to `size`, by first fit from the longest down.

    >>> packing = pack(jnp.array([3, 5, 0, 4]), 8)
    >>> packing.blocks.tolist(), packing.starts.tolist(), int(packing.used)
    ([0, 0, 0, 1], [5, 0, 8, 0], 2)
    """

    def place(filled: Array, length: Array) -> PyTree:
        block = (filled + length <= size).argmax()
        return filled.at[block].add(length), (block, filled[block])

    order = jnp.argsort(-lengths)
    _, (blocks, starts) = lax.scan(place, jnp.zeros_like(lengths), lengths[order])
    return Packing(blocks.at[order].set(blocks), starts.at[order].set(starts), lengths)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def sum_blocks(
    function: Callable[[PyTree, PyTree, Array], PyTree], params: PyTree, data: PyTree, count: Array
) -> PyTree:
    """The sum of `function(params, data, i)` for `i` below `count` [], which may be traced.

    Both passes take time in proportion to `count`, and the memory of one block, because the
    backward pass computes each block again. Only `params`, which are floats, get a gradient, and
    only of the first order. `function` must not close over traced values: put them in `data`.
    """
    return _sum(lambda i: function(params, data, i), count)


def _forward(
    function: Callable[..., PyTree], params: PyTree, data: PyTree, count: Array
) -> tuple[PyTree, PyTree]:
    return sum_blocks(function, params, data, count), (params, data, count)


def _backward(function: Callable[..., PyTree], saved: PyTree, cotangent: PyTree) -> PyTree:
    params, data, count = saved

    def gradient(i: Array) -> PyTree:
        (part,) = jax.vjp(lambda p: function(p, data, i), params)[1](cotangent)
        return jax.tree.map(lambda g: g.astype(jnp.promote_types(g.dtype, jnp.float32)), part)

    return jax.tree.map(lambda g, p: g.astype(p.dtype), _sum(gradient, count), params), None, None


sum_blocks.defvjp(_forward, _backward)


def _sum(term: Callable[[Array], PyTree], count: Array) -> PyTree:
    term = jax.jit(term)  # So that finding its shapes and looping over it share one trace.
    zeros = jax.tree.map(jnp.zeros_like, term.eval_shape(jnp.int32(0)))
    return lax.fori_loop(
        jnp.int32(0),
        jnp.int32(count),
        lambda i, total: jax.tree.map(jnp.add, total, term(i)),
        zeros,
    )


def map_spans(function: Callable[[Array, Array], Array], values: Array, segments: Array) -> Array:
    """`function(values, segments)`, computed on spans that are just long enough for a segment.

    That is faster if its cost grows faster than its length. It has no gradient.

    Args:
        function: Maps [n, ...] and [n] to [n, ...], for any n. A slot's result must depend on its
            own segment alone.
        values: [size, ...].
        segments: [size]. The slots of a segment are side by side.
    """
    size, slots = len(segments), jnp.arange(len(segments))
    widths = sorted({-(-size * eighths // 8) for eighths in _SPAN_EIGHTHS})
    starts = lax.cummax(jnp.where(segments != jnp.roll(segments, 1), slots, 0))
    starts = jnp.append(starts, size)

    def fill(width: int, start: Array, results: Array) -> tuple[Array, Array]:
        first = jnp.minimum(start, size - width)
        cut = functools.partial(lax.dynamic_slice_in_dim, start_index=first, slice_size=width)
        due = jnp.expand_dims(cut(slots) >= start, range(1, results.ndim))
        new = jnp.where(due, function(cut(values), cut(segments)), cut(results))
        # A segment that the span cuts short starts the next one.
        return starts[first + width], lax.dynamic_update_slice_in_dim(results, new, first, 0)

    def advance(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        too_short = (jnp.array(widths) < (starts == carry[0]).sum()).sum()
        return lax.switch(too_short, [functools.partial(fill, width) for width in widths], *carry)

    empty = jnp.zeros_like(jax.eval_shape(function, values, segments))
    return lax.while_loop(lambda carry: carry[0] < size, advance, (starts[0], empty))[1]


class Block(NamedTuple):
    """Rows side by side.

    Attributes:
        values: [size, ...], zero in the empty slots.
        segments: [size], the index of the row in each slot, or -1.
        positions: [size], each slot's place in its row.
    """

    values: np.ndarray
    segments: np.ndarray
    positions: np.ndarray

    def trimmed(self) -> "Block":
        """Its first quarter or half, if the rest is empty. Each size costs a compilation."""
        size, filled = len(self.segments), np.count_nonzero(self.segments >= 0)
        kept = next(part for part in (size // 4, size // 2, size) if part >= filled)
        return Block(*(array[:kept] for array in self))

    @property
    def starts(self) -> np.ndarray:
        """The first slot of each of its rows."""
        return np.flatnonzero((self.positions == 0) & (self.segments >= 0))


def packed_blocks(rows: Sequence[np.ndarray], size: int) -> Iterator[Block]:
    """Packs `rows`, each [1 to `size`, ...], as `pack` does but on the host."""
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        group = rows[first : first + _ROWS_AT_ONCE]
        lengths = np.array([len(row) for row in group])
        filled, blocks, starts = np.zeros((3, len(group)), int)
        for i in np.argsort(-lengths, kind="stable").tolist():
            blocks[i] = index = (filled <= size - lengths[i]).argmax()
            starts[i] = filled[index]
            filled[index] += lengths[i]
        for index in range(blocks.max() + 1):
            block = _empty(size, group[0])
            for i in np.flatnonzero(blocks == index).tolist():
                span = slice(starts[i], starts[i] + lengths[i])
                block.values[span], block.segments[span] = group[i], first + i
                block.positions[span] = np.arange(lengths[i])
            yield block


def batched_blocks(rows: Sequence[np.ndarray], size: int) -> Iterator[Block]:
    """`packed_blocks`, with as many joined into one as suits the device.

    Each length costs a compilation. So all have one length, unless the rows are few.
    """
    blocks, count, tokens = packed_blocks(rows, size), batch_size(1), sum(map(len, rows))
    if count == 1 and tokens <= _FEW_BLOCKS * size:
        blocks = map(Block.trimmed, blocks)
    count = count if tokens > size else 1
    while group := list(itertools.islice(blocks, count)):
        group += [_empty(size, rows[0])] * (count - len(group))
        yield Block(*map(np.concatenate, zip(*group, strict=True)))


def map_rows(
    function: Callable[[Block], ArrayLike], blocks: Iterable[Block]
) -> Iterator[tuple[int, np.ndarray]]:
    """Applies `function`, from a block to [its size, ...], to each of `blocks`.

    Yields:
        Each row's index, in no set order, with a view [its length, ...] of its block's output.
    """
    for block, outputs in fetched((block, function(block)) for block in blocks):
        for start in block.starts:
            row = int(block.segments[start])
            yield row, np.asarray(outputs)[start : start + np.count_nonzero(block.segments == row)]


def _empty(size: int, row: np.ndarray) -> Block:
    values = np.zeros((size, *row.shape[1:]), row.dtype)
    return Block(values, np.full(size, -1, np.int32), np.zeros(size, np.int32))
