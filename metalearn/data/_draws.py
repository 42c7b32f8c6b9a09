"""Draws without replacement whose cost does not involve shuffling the population."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_WORD = 32  # Rows in a word.
_BLOCK = 64  # Words in a block.


def require_positive(**sizes: int) -> None:
    """Raises a ValueError that names the first size which is not a positive integer."""
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"{name} must be a positive integer, not {size!r}")


def distinct(key: Array, population: Array | int, count: int) -> Array:
    """[count] different integers below `population`, uniform over ordered selections.

    Entry i is drawn as a rank among the `population - i` values that earlier entries leave, and
    this Lehmer code is then decoded, in O(count²). `population` may be traced.
    """
    position = jnp.arange(count, dtype=jnp.int32)
    code = jax.random.randint(key, (count,), 0, population - position, jnp.int32)

    def skip(step: Array, ranks: Array) -> Array:
        earlier = count - 1 - step
        return ranks + ((position > earlier) & (ranks >= ranks[earlier]))

    return lax.fori_loop(1, count, skip, code)


def pack(members: np.ndarray) -> np.ndarray:
    """Packs sets of rows, bool [..., rows], into uint32 bit sets [..., words]."""
    padding = [(0, 0)] * (members.ndim - 1) + [(0, -members.shape[-1] % (_WORD * _BLOCK))]
    packed = np.packbits(np.pad(members, padding), axis=-1, bitorder="little")
    return np.ascontiguousarray(packed).view("<u4")


def without(bits: Array, rows: Array) -> Array:
    """The bit set `bits` [words] less `rows` [n], which must be different members of it."""
    return bits.at[rows // _WORD].subtract(jnp.uint32(1) << (rows % _WORD).astype(jnp.uint32))


def distinct_members(key: Array, bits: Array, count: int) -> Array:
    """[count] different rows, uniform among the members of the bit set `bits` [words]."""
    blocks = bits.reshape(-1, _BLOCK)
    sizes = _popcount(blocks).sum(axis=1, dtype=jnp.int32)

    def member(rank: Array) -> Array:
        block, rank = _locate(sizes, rank)
        word, rank = _locate(_popcount(blocks[block]), rank)
        flags = (blocks[block, word] >> jnp.arange(_WORD, dtype=jnp.uint32)) & 1
        bit, _ = _locate(flags.astype(jnp.int32), rank)
        return (block * _BLOCK + word) * _WORD + bit

    return jax.vmap(member)(distinct(key, sizes.sum(), count))


def _popcount(words: Array) -> Array:
    return lax.population_count(words).astype(jnp.int32)


def _locate(sizes: Array, rank: Array) -> tuple[Array, Array]:
    """The bin that holds item `rank`, among bins of `sizes` [bins], and the rank within it."""
    passed = jnp.cumsum(sizes) <= rank
    return passed.sum(dtype=jnp.int32), rank - jnp.where(passed, sizes, 0).sum(dtype=jnp.int32)
