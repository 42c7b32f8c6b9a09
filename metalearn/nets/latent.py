"""The networks on either side of a task's latent: the encoder and the generator."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.flatten_util import ravel_pytree

from metalearn.base import Examples, PyTree
from metalearn.nets.mlp import MLP
from metalearn.ops.gaussians import Gaussian
from metalearn.ops.masking import masked_mean, row_mask


class TaskEncoder(nn.Module):
    """Maps `(examples, label)` to a Gaussian over [latent]. A label of None is one of zeros.

    Attributes:
        latent: The size of the latent.
        hidden: The layers after pooling.
        pointwise: The layers that each example passes through before pooling.
        shots: None pools by mean, for any number and order of examples. A number joins that
            many examples end to end, as the paper does: more are ignored, fewer are zero-filled.
    """

    latent: int = 8
    hidden: Sequence[int] = (128, 128)
    pointwise: Sequence[int] = (128, 128)
    shots: int | None = None

    @nn.compact
    def __call__(self, inputs: tuple[Examples, Array | None]) -> Gaussian:
        examples, label = inputs
        mask = row_mask(examples)
        columns = [v.reshape(len(mask), -1) for v in jax.tree.leaves((examples.x, examples.y))]
        rows = jnp.concatenate(columns, 1)
        for size in self.pointwise:
            rows = nn.silu(nn.Dense(size)(rows))
        if self.shots is None:
            pooled = masked_mean(rows, mask)
        else:
            (real,) = jnp.nonzero(mask, size=self.shots, fill_value=len(mask))
            pooled = rows.at[real].get(mode="fill", fill_value=0).ravel()

        state = nn.Dense(self.hidden[0])(pooled)
        if label is not None:
            state += label @ self._label_embedding(len(label))
        outputs = MLP((*self.hidden[1:], 2 * self.latent), nn.silu)(nn.silu(state))
        mean, raw_scale = jnp.split(outputs, 2)
        return Gaussian(mean, jnp.log(nn.softplus(raw_scale - 1) + 1e-4))

    def _label_embedding(self, labels: int) -> Array:
        known = self.get_variable("params", "label_embedding")
        if known is not None and len(known) != labels:
            raise ValueError(f"The weak label has {labels} entries, but the model has {len(known)}")
        return self.param("label_embedding", nn.initializers.normal(0.5), (labels, self.hidden[0]))


class Generator(nn.Module):
    """Maps `(z [latent], base)` to a tree of weights like `base`: the base plus an offset.

    Attributes:
        hidden: The hidden layers.
        scale: Multiplies the offset, so that generated networks start near the base.
    """

    hidden: Sequence[int] = (64, 64)
    scale: float = 0.1

    @nn.compact
    def __call__(self, inputs: tuple[Array, PyTree]) -> PyTree:
        z, base = inputs
        flat, unravel = ravel_pytree(base)
        return unravel(flat + self.scale * MLP((*self.hidden, flat.size), nn.silu)(z))
