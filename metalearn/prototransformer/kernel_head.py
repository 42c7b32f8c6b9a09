"""The default model's learner: a Gaussian process, plus one pattern that may decide the label."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metalearn.base import Episode, Examples, Info, Learner, PyTree
from metalearn.ops import cross_entropy
from metalearn.ops.masking import clear_padding, mean_loss, row_mask
from metalearn.prototransformer.features import DEPTHS, Features
from metalearn.prototransformer.patterns import VIEWS

# Code, then prose, in which only two of the pattern views vary and the encoder tells more.
_WEIGHTS = [[0.18] * len(VIEWS) + [0.04] * len(DEPTHS), [0.45] * len(VIEWS) + [0.2] * len(DEPTHS)]
_INTERCEPT = 4.0
_SIDE_SCALE = 0.5


class Context(NamedTuple):
    """What is known of a task besides its examples.

    Attributes:
        prose: [] int32, 1 unless the submissions are parsed programs.
        traits: [patterns, traits], as `features.describe` gives them.
        text: [2 * width] embeddings of the option's name and the prompt, or zeros.
    """

    prose: Array | np.ndarray
    traits: Array | np.ndarray
    text: Array | np.ndarray


class Prior(NamedTuple):
    """One task's prior: `weights` and `bandwidths` [views], and `patterns` [patterns] logits."""

    weights: Array
    bandwidths: Array
    patterns: Array
    noise: Array
    effect: Array
    sharpness: Array
    caution: Array


def kernel_head() -> Learner:
    """A binary learner on `Features`, whose `side` is a `Context`. It is solved in closed form.

    The label, as ±1, is modelled as a smooth function, plus the effect of one pattern, plus noise.
    The function has a Gaussian process prior with a radial kernel on each view. Which pattern it
    is, is summed out exactly: a fault is often a few tokens, which a smooth function washes out.

    Meta-training learns the prior, apart for code and prose: the kernels' weights and widths, the
    traits that make a pattern likely, and how the option's name and the prompt shift the weights.
    It works untrained too. `predict` gives logits [n, 2].
    """

    def init(key: Array, episode: Episode) -> PyTree:
        return initial_params(len(episode.side.text))

    def adapt(params: PyTree, key: Array, support: Examples, side: Context) -> tuple[PyTree, Info]:
        support, prior = clear_padding(support), _prior(params, side)
        mask = row_mask(support).astype(jnp.float32)
        y, present = (2 * support.y - 1) * mask, support.x.patterns * mask[:, None]
        kernel = _kernel(prior, support.x.views, support.x.views) * jnp.outer(mask, mask)
        precision = jnp.linalg.inv(kernel + prior.noise * jnp.eye(len(y)))

        # Each pattern is a rank-one change to the kernel, so its evidence has a closed form.
        whitened = precision @ present
        fit, certainty = y @ whitened, 1 / prior.effect + (present * whitened).sum(0)
        belief = jax.nn.softmax(prior.patterns + (fit**2 / certainty - jnp.log(certainty)) / 2)
        effects = belief * fit / certainty
        solution = {
            "prior": prior,
            "views": support.x.views,
            "weights": precision @ (y - present @ effects) * mask,
            "precision": precision * jnp.outer(mask, mask),
            "effects": effects,
        }
        return solution, {"top_pattern_belief": belief.max()}

    def predict(params: PyTree, solution: PyTree, x: Features) -> Array:
        prior = solution["prior"]
        kernel = _kernel(prior, x.views, solution["views"])
        mean = kernel @ solution["weights"] + x.patterns @ solution["effects"]
        explained = (kernel @ solution["precision"] * kernel).sum(1)
        variance = jnp.maximum(prior.weights.sum() + _INTERCEPT - explained, 0)
        logit = prior.sharpness * mean / jnp.sqrt(1 + prior.caution * variance)
        return jnp.stack([jnp.zeros_like(logit), logit], 1)

    def loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        solution, info = adapt(params, key, episode.support, episode.side)
        query = clear_padding(episode.query)
        query_loss = mean_loss(cross_entropy, predict(params, solution, query.x), query)
        return query_loss, {**info, "query_loss": query_loss}

    return Learner(init, adapt, predict, loss)


def initial_params(text: int) -> PyTree:
    """Zeros, which stand for the untrained prior. `text` is the length of `Context.text`."""
    views = len(VIEWS) + len(DEPTHS)
    shapes = {
        "weights": (views,),
        "bandwidths": (views,),
        "traits": (len(VIEWS) + 3,),
        "scalars": (4,),
        "side": (text, views),
    }
    return {name: jnp.zeros((2, *shape)) for name, shape in shapes.items()}


@jax.jit
def task_prior(params: PyTree, context: Context) -> Prior:
    """The prior that the head gives a task, for solving it in other ways."""
    return _prior(params, context)


def _prior(params: PyTree, context: Context) -> Prior:
    own = jax.tree.map(lambda leaf: leaf[context.prose], params)
    shift = _SIDE_SCALE * context.text @ own["side"]
    weights = jnp.asarray(_WEIGHTS)[context.prose] * jnp.exp(own["weights"] + shift)
    logits = context.traits @ own["traits"] + 0.5 * context.traits[:, -3]
    noise, effect, sharpness, caution = jnp.array([0.3, 2, 3, 1]) * jnp.exp(own["scalars"])
    return Prior(
        weights,
        0.35 * jnp.exp(own["bandwidths"]),
        jnp.where(context.traits.any(1), logits, -1e9),
        noise + 1e-3,
        effect,
        sharpness,
        caution,
    )


def _kernel(prior: Prior, a: Array | np.ndarray, b: Array) -> Array:
    """[n, m] between the views `a` [n, views, rank] and `b` [m, views, rank]."""
    norms = jnp.square(a).sum(2).T[:, :, None] + jnp.square(b).sum(2).T[:, None]
    products = jnp.einsum("nvr,mvr->vnm", a, b, precision="highest")
    radial = jnp.exp(-prior.bandwidths[:, None, None] * (norms - 2 * products))
    return (prior.weights[:, None, None] * radial).sum(0) + _INTERCEPT
