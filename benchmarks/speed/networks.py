"""One convolutional classifier: from this library's layers, and as a user writes it in Flax."""

import itertools

from flax import linen, nnx
from jax import Array

from metalearn import Model, from_linen, from_nnx, nets

from .workloads import CHANNELS


class _Linen(linen.Module):
    ways: int

    @linen.compact
    def __call__(self, x: Array) -> Array:
        x = x - 0.5
        for width in CHANNELS:
            x = linen.max_pool(linen.Conv(width, (3, 3))(x), (2, 2), (2, 2))
            x = linen.relu(linen.GroupNorm(1)(x))
        return linen.Dense(self.ways)(x.reshape(len(x), -1))


class _Nnx(nnx.Module):
    def __init__(self, ways: int, rngs: nnx.Rngs) -> None:
        pairs = itertools.pairwise((1, *CHANNELS))
        self.convolutions = nnx.List([nnx.Conv(*pair, (3, 3), rngs=rngs) for pair in pairs])
        self.norms = nnx.List([nnx.GroupNorm(width, 1, rngs=rngs) for width in CHANNELS])
        self.head = nnx.Linear(CHANNELS[-1], ways, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        x = x - 0.5
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = nnx.relu(norm(nnx.max_pool(convolution(x), (2, 2), (2, 2))))
        return self.head(x.reshape(len(x), -1))


def conv4(kind: str, ways: int) -> Model:
    """Logits [n, ways] for images [n, 28, 28, 1]. `kind` is "ours", "linen" or "nnx"."""
    if kind == "nnx":
        return from_nnx(lambda rngs: _Nnx(ways, rngs))
    ours = nets.Classifier(nets.ConvNet(CHANNELS), ways)
    return from_linen(_Linen(ways) if kind == "linen" else ours)
