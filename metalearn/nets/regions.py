"""From a vision transformer's tokens to a few features for each region of the image."""

import math

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from metalearn.errors import InputError


class RegionFeatures(nn.Module):
    """Maps tokens [n, 1 + side², width] to features [n, regions, features].

    The class token is the first region, and the pooled patches are the others. Each is centred,
    and all share one linear projection. `init` sets the two from its input, as the mean and the
    principal components, so give it some hundreds of images.

    Attributes:
        features: The width of a region's features, at most that of the tokens.
        grid: Patches are averaged down to this many along a side. None keeps them all, and 0 none.
        mirror: Whether to average each region with its mirror image, which suits aligned faces.
    """

    features: int = 32
    grid: int | None = None
    mirror: bool = False

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        regions = self._pooled(tokens)
        regions -= self.variable("params", "mean", regions.mean, 0).value[None]
        projection = self.variable("params", "projection", _components, regions, self.features)
        return regions @ projection.value / math.sqrt(regions.shape[2])

    def _pooled(self, tokens: Array) -> Array:
        tokens = tokens.astype(jnp.result_type(tokens, jnp.float32))
        if self.grid == 0 and tokens.ndim == 3:
            return tokens[:, :1]
        side = math.isqrt(tokens.shape[1] - 1) if tokens.ndim == 3 else 0
        if not side or tokens.shape[1] != 1 + side**2:
            raise InputError(
                "This model reads a backbone's tokens [n, 1 + side², width], not shape "
                f"{tokens.shape}. Pass the images through nets.pretrained_backbone first."
            )
        grid = self.grid or side
        if side % grid:
            raise InputError(f"A grid of {grid} does not divide the {side} patches along a side")
        n, _, width = tokens.shape
        patches = tokens[:, 1:].reshape(n, grid, side // grid, grid, side // grid, width)
        patches = patches.mean((2, 4))
        if self.mirror:
            half = (grid + 1) // 2
            patches = (patches[:, :, :half] + patches[:, :, ::-1][:, :, :half]) / 2
        return jnp.concatenate([tokens[:, :1], patches.reshape(n, -1, width)], 1)


class RegionsAndWhole(nn.Module):
    """Maps tokens to their `regions`' features, and to [n, `width`] for the whole image."""

    regions: RegionFeatures
    width: int

    @nn.compact
    def __call__(self, tokens: Array) -> tuple[Array, Array]:
        regions = self.regions(tokens)
        if regions.shape[2] < self.regions.features:
            raise InputError(f"features must be at most the backbone's width, {tokens.shape[2]}")
        hidden = nn.gelu(nn.Dense(2 * self.width)(regions.reshape(len(regions), -1)))
        return regions, nn.LayerNorm()(nn.Dense(self.width)(hidden))


def _components(regions: Array, count: int) -> Array:
    """[width, count]: the main axes of centred `regions` [n, regions, width].

    They are scaled so that the features, once divided by √width, have a mean variance of 1. The
    entries are then of order 1, and so move slowly at the other weights' learning rate.
    """
    rows = regions.reshape(-1, regions.shape[2]).astype(float)
    variances, axes = jnp.linalg.eigh(jnp.dot(rows.T, rows, precision="highest") / len(rows))
    variance = variances[::-1][:count].mean()
    return axes[:, ::-1][:, :count] * jnp.sqrt(len(axes) / jnp.where(variance > 0, variance, 1))
