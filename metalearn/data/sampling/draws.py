"""Draws without replacement that do not shuffle the population.

They take random words rather than keys, so that a sampler calls the generator once. Each call
adds much to the compile time on a CPU.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_WORD = 32  # Rows in a word.
_BLOCK = 64  # Words in a block.


def random_words(key: Array, *shapes: tuple[int, ...]) -> list[Array]:
    """An array of uniform uint32 words for each shape."""
    ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
    parts = jnp.split(jax.random.bits(key, (ends[-1],), jnp.uint32), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def below(noise: Array, limit: Array | int) -> Array:
    """Random words as int32 below `limit`, uniform to a relative error of `limit / 2**32`."""
    return lax.rem(noise, jnp.asarray(limit, jnp.uint32)).astype(jnp.int32)


def distinct(noise: Array, population: Array | int, groups: Array | None = None) -> Array:
    """Different integers [count] below `population`, in uniform order, from `noise` [count].

    Entry i is drawn as a rank among the `population - i` values that earlier entries leave, and
    this Lehmer code is then decoded, in O(count²). `population` may be traced, and entries past it
    are meaningless. With `groups` [count], each group draws on its own from a `population` [count].
    """
    count = len(noise)
    position = jnp.arange(count, dtype=jnp.int32)
    taken = position if groups is None else jnp.tril(groups[:, None] == groups[None], -1).sum(1)
    code = below(noise, jnp.maximum(population - taken, 1))

    def skip(step: Array, ranks: Array) -> Array:
        earlier = count - 1 - step
        passed = (position > earlier) & (ranks >= ranks[earlier])
        return ranks + (passed if groups is None else passed & (groups == groups[earlier]))

    return lax.fori_loop(1, count, skip, code)


def pack(members: np.ndarray) -> np.ndarray:
    """Packs sets of rows, bool [..., rows], into uint32 bit sets [..., words]."""
    padding = [(0, 0)] * (members.ndim - 1) + [(0, -members.shape[-1] % (_WORD * _BLOCK))]
    packed = np.packbits(np.pad(members, padding), axis=-1, bitorder="little")
    return np.ascontiguousarray(packed).view("<u4")


def without(bits: Array, rows: Array) -> Array:
    """The bit set `bits` [words] less `rows` [n], which must be different members of it."""
    return bits.at[rows // _WORD].subtract(jnp.uint32(1) << (rows % _WORD).astype(jnp.uint32))


def distinct_members(noise: Array, bits: Array) -> Array:
    """Different rows [count] of the bit set `bits` [words], from `noise` [count]."""
    blocks = bits.reshape(-1, _BLOCK)
    sizes = _popcount(blocks).sum(axis=1, dtype=jnp.int32)

    def member(rank: Array) -> Array:
        block, rank = _locate(sizes, rank)
        word, rank = _locate(_popcount(blocks[block]), rank)
        flags = (blocks[block, word] >> jnp.arange(_WORD, dtype=jnp.uint32)) & 1
        bit, _ = _locate(flags.astype(jnp.int32), rank)
        return (block * _BLOCK + word) * _WORD + bit

    return jax.vmap(member)(distinct(noise, sizes.sum()))


def _popcount(words: Array) -> Array:
    return lax.population_count(words).astype(jnp.int32)


def _locate(sizes: Array, rank: Array) -> tuple[Array, Array]:
    """The bin that holds item `rank`, among bins of `sizes` [bins], and the rank within it."""
    passed = jnp.cumsum(sizes) <= rank
    return passed.sum(dtype=jnp.int32), rank - jnp.where(passed, sizes, 0).sum(dtype=jnp.int32)
