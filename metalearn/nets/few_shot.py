"""The networks with BatchNorm on which few-shot benchmarks are reported."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from metalearn.errors import InputError

_Norm = functools.partial(nn.BatchNorm, use_running_average=True)
_Conv = functools.partial(nn.Conv, use_bias=False)


class Conv4(nn.Module):
    """Maps images [n, h, w, c] in [0, 1] to the last block's flattened outputs (Vinyals 2016).

    Each block is a 3×3 convolution, BatchNorm, a ReLU and 2×2 max pooling.

    Attributes:
        channels: The width of each block.
        residual: Whether each block but the first and the last adds a second convolution to its
            output, and the last block is averaged over the image.
    """

    channels: Sequence[int] = (64, 64, 64, 64)
    residual: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = _centred(self, x)
        for i, width in enumerate(self.channels):
            # The ReLU and the pooling commute, and this way there is a quarter as much to rectify.
            x = nn.relu(nn.max_pool(_Norm()(_Conv(width, (3, 3))(x)), (2, 2), (2, 2)))
            if self.residual and 0 < i < len(self.channels) - 1:
                x += nn.relu(_Norm()(_Conv(width, (3, 3))(x)))
        return x.mean((1, 2)) if self.residual else x.reshape(len(x), -1)


class ResNet12(nn.Module):
    """Maps images [n, h, w, c] in [0, 1] to features [n, channels[-1]] (Oreshkin et al. 2018).

    Each block is three 3×3 convolutions with BatchNorm and leaky ReLUs, a 1×1 shortcut, and 2×2 max
    pooling. The last is averaged over the image. There is no DropBlock.

    Attributes:
        channels: The width of each block. The default, with 12.4 million weights, is that of
            Lee et al. 2019.
    """

    channels: Sequence[int] = (64, 160, 320, 640)

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = _centred(self, x)
        for i, width in enumerate(self.channels):
            x = _Block(width, name=f"block_{i}")(x)
        return x.mean((1, 2))


class _Block(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        branch = x
        for i in range(3):
            branch = nn.leaky_relu(branch, 0.1) if i else branch
            branch = _Norm()(_Conv(self.width, (3, 3))(branch))
        x = nn.leaky_relu(branch + _Norm()(_Conv(self.width, (1, 1))(x)), 0.1)
        return nn.max_pool(x, (2, 2), (2, 2))


def _centred(network: Conv4 | ResNet12, x: Array) -> Array:
    smallest = 2 ** len(network.channels)
    if x.ndim != 4 or min(x.shape[1:3]) < smallest or x.dtype == jnp.uint8:
        raise InputError(
            f"{type(network).__name__} needs images [n, height, width, channels] of {smallest} "
            f"pixels a side or more, in [0, 1], not {x.dtype} of shape {x.shape}"
        )
    return x - 0.5
