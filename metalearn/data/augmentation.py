"""Random mirror images and shifts of an episode's pictures."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from metalearn.base import Episode, Examples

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
        raise ValueError(f"Unknown flips {flips!r}. Choose from: {', '.join(_AXES)}")
    mirrors = (lambda x: x[:, :, ::-1], lambda x: x[:, ::-1], lambda x: x.swapaxes(1, 2))

    def flip(key: Array, examples: Examples) -> Examples:
        x = examples.x
        if x.ndim != 4 or (flips == "dihedral" and x.shape[1] != x.shape[2]):
            raise ValueError(f"Flips need images [n, size, size, channels], not shape {x.shape}")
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
        raise ValueError(f"pixels must not be negative, but is {pixels}")

    def shift(key: Array, examples: Examples) -> Examples:
        x = examples.x
        if x.ndim != 4 or pixels >= min(x.shape[1:3]):
            raise ValueError(
                f"Shifts of {pixels} need larger images [n, height, width, channels] than {x.shape}"
            )
        padded = jnp.pad(x, ((0, 0), (pixels, pixels), (pixels, pixels), (0, 0)), "edge")
        top, left = jax.random.randint(key, (2,), 0, 2 * pixels + 1)
        return examples._replace(x=jax.lax.dynamic_slice(padded, (0, top, left, 0), x.shape))

    return _altered(sampler, shift) if pixels else sampler


def _altered(
    sampler: Callable[[Array], Episode], alter: Callable[[Array, Examples], Examples]
) -> Callable[[Array], Episode]:
    def sample(sampler: Callable[[Array], Episode], key: Array) -> Episode:
        key, support_key, query_key = jax.random.split(key, 3)
        support, query, side = sampler(key)
        return Episode(alter(support_key, support), alter(query_key, query), side)

    return Partial(sample, sampler if isinstance(sampler, Partial) else Partial(sampler))
