"""Random mirror images, shifts, crops, warps and colours of an episode's pictures."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import dynamic_slice
from jax.scipy.ndimage import map_coordinates
from jax.tree_util import Partial

from metalearn.base import Episode, Examples
from metalearn.errors import InputError

_AXES = {"none": 0, "horizontal": 1, "dihedral": 3}
_LUMA = 0.299, 0.587, 0.114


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
    _check_pixels(pixels)

    def shift(key: Array, examples: Examples) -> Examples:
        padded = _padded(examples.x, pixels, "edge")
        top, left = jax.random.randint(key, (2,), 0, 2 * pixels + 1)
        return examples._replace(x=dynamic_slice(padded, (0, top, left, 0), examples.x.shape))

    return _altered(sampler, shift) if pixels else sampler


def with_crops(sampler: Callable[[Array], Episode], pixels: int) -> Callable[[Array], Episode]:
    """A sampler whose images [n, height, width, channels] are each padded and cropped at random.

    The padding is a reflection, `pixels` wide. It is usually 4 for CIFAR, and 8 at 84 pixels.
    """
    _check_pixels(pixels)

    def crop(key: Array, examples: Examples) -> Examples:
        x, padded = examples.x, _padded(examples.x, pixels, "reflect")
        corners = jax.random.randint(key, (2, len(x)), 0, 2 * pixels + 1)
        cut = jax.vmap(lambda image, top, left: dynamic_slice(image, (top, left, 0), x.shape[1:]))
        return examples._replace(x=cut(padded, *corners))

    return _altered(sampler, crop) if pixels else sampler


def with_jitter(sampler: Callable[[Array], Episode], amount: float) -> Callable[[Array], Episode]:
    """A sampler whose images [n, height, width, 3 or 1] in [0, 1] each get other colours.

    Brightness, contrast and saturation are multiplied in turn by factors that are uniform within
    1 ± `amount`, which is usually 0.4.
    """
    if not 0 <= amount <= 1:
        raise InputError(f"A jitter's amount must be from 0 to 1, not {amount}")

    def grey(x: Array) -> Array:
        if x.shape[3] == 1:
            return x
        red, green, blue = (weight * x[..., i, None] for i, weight in enumerate(_LUMA))
        return red + green + blue

    def jitter(key: Array, examples: Examples) -> Examples:
        x = examples.x
        if x.ndim != 4 or x.shape[3] not in (1, 3):
            raise InputError(f"Jitter needs images [n, height, width, 3 or 1], not shape {x.shape}")
        factors = jax.random.uniform(key, (3, len(x), 1, 1, 1), x.dtype, 1 - amount, 1 + amount)
        x = (factors[0] * x).clip(0, 1)
        x = (factors[1] * x + (1 - factors[1]) * grey(x).mean((1, 2), keepdims=True)).clip(0, 1)
        return examples._replace(x=(factors[2] * x + (1 - factors[2]) * grey(x)).clip(0, 1))

    return _altered(sampler, jitter) if amount else sampler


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


def _check_pixels(pixels: int) -> None:
    if pixels < 0:
        raise InputError(f"pixels must not be negative, but is {pixels}")


def _padded(x: Array, pixels: int, mode: str) -> Array:
    if x.ndim != 4 or pixels >= min(x.shape[1:3]):
        raise InputError(
            f"Shifts of {pixels} need larger images [n, height, width, channels] than {x.shape}"
        )
    return jnp.pad(x, ((0, 0), (pixels, pixels), (pixels, pixels), (0, 0)), mode)


def _altered(
    sampler: Callable[[Array], Episode], alter: Callable[[Array, Examples], Examples]
) -> Callable[[Array], Episode]:
    def sample(sampler: Callable[[Array], Episode], key: Array) -> Episode:
        key, support_key, query_key = jax.random.split(key, 3)
        support, query, side = sampler(key)
        return Episode(alter(support_key, support), alter(query_key, query), side)

    return Partial(sample, sampler if isinstance(sampler, Partial) else Partial(sampler))
