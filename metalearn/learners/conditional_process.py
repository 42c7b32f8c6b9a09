"""The conditional neural process (Garnelo et al. 2018a)."""

import jax
import jax.numpy as jnp
from jax import Array

from metalearn._rewriting.exchange import fast_convolutions
from metalearn.base import Episode, Examples, Learner, Loss, Model, PyTree
from metalearn.learners.building.conditioning import beside
from metalearn.learners.building.deterministic import deterministic_learner
from metalearn.ops.masking import clear_padding, masked_mean


def conditional_process(model: Model, loss: Loss, encoder: Model) -> Learner:
    """Regression from each input and the mean of the support examples' codes.

    A solution is that mean [code]. There is no inner step, and `side` is ignored.

    Args:
        model: The decoder, from [n, in + code] to the outputs.
        loss: `(outputs, y) -> [n]`. The paper's is `ops.gaussian_nll`.
        encoder: From [n, in + out], each example's input and target, to [n, code].
    """
    model = fast_convolutions(model)
    encoder = fast_convolutions(encoder)

    def pairs(examples: Examples) -> Array:
        leaves = jax.tree.leaves((examples.x, examples.y))
        return jnp.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves], 1)

    def init(key: Array, episode: Episode) -> PyTree:
        encoder_key, model_key = jax.random.split(key)
        support = clear_padding(episode.support)
        params = {"encoder": encoder.init(encoder_key, pairs(support))}
        inputs = beside(support.x, fit(params, support, None))
        return params | {"model": model.init(model_key, inputs)}

    def fit(params: PyTree, support: Examples, key: Array | None) -> Array:
        support = clear_padding(support)
        return masked_mean(encoder.apply(params["encoder"], pairs(support), key=key), support.mask)

    def predict(params: PyTree, code: Array, x: Array, key: Array | None = None) -> PyTree:
        return model.apply(params["model"], beside(x, code), key=key)

    return deterministic_learner(init, fit, predict, loss)
