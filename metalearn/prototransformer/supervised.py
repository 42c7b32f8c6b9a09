"""The supervised baseline: the same top layers and a linear head, tuned on one support set."""

import dataclasses
import zlib
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from scipy.special import expit

from metalearn.base import Examples, PyTree
from metalearn.data.rubrics import Question, RubricTask
from metalearn.ops.masking import masked_mean
from metalearn.prototransformer.published import ProtoTransformer, PublishedSettings
from metalearn.prototransformer.reader import Reader

_FEWEST_ROWS = 64
"""Windows are padded to this times a power of two, so ordinary tasks share one compilation."""


def supervised_scorer(
    settings: PublishedSettings, learning_rate: float, epochs: int = 10
) -> Callable[[Question, Sequence[RubricTask]], list[np.ndarray]]:
    """Builds a function like `ProtoTransformer.score` that tunes from the start for each task.

    An epoch is one AdamW step on the whole support. The head sees features centred on the support,
    and has a rate of its own, at which ten steps can fit it.

    Args:
        settings: The encoder and the tuned layers. The side and the head are not used.
        learning_rate: For the tuned layers.
        epochs: The number of passes over the support.
    """
    if epochs < 1 or not learning_rate >= 0:
        raise ValueError(
            f"epochs must be positive and learning_rate not negative, not {epochs}, {learning_rate}"
        )
    reader = ProtoTransformer(dataclasses.replace(settings, side="none")).reader
    network, width = reader.network, reader.network.config.width
    optimizer = optax.partition(
        {"model": optax.adamw(learning_rate), "head": optax.adam(width**-0.5)},
        {"model": "model", "head": "head"},
    )

    def loss(params: PyTree, support: Examples, key: Array) -> Array:
        x = network.features(params["model"], support.x, None, key)
        logits = (x - masked_mean(x, support.mask)[None]) @ params["head"][0] + params["head"][1]
        return masked_mean(optax.sigmoid_binary_cross_entropy(logits, support.y), support.mask)

    @jax.jit
    def tune(weights: PyTree, support: Examples, seed: Array) -> PyTree:
        def epoch(carry: PyTree, key: Array) -> tuple[PyTree, None]:
            params, state = carry
            updates, state = optimizer.update(jax.grad(loss)(params, support, key), state, params)
            return (optax.apply_updates(params, updates), state), None

        params = {"model": weights, "head": (jnp.zeros(width), jnp.zeros(()))}
        keys = jax.random.split(jax.random.key(seed), epochs)
        return lax.scan(epoch, (params, optimizer.init(params)), keys)[0][0]

    def score_task(question: Question, task: RubricTask) -> np.ndarray:
        support = [question.submissions[row].text for row in (*task.negative, *task.positive)]
        if not support:
            raise ValueError(f"The task for {task.option.option_id!r} has no support")
        query = [question.submissions[row].text for row in task.query]
        seed = np.uint32(zlib.crc32(ascii((question.question_id, task.option.option_id)).encode()))
        examples = _examples(reader, support, len(task.negative))
        params = tune(network.initial_params(), examples, seed)
        features = reader.features(params["model"], support + query)
        x = np.concatenate([features[text] for text in support + query])
        kernel, bias = jax.device_get(params["head"])
        return expit((x[len(support) :] - x[: len(support)].mean(0)) @ kernel + bias)

    return lambda question, tasks: [score_task(question, task) for task in tasks]


def _examples(reader: Reader, texts: list[str], negatives: int) -> Examples:
    """`texts`, negatives first, with `x` as `Network.features` takes windows."""
    states = {text: parts for group in reader.frozen_texts(texts) for text, parts in group.items()}
    windows = [(i, window) for i, text in enumerate(texts) for window in states[text]]
    c, rows = reader.network.config, max(_FEWEST_ROWS, 1 << (len(windows) - 1).bit_length())
    values = np.zeros((rows, c.window, c.width), reader.dtype)
    lengths, owners = np.zeros((2, rows), np.int32)
    for row, (owner, window) in enumerate(windows):
        values[row, : len(window)], lengths[row], owners[row] = window, len(window), owner
    index = jnp.arange(rows)
    y = (index >= negatives).astype(jnp.float32)
    return Examples((values, lengths, owners), y, index < len(texts))
