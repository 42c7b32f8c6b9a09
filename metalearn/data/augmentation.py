"""Random mirror images of an episode's pictures."""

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

    def sample(sampler: Callable[[Array], Episode], key: Array) -> Episode:
        key, support_key, query_key = jax.random.split(key, 3)
        support, query, side = sampler(key)
        return Episode(flip(support_key, support), flip(query_key, query), side)

    return Partial(sample, sampler if isinstance(sampler, Partial) else Partial(sampler))
