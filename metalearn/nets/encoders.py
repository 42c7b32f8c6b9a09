"""Networks from a set of examples to a distribution over latents."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from metalearn.base import Examples
from metalearn.errors import InputError
from metalearn.nets.mlp import MLP
from metalearn.ops.gaussians import Gaussian
from metalearn.ops.masking import masked_mean, row_mask


class TaskEncoder(nn.Module):
    """Maps `(examples [n, ...], label [labels])` to a Gaussian over [latent].

    A label of None is one of zeros.

    Attributes:
        latent: The size of the latent.
        hidden: The layers after pooling.
        pointwise: The layers that each example passes through before pooling.
        joined_shots: None pools by mean, for any number and order of examples. A number joins
            that many end to end, as the paper does: more are ignored, fewer are zero-filled.
        components: Makes it a mixture: `(logits [components], Gaussian [components, latent])`.
    """

    latent: int = 8
    hidden: Sequence[int] = (128, 128)
    pointwise: Sequence[int] = (128, 128)
    joined_shots: int | None = None
    components: int | None = None

    @nn.compact
    def __call__(self, inputs: tuple[Examples, Array | None]) -> Any:
        examples, label = inputs
        rows, mask = _rows(examples), row_mask(examples)
        for size in self.pointwise:
            rows = nn.silu(nn.Dense(size)(rows))
        if self.joined_shots is None:
            pooled = masked_mean(rows, mask)
        else:
            (real,) = jnp.nonzero(mask, size=self.joined_shots, fill_value=len(mask))
            pooled = rows.at[real].get(mode="fill", fill_value=0).ravel()

        state = nn.Dense(self.hidden[0])(pooled)
        if label is not None:
            state += label @ self._label_embedding(len(label))
        size = self.components * (1 + 2 * self.latent) if self.components else 2 * self.latent
        outputs = MLP((*self.hidden[1:], size), nn.silu)(nn.silu(state))
        if not self.components:
            return _gaussian(outputs)
        outputs = outputs.reshape(self.components, -1)
        return outputs[:, 0], _gaussian(outputs[:, 1:])

    def _label_embedding(self, labels: int) -> Array:
        known: Array | None = self.get_variable("params", "label_embedding")
        if known is not None and len(known) != labels:
            raise InputError(f"The weak label has {labels} entries, but the model has {len(known)}")
        return self.param("label_embedding", nn.initializers.normal(0.5), (labels, self.hidden[0]))


class RelationEncoder(nn.Module):
    """LEO's encoder. Maps examples whose `mask` is [groups, n] to a Gaussian [groups, latent].

    Each example is encoded, and a relation network reads every pair. A group averages the pairs
    that begin with one of its examples, so time and memory grow with the square of n.

    Attributes:
        latent: The size of the latent.
        hidden: The layers of the relation network.
        pointwise: The layers of each example's encoder, of which the last is linear.
        pooled: Hidden layers after the average. The paper has none, but no average over pairs can
            say which curve passes through five points.
    """

    latent: int = 8
    hidden: Sequence[int] = (128, 128)
    pointwise: Sequence[int] = (128,)
    pooled: Sequence[int] = ()

    @nn.compact
    def __call__(self, groups: Examples) -> Gaussian:
        masks = jnp.asarray(groups.mask)
        codes = MLP(self.pointwise, nn.silu)(_rows(groups))
        # A linear layer on a joined pair is the sum of one on each half.
        first, second = nn.Dense(self.hidden[0])(codes), nn.Dense(self.hidden[0])(codes)
        pairs = nn.silu(first[None] + second[:, None])
        sizes = (*self.pooled, 2 * self.latent)
        relations = MLP((*self.hidden[1:], sizes[0]), nn.silu)(pairs)
        means = jax.vmap(masked_mean, (None, 0))(masked_mean(relations, masks.any(0)), masks)
        return _gaussian(MLP(sizes[1:], nn.silu)(nn.silu(means)) if self.pooled else means)


def _rows(examples: Examples) -> Array:
    """[n, columns]: each example's input and target, side by side."""
    leaves = jax.tree.leaves((examples.x, examples.y))
    return jnp.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves], 1)


def _gaussian(outputs: Array) -> Gaussian:
    mean, raw_scale = jnp.split(outputs, 2, -1)
    return Gaussian(mean, jnp.log(nn.softplus(raw_scale - 1) + 1e-4))
