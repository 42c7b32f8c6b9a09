"""The network from a latent to weights."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.flatten_util import ravel_pytree

from metalearn.base import PyTree
from metalearn.nets.mlp import MLP


class Generator(nn.Module):
    """Maps `(z [latent], base)` to a tree of weights like `base`: the base plus an offset.

    Attributes:
        hidden: The hidden layers.
        scale: Multiplies the offset, so that generated networks start near the base.
        gated: Whether `z` also chooses a factor for each weight of the base.
        skip: Adds this multiple of `z`, repeated as needed, straight to the weights. The hidden
            layers learn to ignore the latent's noise, and this path cannot.
    """

    hidden: Sequence[int] = (64, 64)
    scale: float = 0.1
    gated: bool = False
    skip: float = 0.0

    @nn.compact
    def __call__(self, inputs: tuple[Array, PyTree]) -> PyTree:
        z, base = inputs
        flat, unravel = ravel_pytree(base)
        outputs = MLP((*self.hidden, flat.size * (1 + self.gated)), nn.silu)(z)
        if self.gated:
            outputs, gates = jnp.split(outputs, 2)
            flat *= 1 + gates
        if self.skip:
            flat += self.skip * jnp.resize(z, flat.shape)
        return unravel(flat + self.scale * outputs)
