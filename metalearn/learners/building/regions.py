"""Two-class heads that weigh the regions of an image, and the learners that choose the weights.

A weight on a feature channel belongs to the attributes that training saw. A weight on a region
says only where to look, and the support set says for what, so it carries over to new attributes.
"""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from metalearn._rewriting.exchange import fast_convolutions
from metalearn.base import Episode, Examples, Info, Learner, Model, PyTree
from metalearn.errors import InputError
from metalearn.learners.building.task_network import flat_features, head_logits, head_solution
from metalearn.ops.least_squares import ridge_head
from metalearn.ops.masking import class_masks, clear_padding, masked_mean

_BIAS_SCALE = 1 / 8
"""The bias moves the log-odds about as much as all the weights do, at 64 regions (1 / √64)."""

_GAIN = 4.0
"""With equal weights the class means are this many logits apart, so each is 88% sure."""


class Contrast(NamedTuple):
    """What tells a support set's classes apart: a `direction` from the `midpoint` of their means.

    Both are [regions, channels].
    """

    midpoint: Array
    direction: Array

    def scores(self, features: Array) -> Array:
        """[n, regions] for `features` [n, regions, channels]."""
        chex.assert_shape(features, (None, *self.direction.shape))
        return ((features - self.midpoint[None]) * self.direction[None]).sum(2)


def region_contrast(support: Examples, log_penalty: Array | None = None) -> Contrast:
    """The contrast of two classes, whose features `support.x` are [n, regions, channels].

    With class means m₀ and m₁, the score of features f in region r is

        s_r = ⟨f_r − (m₀_r + m₁_r) / 2, d_r⟩ / mean_r ⟨m₁_r − m₀_r, d_r⟩.

    So the class means score −½ and ½ on average, whatever the scale of the features. The direction
    d is m₁ − m₀ or, given a `log_penalty` [], the kernel of a ridge regression on all regions.
    """
    chex.assert_rank(support.x, 3)
    members = class_masks(support, 2)
    x = support.x - support.x[:1]
    negative, positive = jax.vmap(masked_mean, (None, 0))(x, members)
    direction = positive - negative
    if log_penalty is not None:
        rows = x.reshape(len(x), -1)
        # The penalty is per feature. The direction's scale cancels below.
        head = ridge_head(
            rows / rows.shape[1] ** 0.5, members[1] * 1.0, members.any(0), log_penalty
        )
        direction = head["kernel"].reshape(direction.shape) * rows.shape[1] ** 0.5
    gap = ((positive - negative) * direction).sum(1).mean()
    # The guard against equal means shrinks with the features, so that it does not drown small ones.
    spread = jax.lax.stop_gradient(masked_mean(jnp.square(x).mean((1, 2)), support.mask))
    unit = jnp.where(spread > 0, jnp.minimum(spread, 1), 1)
    midpoint = support.x[0] + (positive + negative) / 2
    return Contrast(midpoint, direction / unit / (gap / unit + 1e-6))


def by_regions(build: Callable[[Model], Learner], model: Model, *, ridge: bool = False) -> Learner:
    """A two-class learner, in which the learner `build(weighing)` decides which regions count.

    The support set's `region_contrast` turns each example into a score s_r for each region. The
    inner learner gets those scores [n, regions] as its inputs, and the task's `side`. Its model,
    `weighing`, gives the log-odds 4 (mean_r w_r s_r + b / 8). It starts at w = 1 and b = 0, which
    is the nearest class mean. Noise on w is thus relative to the head, and cannot drown features
    that have yet to form.

    A solution is a linear head over the features, as in the other classifiers.

    Args:
        build: Makes a learner whose solution is its model's params, such as `maml`, or `vmaml`
            without `ways`. Its params are under "regions".
        model: Maps inputs to features [n, ..., channels]. Each position on the middle axes is a
            region. Of flat features [n, features], each is a region of its own.
        ridge: Whether a ridge regression with a learned penalty gives the contrast's direction.
    """
    model = fast_convolutions(model)
    inner = build(Model(_equal_weights, _weigh))

    def embed(params: PyTree, examples: Examples, key: Array | None) -> Examples:
        examples = clear_padding(examples)
        features = model.apply(params["model"], examples.x, key=key)
        if features.ndim < 2:
            raise InputError(f"The model must give features [n, ...], not shape {features.shape}")
        channels = 1 if features.ndim == 2 else features.shape[-1]
        return examples._replace(x=features.reshape(len(features), -1, channels))

    def scored(params: PyTree, key: Array | None, episode: Episode) -> Episode:
        keys = (None, None) if key is None else jax.random.split(key)
        support = embed(params, episode.support, keys[0])
        query = embed(params, episode.query, keys[1])
        contrast = region_contrast(support, params.get("log_penalty"))
        return Episode(_scored(contrast, support), _scored(contrast, query), episode.side)

    def init(key: Array, episode: Episode) -> PyTree:
        model_key, inner_key = jax.random.split(key)
        params = {"model": model.init(model_key, clear_padding(episode.support).x)}
        if ridge:
            params["log_penalty"] = jnp.zeros(())
        return params | {"regions": inner.init(inner_key, scored(params, None, episode))}

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        support = embed(params, support, None)
        contrast = region_contrast(support, params.get("log_penalty"))
        weights, info = inner.adapt(params["regions"], key, _scored(contrast, support), side)
        return head_solution(_linear_head(contrast, weights), support, 2), info

    def predict(params: PyTree, solution: PyTree, x: PyTree) -> Array:
        return head_logits(solution, flat_features(model, params, x, None))

    def meta_loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        dropout_key, inner_key = jax.random.split(key)
        return inner.loss(params["regions"], inner_key, scored(params, dropout_key, episode))

    return Learner(init, adapt, predict, meta_loss)


def _scored(contrast: Contrast, examples: Examples) -> Examples:
    return examples._replace(x=contrast.scores(examples.x))


def _equal_weights(key: Array, scores: Array) -> PyTree:
    return {"weights": jnp.ones(scores.shape[1]), "bias": jnp.zeros(())}


def _weigh(params: PyTree, scores: Array, key: Array | None = None) -> Array:
    """Logits [n, 2] for `scores` [n, regions]."""
    return _as_logits(scores @ params["weights"] / scores.shape[1] + params["bias"] * _BIAS_SCALE)


def _linear_head(contrast: Contrast, params: PyTree) -> PyTree:
    """The head that equals `_weigh` on the contrast's scores, for flattened features."""
    kernel = (contrast.direction * params["weights"][:, None]).ravel() / len(params["weights"])
    bias = params["bias"] * _BIAS_SCALE - (kernel * contrast.midpoint.ravel()).sum()
    return {"kernel": _as_logits(kernel), "bias": _as_logits(bias)}


def _as_logits(margin: Array) -> Array:
    return jnp.stack([-margin, margin], -1) * (_GAIN / 2)
