"""Vision transformers: ViT (Dosovitskiy et al. 2021) and DINOv2 (Oquab et al. 2024)."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from metalearn.nets.pretrained.pixels import count_patches, normalised

_INITIAL = nn.initializers.normal(0.02)


@dataclasses.dataclass(frozen=True)
class VitConfig:
    """The sizes of a vision transformer. The defaults are those of `facebook/dinov2-small`.

    Attributes:
        patch: The side of a patch in pixels.
        grid: The patches along a side for which positions are stored.
        layer_scale: Whether a learned vector multiplies each branch, as in DINOv2.
        pixel_mean: What is subtracted from each channel of an image in [0, 1].
        pixel_std: What each channel is then divided by.
    """

    width: int = 384
    layers: int = 12
    heads: int = 6
    hidden: int = 1536
    patch: int = 14
    grid: int = 37
    epsilon: float = 1e-6
    layer_scale: bool = True
    pixel_mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    pixel_std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def patches(self, image_size: int) -> int:
        """The patches along a side of `image_size` pixels, which they must divide."""
        return count_patches(self.patch, image_size)


class Embeddings(nn.Module):
    """Maps RGB or grey images [n, h, w, 3 or 1] in [0, 1] to states [n, 1 + patches, width]."""

    config: VitConfig

    @nn.compact
    def __call__(self, images: Array) -> Array:
        c = self.config
        pixels = normalised(images, c.pixel_mean, c.pixel_std)
        n, rows, columns = len(pixels), c.patches(pixels.shape[1]), c.patches(pixels.shape[2])
        pixels = pixels.reshape(n, rows, c.patch, columns, c.patch, 3)
        patches = pixels.transpose(0, 1, 3, 5, 2, 4).reshape(n, rows * columns, -1)
        first = jnp.broadcast_to(self.param("first", _INITIAL, (1, 1, c.width)), (n, 1, c.width))
        states = jnp.concatenate([first, nn.Dense(c.width, name="patches")(patches)], 1)
        return states + self._positions(rows, columns)[None]

    def _positions(self, rows: int, columns: int) -> Array:
        """[1 + rows × columns, width]: the stored grid, resized as PyTorch resizes it."""
        c = self.config
        stored = self.param("positions", _INITIAL, (1, 1 + c.grid**2, c.width))[0]
        grid = stored[1:].reshape(c.grid, c.grid, c.width)
        grid = jax.image.resize(grid, (rows, columns, c.width), "bicubic-pytorch", antialias=False)
        return jnp.concatenate([stored[:1], grid.reshape(-1, c.width)])


class Layer(nn.Module):
    """One pre-norm transformer layer, on states [n, tokens, width]."""

    config: VitConfig

    @nn.compact
    def __call__(self, states: Array) -> Array:
        c = self.config
        n, tokens, width = states.shape
        states = states.reshape(-1, width)

        qkv = nn.Dense(3 * width, name="qkv")(_norm(c, "mix_norm")(states))
        query, key, value = qkv.reshape(n, tokens, 3, c.heads, -1).transpose(2, 0, 3, 1, 4)
        weights = nn.softmax(query @ key.mT * query.shape[-1] ** -0.5)
        attended = (weights @ value).transpose(0, 2, 1, 3).reshape(-1, width)
        states += self._scaled(nn.Dense(width, name="mix")(attended), "mix_scale")

        hidden = nn.Dense(c.hidden, name="expand")(_norm(c, "expand_norm")(states))
        hidden = 0.5 * hidden * (1 + jax.lax.erf(hidden * 0.5**0.5))
        states += self._scaled(nn.Dense(width, name="contract")(hidden), "contract_scale")
        return states.reshape(n, tokens, width)

    def _scaled(self, branch: Array, name: str) -> Array:
        if not self.config.layer_scale:
            return branch
        return branch * self.param(name, nn.initializers.ones, branch.shape[1:])[None]


class VisionTransformer(nn.Module):
    """Maps images [n, h, w, 3] in [0, 1] to normalised tokens [n, 1 + patches, width].

    The class token comes first, then the patches row by row. The params are "embeddings",
    "layer_0" and so on, and "norm".

    Attributes:
        config: The sizes.
        start: If given, the input is the states [n, 1 + patches, width] that enter this layer.
        stop: If given, the output is the states that enter this layer.
    """

    config: VitConfig
    start: int | None = None
    stop: int | None = None

    @nn.compact
    def __call__(self, x: Array) -> Array:
        c = self.config
        states = Embeddings(c, name="embeddings")(x) if self.start is None else x
        for i in range(c.layers)[self.start : self.stop]:
            states = Layer(c, name=f"layer_{i}")(states)
        return _norm(c, "norm")(states) if self.stop is None else states


def _norm(config: VitConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(config.epsilon, use_fast_variance=False, name=name)
