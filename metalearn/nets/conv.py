"""Convolutional networks."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array, lax

from metalearn._rewriting.pooling import KEEP_POOLED
from metalearn.errors import InputError
from metalearn.ops.convolution import conv2d, pooled_conv2d

_LARGE_IMAGE = 2**18
"""The first convolution's outputs from which one image fills a CPU's cache: 64 × 64 × 64."""


class Conv(nn.Module):
    """`flax.linen.Conv` for images [n, h, w, c] with "SAME" padding, with the same params.

    Attributes:
        features: The channels of the output [n, h / stride, w / stride, features].
        kernel_size: The kernel's height and width.
        stride: The step along both axes.
        pooled: Whether 2×2 max pooling follows.
    """

    features: int
    kernel_size: tuple[int, int] = (3, 3)
    stride: int = 1
    pooled: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (*self.kernel_size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if self.pooled and self.stride != 1:
            raise InputError(f"A pooled Conv needs a stride of 1, not {self.stride}")
        y = pooled_conv2d(x, kernel) if self.pooled else conv2d(x, kernel, self.stride)
        return y + bias.reshape(1, 1, 1, -1)


class ConvNet(nn.Module):
    """Maps images [n, h, w, c] in [0, 1] to features [n, features].

    Each block is a 3×3 convolution, a halving of the image, layer norm over the whole image,
    and a ReLU. A CPU takes large images one by one, which is faster and needs less memory.

    Attributes:
        channels: The width of each block.
        strided: Whether to halve by a stride of 2, which is far cheaper than max pooling.
        features: The width of a last, normalised linear layer. None flattens the last block.
        both: Whether to give a pair: the flattened last block, and that layer's features.
    """

    channels: Sequence[int] = (64, 64, 64, 64)
    strided: bool = False
    features: int | None = None
    both: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Any:
        smallest = 1 if self.strided else 2 ** len(self.channels)
        if x.ndim != 4 or min(x.shape[1:3]) < smallest:
            raise InputError(
                f"ConvNet needs images [n, height, width, channels] of {smallest} pixels a side "
                f"or more, not shape {x.shape}"
            )
        if x.dtype == jnp.uint8:
            raise InputError("ConvNet needs pixels in [0, 1], not uint8. Divide them by 255.")
        if self._takes_one_by_one(x):
            apply = functools.partial(self.clone(parent=None).apply, self.variables)
            alone = jax.checkpoint(apply, prevent_cse=False, policy=KEEP_POOLED)
            return jax.tree.map(lambda part: part[:, 0], lax.map(alone, x[:, None]))
        x = x - 0.5
        for width in self.channels:
            x = Conv(width, stride=2)(x) if self.strided else Conv(width, pooled=True)(x)
            x = nn.relu(_ImageNorm()(x))
        x = x.reshape(len(x), -1)
        if self.features is None:
            return x
        features = nn.LayerNorm()(nn.Dense(self.features)(x))
        return (x, features) if self.both else features

    def _takes_one_by_one(self, x: Array) -> bool:
        n, height, width, _ = x.shape
        large = height * width * sum(self.channels[:1]) >= _LARGE_IMAGE and not self.strided
        recording = self.is_initializing() or self.is_mutable_collection("intermediates")
        return n > 1 and large and not recording and jax.default_backend() == "cpu"


class Classifier(nn.Module):
    """The module `features` under a linear layer named "head", giving logits [n, ways]."""

    features: nn.Module
    ways: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        head = nn.Dense(self.ways, kernel_init=nn.initializers.zeros, name="head")
        features = self.features(x)
        return head(features.reshape(len(features), -1))


class _ImageNorm(nn.Module):
    """Group norm with one group."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        x -= x.mean((1, 2, 3), keepdims=True)
        spread = lax.rsqrt(jnp.square(x).mean((1, 2, 3), keepdims=True) + 1e-5)
        return x * (spread * scale.reshape(1, 1, 1, -1)) + bias.reshape(1, 1, 1, -1)
