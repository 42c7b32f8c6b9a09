"""The matching model's learner: narrow tuned layers, landmark tokens, and a Gaussian process."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metalearn.base import Episode, Examples, Info, Learner, PyTree
from metalearn.nets.pretrained.roberta import Layer, RobertaConfig
from metalearn.prototransformer.matching.spans import SPAN, STEPS_PER_DEVIATION

BLOCK = 8
"""Spans that are computed at once. A pile has a multiple of this many."""

_KEPT_BLOCKS = 32
_HEAD_WIDTH = 64
_SOFTNESS = 25  # Of the maximum over a text's tokens.
_HEAD_RATE = 20  # The head's few params are multiplied by this, and so learn that much faster.
_PATTERN_SCALE = (
    0.4  # The deviation of a pattern that is present or absent, as in the kernel model.
)
_INTERCEPT, _LEAST_NOISE = 4.0, 1e-3


class _Scalars(NamedTuple):
    shrinkage: Any
    contrast: Any = 1.5
    weight: Any = 1.5
    bandwidth: Any = 0.35
    noise: Any = 0.3
    effect: Any = 2.0
    focus: Any = 1.0
    sharpness: Any = 2.0
    variance_weight: Any = 1.0


# For code and for prose, which is whitened less. Meta-training learns a factor for each value.
_START = _Scalars(shrinkage=0.2), _Scalars(shrinkage=3.0)


class Pile(NamedTuple):
    """Unlabelled texts of one question: the `side` of an episode, whose `x` are their positions.

    Attributes:
        states: [spans, SPAN, encoder's width], as in `Spans`.
        weights: [spans, SPAN] float32: 1 for a token, and 0 for padding.
        owners: [spans] each span's text.
        real: [texts] bool, false for padding.
        landmarks: [landmarks] tokens, counted through all the spans.
        prose: [] int32, 1 unless the texts are programs.
        text: [tasks, 2, encoder's width] each task's option name and prompt, or zeros.
    """

    states: Array
    weights: Array
    owners: Array
    real: Array
    landmarks: Array
    prose: Array
    text: Array


class Matches(NamedTuple):
    """A pile as the head sees it.

    Attributes:
        points: [texts, landmarks] weighted matches, with a mean squared norm of 1.
        scores: [texts, landmarks] matches, each standardised over the texts.
        odds: [landmarks] the prior log-odds that each decides a task.
        coverage: [texts] a weighted mean of the matches, standardised.
        landmarks: [landmarks, width] their states.
    """

    points: Array
    scores: Array
    odds: Array
    coverage: Array
    landmarks: Array


@dataclasses.dataclass(frozen=True)
class Network:
    """Describes a text by how well it matches each of some tokens from its question's texts.

    A fault is a few tokens, which a mean state washes out. So the frozen states are projected to
    `width`, pass `layers` transformer layers that attend within each span, are whitened over the
    pile and are scaled to unit vectors u. With landmark tokens l_j, text x has the matches

        z_j(x) = exp(contrast (max over x's tokens t of u_tᵀ l_j - 1))

    The head is that of the kernel model, with matches for patterns: a Gaussian process on all of
    them, plus one landmark that may decide the label. Summing that landmark out is attention by the
    contrast between the support's classes. The option's name and the prompt shift its prior, and
    say which class should have more of what the pile has in common.
    """

    encoder_width: int
    width: int
    layers: int

    @property
    def learner(self) -> Learner:
        """For episodes whose `x` and `y` are [n, tasks]. A `y` of -1 is padding."""

        def adapt(params: PyTree, key: Array, support: Examples, side: Pile) -> tuple[PyTree, Info]:
            matches = self.matches(params, side)

            def solve(own: Examples, text: Array) -> Array:
                return self.logits(params, matches, side.prose, own, text)

            return jax.vmap(solve, (1, 0), 1)(support, side.text), {}

        def predict(params: PyTree, solution: PyTree, x: Array) -> Array:
            logits = jnp.take_along_axis(solution, x, 0)
            return jnp.stack([jnp.zeros_like(logits), logits], -1)

        def loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
            solution, _ = adapt(params, key, episode.support, episode.side)
            x, y, _ = episode.query
            members = y[..., None] == jnp.arange(2)[None, None]
            surprise = -jax.nn.log_softmax(predict(params, solution, x)) * members
            query_loss = (surprise.sum(0) / jnp.maximum(members.sum(0), 1)).mean()
            return query_loss, {"query_loss": query_loss}

        return Learner(lambda key, episode: self.initial_params(key), adapt, predict, loss)

    def initial_params(self, key: Array) -> PyTree:
        """A random projection, and layers that change little."""
        first, *keys = jax.random.split(key, 1 + self.layers)
        shape, sample = (self.encoder_width, self.width), jnp.zeros((1, self.width))
        return {
            "projection": jax.random.normal(first, shape) * self.encoder_width**-0.5,
            "layers": [self._layer.init(k, sample, jnp.zeros(1, int))["params"] for k in keys],
            "salience": jnp.zeros(self.width),
            "side": jnp.zeros((2 * self.width, self.width + 1)),
            "scalars": jnp.zeros((2, len(_Scalars._fields))),
            "landmarks": jnp.zeros((2, 3, 3)),
        }

    def matches(self, params: PyTree, pile: Pile) -> Matches:
        """All of the work that depends on no task."""
        own, real = _scalars(params, pile.prose), pile.real[:, None]
        states = self._states(params, pile)
        units = _whitened(states, lax.stop_gradient(pile.weights).reshape(-1, 1), own.shrinkage)
        keys = _SOFTNESS * units[pile.landmarks].T

        def block(part: tuple[Array, Array]) -> Array:
            near = jnp.exp(part[0] @ keys - _SOFTNESS).reshape(BLOCK, SPAN, -1)
            return (near * part[1][..., None]).sum(1)

        parts = units.reshape(-1, BLOCK * SPAN, self.width), pile.weights.reshape(-1, BLOCK, SPAN)
        sums = _map_blocks(block, parts).reshape(len(pile.owners), -1)
        sums = jax.ops.segment_sum(sums, pile.owners, len(real))
        z = jnp.exp(jnp.log(sums + 1e-20) * own.contrast / _SOFTNESS)
        mean = z.mean(0, where=real)
        z = z - mean[None]
        deviation = jnp.sqrt(jnp.square(z).mean(0, where=real) + 1e-4)

        landmarks = states[pile.landmarks]
        salience = landmarks @ params["salience"]
        # Each is shifted and scaled to lie about -1 to 1.
        traits = jnp.stack([3 * mean - 2, jnp.log(6 * deviation), salience], 1)
        weights, odds, common = (_HEAD_RATE * traits @ params["landmarks"][pile.prose]).T
        points = _unit(z * jnp.exp(weights + salience)[None], pile.real)
        coverage = _unit(z @ jax.nn.softmax(common)[:, None], pile.real)[:, 0]
        return Matches(
            points, _PATTERN_SCALE * z / deviation[None], odds + salience, coverage, landmarks
        )

    @jax.default_matmul_precision("highest")
    def logits(
        self, params: PyTree, matches: Matches, prose: Array, support: Examples, text: Array
    ) -> Array:
        """[texts]: the log-odds of one task. `support` has leaves [n], and `text` is [2, width]."""
        own, rows, mask = _scalars(params, prose), support.x, jnp.float32(support.y >= 0)
        steering = (text @ params["projection"]).ravel() @ params["side"] / self.width**0.5
        mean = steering[-1] * matches.coverage
        y = (2 * support.y - 1 - mean[rows]) * mask

        points, norms = matches.points, jnp.square(matches.points).sum(1)
        distances = norms[:, None] + norms[rows][None] - 2 * points @ points[rows].T
        kernel = (own.weight * jnp.exp(-own.bandwidth * distances) + _INTERCEPT) * mask[None]
        noise = (own.noise + _LEAST_NOISE) * jnp.eye(len(rows))
        precision = jnp.linalg.inv(kernel[rows] * mask[:, None] + noise) * jnp.outer(mask, mask)

        whitened = precision @ matches.scores[rows]
        fit, certainty = y @ whitened, 1 / own.effect + (matches.scores[rows] * whitened).sum(0)
        evidence = own.focus * (fit**2 / certainty - jnp.log(certainty)) / 2
        belief = jax.nn.softmax(matches.odds + matches.landmarks @ steering[:-1] + evidence)
        effect = matches.scores @ (belief * fit / certainty)
        mean += effect + kernel @ (precision @ (y - effect[rows]))
        variance = jnp.maximum(own.weight + _INTERCEPT - (kernel @ precision * kernel).sum(1), 0)
        return jnp.asarray(own.sharpness * mean / jnp.sqrt(1 + own.variance_weight * variance))

    @property
    def _layer(self) -> Layer:
        heads = max(self.width // _HEAD_WIDTH, 1)
        return Layer(RobertaConfig(width=self.width, heads=heads, hidden=2 * self.width, dropout=0))

    def _states(self, params: PyTree, pile: Pile) -> Array:
        """[tokens, width] after the tuned layers."""
        segments = jnp.where(pile.weights > 0, jnp.arange(len(pile.owners))[:, None], -1)

        def block(part: tuple[Array, Array]) -> Array:
            states = jnp.float32(part[0]) @ params["projection"] / STEPS_PER_DEVIATION
            for layer in params["layers"]:
                states = self._layer.apply({"params": layer}, states, part[1])
            return states

        frozen = pile.states.reshape(-1, BLOCK * SPAN, self.encoder_width)
        return _map_blocks(block, (frozen, segments.reshape(len(frozen), -1))).reshape(
            -1, self.width
        )


def _map_blocks(block: Callable[[Any], Array], parts: tuple[Array, Array]) -> Array:
    """For a whole question, a gradient computes each block again rather than keep its values."""
    return jnp.asarray(
        lax.map(jax.checkpoint(block) if len(parts[0]) > _KEPT_BLOCKS else block, parts)
    )


def _scalars(params: PyTree, prose: Array) -> _Scalars:
    return _Scalars(*(jnp.asarray(_START) * jnp.exp(_HEAD_RATE * params["scalars"]))[prose])


@jax.default_matmul_precision("highest")
def _whitened(states: Array, real: Array, shrinkage: Array) -> Array:
    """Unit vectors [tokens, width], after whitening by a shrunk covariance of the `real` ones."""
    centred = (states - (states * real).sum(0, keepdims=True) / real.sum()) * real
    covariance = centred.T @ centred / real.sum()
    floor = shrinkage * covariance.diagonal().mean() + 1e-6
    root = jnp.linalg.cholesky(covariance + floor * jnp.eye(len(covariance)))
    white = centred @ jnp.linalg.inv(root).T
    return white * lax.rsqrt(jnp.square(white).sum(1, keepdims=True) + 1e-6)


def _unit(rows: Array, real: Array) -> Array:
    """`rows` [texts, columns], scaled so that the mean squared norm of the `real` ones is 1."""
    return rows * lax.rsqrt(jnp.square(rows).sum(1).mean(where=real) + 1e-9)
