"""The part of the ProtoTransformer that learns from texts: the tuned layers and the pooling."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metalearn.base import PyTree
from metalearn.nets.packing import pack, sum_blocks
from metalearn.nets.pretrained.roberta import Layer, RobertaConfig, cast_kernels
from metalearn.prototransformer.transformer.settings import TransformerSettings
from metalearn.text.encoder import Encoder

SPAN = 32
"""The tokens among which a narrow layer attends."""
BLOCK = 8
"""Spans that are computed at once. A pile has a multiple of this many."""

_KEPT_BLOCKS = 32
_HEAD_WIDTH = 64
_LOGIT_LIMIT = 8.0
_SOFTNESS = 25  # Of the maximum over a text's tokens.
_RATE = 20  # The few params after the layers are multiplied by this, and learn that much faster.
_PATTERN_SCALE = 0.4  # The deviation of one of the kernel model's patterns.

# Answers to two questions, which differ about as much as students' answers do.
_SAMPLES = (
    (
        "def total(xs):\n\ts = 0\n\tfor x in xs:\n\t\ts += x\n\treturn s",
        "def total(items):\n\tif not items:\n\t\treturn 0\n\treturn items[0] + total(items[1:])",
        "def total(a):\n\ti = n = 0\n\twhile i <= len(a):\n\t\tn += a[i]\n\t\ti += 1\n\tprint(n)",
        "def total(lst):\n\tout = 0\n\tfor i in range(len(lst)):\n\t\tout = lst[i]\n\treturn i",
    ),
    (
        "The ice melts because heat flows into it from the warmer air in the room.",
        "It gets warm so it turns into water.",
        "Because the cold leaves the ice and goes into the table",
        "The molecules gain energy, move faster and break out of their fixed places.",
    ),
)


class Scalars(NamedTuple):
    """Of the whitening, the matches and the Gaussian process. Each has a learned factor."""

    shrinkage: Any
    contrast: Any = 1.5
    weight: Any = 1.5
    bandwidth: Any = 0.35
    noise: Any = 0.3
    effect: Any = 2.0
    focus: Any = 1.0
    sharpness: Any = 2.0
    variance_weight: Any = 1.0


_START = Scalars(shrinkage=0.2), Scalars(shrinkage=3.0)  # Code, and prose, which is whitened less.


class Pile(NamedTuple):
    """Unlabelled texts of one question: the `side` of an episode, whose `x` are their positions.

    A text is one or more rows. A row is a window of the encoder, or for narrow layers a span.

    Attributes:
        states: [rows, T, encoder's width], from the frozen layers.
        weights: [rows, T] float32: 1 for a token, and 0 for the padding after them.
        owners: [rows] each row's text.
        real: [texts] bool, false for padding.
        sides: [tasks, 2, encoder's width] each task's option name and prompt, or zeros.
        landmarks: [landmarks] tokens, counted through all the rows.
        prose: [] int32, 1 unless the texts are programs.
        scale: [encoder's width] multiplies the `states` of spans.
    """

    states: Any
    weights: Any
    owners: Any
    real: Any
    sides: Any
    landmarks: Any = None
    prose: Any = 0
    scale: Any = None


class Pooled(NamedTuple):
    """A pile as a head sees it. Each leaf has a first axis of the tasks, or of 1 if all share it.

    Attributes:
        points: [texts, features], which vary by about 1 in all.
        patterns: [texts, features] for a Gaussian process: the features, each standardised.
        odds: [features] the prior log-odds that each decides the task.
        mean: [texts] the prior mean of the label.
    """

    points: Any
    patterns: Any = None
    odds: Any = None
    mean: Any = None


class Network:
    """From the frozen layers' states to one feature vector a text.

    As published, the encoder's top layers are tuned, and a text's features are its mean state.
    With side="fast", the side vectors weight that mean and gate the features.

    With `narrow`, the frozen states are projected to `width`, and pass new layers that attend
    within each span. With `whiten`, those are whitened over the pile, to unit vectors u.

    A fault is a few tokens, which a mean washes out. With `landmarks`, tokens l_j are drawn from
    the pile, and the features of text x are its matches

        z_j(x) = exp(contrast (max over x's tokens t of u_tᵀ l_j - 1))

    The side vectors then shift each landmark's odds of deciding the task, and say which class
    should have more of what the pile has in common.

    Attributes:
        frozen: The number of the encoder's layers that do not learn.
        layer_names: The keys of the others' params, from the bottom.
    """

    def __init__(self, settings: TransformerSettings, encoder: Encoder) -> None:
        s, c, self.settings, self.encoder = settings, encoder.config, settings, encoder
        self.frozen = c.layers if s.narrow else max(c.layers - s.tuned_layers, 0)
        self.layer_names = [f"layer_{i}" for i in range(self.frozen, c.layers)]
        if s.narrow:
            heads = max(s.width // _HEAD_WIDTH, 1)
            self._layer = Layer(RobertaConfig(width=s.width, heads=heads, hidden=2 * s.width))
            return
        self._layer = Layer(dataclasses.replace(c, dropout=s.dropout))
        # The raw scale depends on the checkpoint and the depth, and a temperature that learns at
        # the rate of RoBERTa's weights would take thousands of steps to follow it.
        means = encoder.embed([text for group in _SAMPLES for text in group])[:, -1]
        variance = means.reshape(len(_SAMPLES), -1, c.width).var(1, ddof=1).sum(1).mean()
        self._centre, self._scale = means.mean(0), float(max(variance, 1e-12) ** -0.5)

    def initial_params(self) -> PyTree:
        """The encoder's layers, or a random projection and layers that change little."""
        s, wide, width = self.settings, self.encoder.config.width, self._layer.config.width
        params: PyTree = {"layers": {name: self.encoder.params[name] for name in self.layer_names}}
        shapes: dict[str, tuple[int, ...]] = {}
        if s.narrow:
            first, *keys = jax.random.split(jax.random.key(0), 1 + s.tuned_layers)
            sample = jnp.zeros((1, width)), jnp.zeros(1, int)
            params["layers"] = [self._layer.init(key, *sample)["params"] for key in keys]
            params["projection"] = jax.random.normal(first, (wide, width)) * wide**-0.5
            shapes["scalars"] = 2, len(Scalars._fields)
        if s.landmarks:
            shapes |= {"salience": (width,), "side": (2 * width, width + 1), "landmarks": (2, 3, 3)}
        elif s.side == "fast":
            shapes |= dict.fromkeys(("query", "gate"), (2 * wide, width))
        return params | {name: jnp.zeros(shape) for name, shape in shapes.items()}

    def pool(self, params: PyTree, pile: Pile, key: Array | None = None) -> Pooled:
        """The features of all the texts. A `key` switches on dropout in the encoder's layers."""
        if not self.settings.narrow:
            queries, gates = self.steering(params, pile.sides)
            packing = pack(jnp.int32(pile.weights.sum(1)), pile.weights.shape[1])
            learned = cast_kernels(params["layers"], self._layer.config.dtype), queries
            sums = sum_blocks(self._block, learned, (pile, packing, key), packing.used)
            return Pooled(self.calibrated(_means(*sums)) * gates[:, None])

        own, real = scalars(params, pile.prose), pile.real[:, None]
        states = self._narrow_states(params, pile)
        shrinkage = own.shrinkage if self.settings.whiten else None
        units = _units(states, lax.stop_gradient(pile.weights).reshape(-1, 1), shrinkage)
        if self.settings.landmarks:
            return _matched(params, pile, states[pile.landmarks], units, own.contrast)
        queries, gates = self.steering(params, pile.sides * pile.sides.shape[2] ** -0.5)
        weights = pooling_weights(states, queries).reshape(*pile.weights.shape, -1)
        weights *= pile.weights[..., None]
        values = units if self.settings.whiten else states
        sums = jnp.einsum("rtk,rtw->rkw", weights, values.reshape(*pile.weights.shape, -1))
        sums = (jax.ops.segment_sum(x, pile.owners, len(real)) for x in (sums, weights.sum(1)))
        z = _means(*sums)
        z = jax.vmap(_unit, (0, None))(z - z.mean(1, keepdims=True, where=real[None]), pile.real)
        deviation = jnp.sqrt(jnp.square(z).mean(1, keepdims=True, where=real[None]) + 1e-6)
        flat = jnp.zeros((1, z.shape[2])), jnp.zeros((1, len(real)))
        return Pooled(z * gates[:, None], _PATTERN_SCALE * z / deviation, *flat)

    def steering(self, params: PyTree, sides: Any) -> tuple[Array, Array]:
        """The mean's queries and gates, both [tasks or 1, width], for `Pile.sides`."""
        if "query" not in params:
            return jnp.zeros((1, self._layer.config.width)), jnp.ones((1, self._layer.config.width))
        sides = sides.reshape(len(sides), -1)
        return sides @ params["query"], 2 * jax.nn.sigmoid(sides @ params["gate"])

    def calibrated(self, means: Any) -> Any:
        """The encoder's mean states [k, texts, width], centred and on one scale for any encoder."""
        return (means - self._centre[None, None]) * self._scale

    def _block(self, learned: PyTree, data: PyTree, index: Array) -> tuple[Array, Array]:
        """Each text's weighted sums [texts, k, width] and weights [texts, k] in one block."""
        (layers, queries), (pile, packing, key) = learned, data
        rows, places = packing.slots(index, pile.weights.shape[1])
        states = pile.states.at[rows, places].get(mode="fill", fill_value=0).astype(queries.dtype)
        for depth, name in enumerate(self.layer_names):
            step = index * len(layers) + depth
            rngs = None if key is None else {"dropout": jax.random.fold_in(key, step)}
            states = self._layer.apply({"params": layers[name]}, states, rows, rngs=rngs)
        texts = pile.owners.at[rows].get(mode="fill", fill_value=-1)
        weights = jax.nn.one_hot(texts, len(pile.real))[..., None]
        weights *= pooling_weights(states, queries)[:, None]
        return jnp.einsum("tnk,tw->nkw", weights, states, precision="highest"), weights.sum(0)

    def _narrow_states(self, params: PyTree, pile: Pile) -> Array:
        """[tokens, width] after the narrow layers."""
        segments = jnp.where(pile.weights > 0, jnp.arange(len(pile.owners))[:, None], -1)
        projection = pile.scale[:, None] * params["projection"]

        def block(states: Array, segments: Array) -> Array:
            states = jnp.float32(states) @ projection
            for layer in params["layers"]:
                states = jnp.asarray(self._layer.apply({"params": layer}, states, segments))
            return states

        return _map_blocks(block, pile.states, segments)


def scalars(params: PyTree, prose: Array) -> Scalars:
    """Their values for code, or for prose."""
    return Scalars(*(jnp.asarray(_START) * jnp.exp(_RATE * params["scalars"]))[prose])


def pooling_weights(states: Array, queries: Array) -> Array:
    """Unnormalised attention [T, k] of `queries` [k, width] to `states` [T, width].

    The logits are bounded, so sums over separate rows can be added without a shared maximum.
    """
    logits = states @ queries.T * states.shape[1] ** -0.5
    return jnp.exp(_LOGIT_LIMIT * jnp.tanh(logits / _LOGIT_LIMIT))


def _matched(params: PyTree, pile: Pile, landmarks: Array, units: Array, contrast: Array) -> Pooled:
    """For the `landmarks`' states [landmarks, width] and all tokens' `units` [tokens, width]."""
    keys, real = _SOFTNESS * units[pile.landmarks].T, pile.real[:, None]

    def block(units: Array, weights: Array) -> Array:
        near = jnp.exp(units @ keys - _SOFTNESS) * weights[:, None]
        return near.reshape(BLOCK, SPAN, -1).sum(1)

    sums = _map_blocks(block, units.reshape(*pile.weights.shape, -1), pile.weights)
    sums = jax.ops.segment_sum(sums, pile.owners, len(real))
    z = jnp.exp(jnp.log(sums + 1e-20) * contrast / _SOFTNESS)
    mean = z.mean(0, where=real)
    z = z - mean[None]
    deviation = jnp.sqrt(jnp.square(z).mean(0, where=real) + 1e-4)

    salience = landmarks @ params["salience"]
    # Each is shifted and scaled to lie about -1 to 1.
    traits = jnp.stack([3 * mean - 2, jnp.log(6 * deviation), salience], 1)
    weights, odds, common = (_RATE * traits @ params["landmarks"][pile.prose]).T
    coverage = _unit(z @ jax.nn.softmax(common)[:, None], pile.real)
    steering = (pile.sides @ params["projection"]).reshape(len(pile.sides), -1) @ params["side"]
    steering /= landmarks.shape[1] ** 0.5
    return Pooled(
        _unit(z * jnp.exp(weights + salience)[None], pile.real)[None],
        (_PATTERN_SCALE * z / deviation[None])[None],
        (odds + salience)[None] + steering[:, :-1] @ landmarks.T,
        steering[:, -1:] * coverage.T,
    )


def _map_blocks(block: Callable[..., Array], *spans: Array) -> Array:
    """Joins the rows that `block` gives for the tokens of each BLOCK of `spans` [spans, SPAN, ...].

    For a whole question, a gradient computes each block again rather than keep its values.
    """
    parts = [part.reshape(-1, BLOCK * SPAN, *part.shape[2:]) for part in spans]
    block = jax.checkpoint(block) if len(parts[0]) > _KEPT_BLOCKS else block
    results = lax.map(lambda part: block(*part), parts)
    return jnp.reshape(results, (-1, results.shape[2]))


def _means(sums: Array, totals: Array) -> Array:
    """[k, texts, width] from `sums` [texts, k, width] and their weights' `totals` [texts, k]."""
    return (sums / jnp.where(totals > 0, totals, 1)[..., None]).swapaxes(0, 1)


@jax.default_matmul_precision("highest")
def _units(states: Array, real: Array, shrinkage: Array | None) -> Array:
    """Unit vectors [tokens, width]. With a `shrinkage`, they are whitened by the `real` ones."""
    states = (states - (states * real).sum(0, keepdims=True) / real.sum()) * real
    if shrinkage is not None:
        covariance = states.T @ states / real.sum()
        floor = shrinkage * covariance.diagonal().mean() + 1e-6
        root = jnp.linalg.cholesky(covariance + floor * jnp.eye(len(covariance)))
        states = states @ jnp.linalg.inv(root).T
    return states * lax.rsqrt(jnp.square(states).sum(1, keepdims=True) + 1e-6)


def _unit(rows: Array, real: Array) -> Array:
    """`rows` [texts, columns], scaled so that the mean squared norm of the `real` ones is 1."""
    return rows * lax.rsqrt(jnp.square(rows).sum(1).mean(where=real) + 1e-9)
