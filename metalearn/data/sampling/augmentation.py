"""Random mirror images, shifts and warps of an episode's pictures."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates
from jax.tree_util import Partial

from metalearn.base import Episode, Examples
from metalearn.errors import InputError

_AXES = {"none": 0, "horizontal": 1, "dihedral": 3}


def with_flips(
    sampler: Callable[[Array], Episode], flips: str = "horizontal"
) -> Callable[[Array], Episode]:
    """A sampler whose images [n, size, size, channels] are each flipped at random.

    Args:
        sampler: `key -> Episode`.
        flips: "horizontal" for faces, "dihedral" (all eight symmetries of the square) for
            pictures with no upright, such as cells, or "none".
    """
    if flips not in _AXES:
        raise InputError(f"Unknown flips {flips!r}. Choose from: {', '.join(_AXES)}")
    mirrors = (lambda x: x[:, :, ::-1], lambda x: x[:, ::-1], lambda x: x.swapaxes(1, 2))

    def flip(key: Array, examples: Examples) -> Examples:
        x = examples.x
        if x.ndim != 4 or (flips == "dihedral" and x.shape[1] != x.shape[2]):
            raise InputError(f"Flips need images [n, size, size, channels], not shape {x.shape}")
        coins = jax.random.bernoulli(key, shape=(_AXES[flips], len(x), 1, 1, 1))
        for coin, mirror in zip(coins, mirrors, strict=False):
            x = jnp.where(coin, mirror(x), x)
        return examples._replace(x=x)

    return _altered(sampler, flip)


def with_shifts(sampler: Callable[[Array], Episode], pixels: int) -> Callable[[Array], Episode]:
    """A sampler whose images [n, height, width, channels] are moved by up to `pixels` each way.

    The edge is repeated to fill the gap. A support or query set moves as one, which is cheap.
    """
    if pixels < 0:
        raise InputError(f"pixels must not be negative, but is {pixels}")

    def shift(key: Array, examples: Examples) -> Examples:
        x = examples.x
        if x.ndim != 4 or pixels >= min(x.shape[1:3]):
            raise InputError(
                f"Shifts of {pixels} need larger images [n, height, width, channels] than {x.shape}"
            )
        padded = jnp.pad(x, ((0, 0), (pixels, pixels), (pixels, pixels), (0, 0)), "edge")
        top, left = jax.random.randint(key, (2,), 0, 2 * pixels + 1)
        return examples._replace(x=jax.lax.dynamic_slice(padded, (0, top, left, 0), x.shape))

    return _altered(sampler, shift) if pixels else sampler


def with_warps(sampler: Callable[[Array], Episode], amount: float) -> Callable[[Array], Episode]:
    """A sampler whose images [n, height, width, channels] each get their own affine warp.

    With coordinates p from −1 to 1, a pixel is read from (I + A) p + b. The entries of A and b are
    uniform within ±`amount`, so a warp turns, stretches, shears and moves. Edges are repeated.
    """
    if not 0 <= amount < 0.5:
        raise InputError(f"A warp's amount must be from 0 to under 0.5, not {amount}")

    def warp_one(image: Array, change: Array) -> Array:
        centre = (jnp.array(image.shape[:2]).reshape(2, 1) - 1) / 2
        pixels = jnp.indices(image.shape[:2], image.dtype).reshape(2, -1)
        source = pixels + centre * (change[:, :2] @ (pixels / centre - 1) + change[:, 2:])
        read = jax.vmap(lambda plane: map_coordinates(plane, list(source), 1, "nearest"), 2, 1)
        return read(image).reshape(image.shape)

    def warp(key: Array, examples: Examples) -> Examples:
        x = examples.x
        if x.ndim != 4 or min(x.shape[1:3]) < 2:
            raise InputError(f"Warps need images [n, height, width, channels], not shape {x.shape}")
        changes = jax.random.uniform(key, (len(x), 2, 3), minval=-amount, maxval=amount)
        return examples._replace(x=jax.vmap(warp_one)(x, changes))

    return _altered(sampler, warp) if amount else sampler


def _altered(
    sampler: Callable[[Array], Episode], alter: Callable[[Array, Examples], Examples]
) -> Callable[[Array], Episode]:
    def sample(sampler: Callable[[Array], Episode], key: Array) -> Episode:
        key, support_key, query_key = jax.random.split(key, 3)
        support, query, side = sampler(key)
        return Episode(alter(support_key, support), alter(query_key, query), side)

    return Partial(sample, sampler if isinstance(sampler, Partial) else Partial(sampler))
