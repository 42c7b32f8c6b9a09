"""The ResNets of He et al. 2016, with the outputs of a vision transformer."""

import dataclasses

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from metalearn.nets.pretrained.pixels import count_patches, normalised


@dataclasses.dataclass(frozen=True)
class ResNetConfig:
    """The sizes of a ResNet. The defaults are those of `microsoft/resnet-18`.

    Attributes:
        stem: The channels of the first convolution.
        widths: The channels that leave each stage.
        depths: The blocks of each stage.
        bottleneck: Whether a block has three convolutions, of which the middle one is narrow.
        pixel_mean: What is subtracted from each channel of an image in [0, 1].
        pixel_std: What each channel is then divided by.
    """

    stem: int = 64
    widths: tuple[int, ...] = (64, 128, 256, 512)
    depths: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False
    pixel_mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    pixel_std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @property
    def width(self) -> int:
        """That of the outputs."""
        return self.widths[-1]

    @property
    def layers(self) -> int:
        """The number of stages."""
        return len(self.widths)

    @property
    def patch(self) -> int:
        """The side in pixels that one output stands for."""
        return 2 ** (self.layers + 1)

    def patches(self, image_size: int) -> int:
        """The outputs along a side of `image_size` pixels, which `patch` must divide."""
        return count_patches(self.patch, image_size)

    def branch(self, width: int) -> list[tuple[int, int]]:
        """The channels and the kernel's side of each convolution in a block of this `width`."""
        return (
            [(width // 4, 1), (width // 4, 3), (width, 1)] if self.bottleneck else [(width, 3)] * 2
        )


class _Unit(nn.Module):
    """A convolution, and BatchNorm."""

    width: int
    side: int
    stride: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        size, padding = (self.side, self.side), self.side // 2
        x = nn.Conv(self.width, size, self.stride, padding, use_bias=False, name="conv")(x)
        return nn.BatchNorm(use_running_average=True, name="norm")(x)


class _Stage(nn.Module):
    config: ResNetConfig
    index: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        c, width = self.config, self.config.widths[self.index]
        for block in range(c.depths[self.index]):
            branch, stride = x, 2 if self.index and not block else 1
            for i, sizes in enumerate(c.branch(width)):
                unit = _Unit(*sizes, stride if i == c.bottleneck else 1, name=f"block_{block}_{i}")
                branch = unit(nn.relu(branch) if i else branch)
            if x.shape != branch.shape or stride > 1:
                x = _Unit(width, 1, stride, name="shortcut")(x)
            x = nn.relu(x + branch)
        return x


class ResNet(nn.Module):
    """Maps images [n, h, w, 3] in [0, 1] to tokens [n, 1 + patches, width].

    The mean of the last stage's outputs comes first, then those outputs row by row. The params are
    "embeddings", and "layer_0" and so on for the stages.

    Attributes:
        config: The sizes.
        start: If given, the input is the maps [n, rows, columns, channels] that enter this stage.
        stop: If given, the output is the maps that enter this stage.
    """

    config: ResNetConfig
    start: int | None = None
    stop: int | None = None

    @nn.compact
    def __call__(self, x: Array) -> Array:
        c = self.config
        if self.start is None:
            x = _Unit(c.stem, 7, 2, name="embeddings")(normalised(x, c.pixel_mean, c.pixel_std))
            x = nn.max_pool(nn.relu(x), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for i in range(c.layers)[self.start : self.stop]:
            x = _Stage(c, i, name=f"layer_{i}")(x)
        if self.stop is not None:
            return x
        patches = x.reshape(len(x), -1, c.width)
        return jnp.concatenate([patches.mean(1, keepdims=True), patches], 1)
