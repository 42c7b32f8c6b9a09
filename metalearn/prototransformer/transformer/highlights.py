"""The ProtoTransformer's scores for lines: by attention, or for narrow layers by a gradient."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metalearn.base import Examples, PyTree
from metalearn.nets.packing import Block, map_rows, packed_blocks
from metalearn.nets.pretrained.roberta import Layer, RobertaConfig, cast_kernels
from metalearn.prototransformer.transformer import heads
from metalearn.prototransformer.transformer.network import Network, Pile, pooling_weights
from metalearn.text.encoder import run_layer


def by_attention(
    network: Network, params: PyTree, texts: Sequence[str], sides: np.ndarray
) -> list[np.ndarray]:
    """For each text, the share [lines] of attention that each line's visible tokens receive.

    It is the mean over heads and over the tuned layers, or the last if none is. With side tokens
    it is the attention of the first, and otherwise the mean of every token's. The pooling's
    weights multiply it. `sides` is [1, 2, width].
    """
    encoder, c = network.encoder, network.encoder.config
    layers = encoder.compute_params | cast_kernels(params["layers"], c.dtype)
    query, first = network.steering(params, sides)[0], min(network.frozen, c.layers - 1)
    prefix, reserved = (sides[0], 2) if network.settings.side == "tokens" else (None, 0)

    def run(block: Block) -> Array:
        states, received = encoder.states(block, first, prefix)[-1], np.zeros(c.window)
        askers = (block.positions == 0) | (prefix is None)
        for layer in (layers[f"layer_{i}"] for i in range(first, c.layers)):
            received += askers @ np.asarray(_attention(c, layer, states, block.segments))
            states = run_layer(c, layer, states, block.segments)
        return pooling_weights(states, query)[:, 0] * received

    scores = {text: np.zeros(text.count("\n") + 1) for text in texts}
    rows = [window for text in scores for window in encoder.tokenizer.windows(text, reserved)]
    lines = [(text, part) for text in scores for part in encoder.tokenizer.lines(text, reserved)]
    for row, received in map_rows(run, packed_blocks(rows, c.window)):
        text, line = lines[row]
        # One token's attention sums to 1 in each window, however long the window is.
        weighted = received * (1 if prefix is None else len(line))
        np.add.at(scores[text], line[line >= 0], weighted[line >= 0])
    return [(scores[text] / (scores[text].sum() or 1)).astype(np.float32) for text in texts]


def by_gradient(
    network: Network, params: PyTree, pile: Pile, support: Examples, texts: list[tuple[int, str]]
) -> list[np.ndarray]:
    """For each of `texts`, with its position in the pile, a score [lines] whose highest is 1.

    It rises with the gradient of the text's log-odds by the weights of the line's tokens.
    """
    effects, results = np.asarray(_token_effects(network, params, pile, support)), []
    for position, text in texts:
        lines = np.concatenate(network.encoder.tokenizer.lines(text))
        own = effects[pile.owners == position].ravel()[: len(lines)]
        sums = np.bincount(lines + 1, own, text.count("\n") + 2)[1:]
        sums = sums / (abs(sums).max() + 1e-12)
        sums[[not line.strip() for line in text.split("\n")]] = -np.inf
        results.append(np.exp(sums - sums.max(initial=-1e9)))
    return results


@functools.partial(jax.jit, static_argnums=0)
def _attention(config: RobertaConfig, params: PyTree, states: Array, segments: Array) -> Array:
    layer = Layer(config)
    return jnp.asarray(layer.apply({"params": params}, states, segments, method="attention"))


@functools.partial(jax.jit, static_argnums=0)
def _token_effects(network: Network, params: PyTree, pile: Pile, support: Examples) -> Array:
    """[spans, SPAN]: the gradient of each text's log-odds by its own tokens' weights.

    It is taken of a copy of the text, which is in no support and counts in no mean.
    """
    texts = len(pile.real)

    def total(weights: Array) -> Array:
        doubled = pile._replace(
            states=jnp.concatenate([pile.states, pile.states]),
            weights=jnp.concatenate([pile.weights, weights]),
            owners=jnp.concatenate([pile.owners, pile.owners + texts]),
            real=jnp.concatenate([pile.real, jnp.zeros_like(pile.real)]),
        )
        pooled = heads.task_of(network.pool(heads.network_params(params), doubled), 0)
        return heads.log_odds(network.settings, params, pooled, pile.prose, support)[texts:].sum()

    return jnp.asarray(jax.grad(total)(pile.weights))
