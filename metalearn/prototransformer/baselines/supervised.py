"""The supervised baseline: the same top layers and a linear head, tuned on one support set."""

import dataclasses
import functools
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
from metalearn.errors import InputError
from metalearn.ops.masking import masked_mean
from metalearn.prototransformer.interface import FeedbackModel, checked
from metalearn.prototransformer.published.model import ProtoTransformer, PublishedSettings
from metalearn.prototransformer.published.network import Network
from metalearn.prototransformer.published.reader import Reader

_FEWEST_ROWS = 64
"""Windows are padded to this times a power of two, so ordinary tasks share one compilation."""


class SupervisedBaseline(FeedbackModel):
    """Tunes from the start for each task. Its highlights and its map are the untuned encoder's.

    An epoch is one AdamW step on the whole support. The head sees features centred on the support,
    and has a rate of its own, at which ten steps can fit it.

    Args:
        settings: The encoder and the tuned layers. The side and the head are not used.
        learning_rate: For the tuned layers.
        epochs: The number of passes over the support.
    """

    def __init__(self, settings: PublishedSettings, learning_rate: float, epochs: int = 10) -> None:
        if epochs < 1 or not learning_rate >= 0:
            raise InputError(
                "epochs must be positive and learning_rate not negative, "
                f"not {epochs}, {learning_rate}"
            )
        self._untuned = ProtoTransformer(dataclasses.replace(settings, side="none"))
        self._reader = self._untuned.reader
        self._tune = jax.jit(functools.partial(_tune, self._reader.network, learning_rate, epochs))

    def score(
        self, params: PyTree, question: Question, tasks: Sequence[RubricTask]
    ) -> list[np.ndarray]:
        return [self._score_task(question, checked(question, task)) for task in tasks]

    def highlight(self, params: PyTree, question: Question, task: RubricTask) -> list[np.ndarray]:
        return self._untuned.highlight(self._untuned.initial_params(), question, task)

    def map_points(self, params: PyTree, question: Question) -> np.ndarray:
        return self._untuned.map_points(self._untuned.initial_params(), question)

    def _score_task(self, question: Question, task: RubricTask) -> np.ndarray:
        support = [question.submissions[row].text for row in (*task.negative, *task.positive)]
        query = [question.submissions[row].text for row in task.query]
        seed = np.uint32(zlib.crc32(ascii((question.question_id, task.option.option_id)).encode()))
        examples = _examples(self._reader, support, len(task.negative))
        params = self._tune(self._reader.network.initial_params(), examples, seed)
        features = self._reader.features(params["model"], support + query)
        x = np.concatenate([features[text] for text in support + query])
        kernel, bias = jax.device_get(params["head"])
        return expit((x[len(support) :] - x[: len(support)].mean(0)) @ kernel + bias)


def supervised_scorer(
    settings: PublishedSettings, learning_rate: float, epochs: int = 10
) -> Callable[[Question, Sequence[RubricTask]], list[np.ndarray]]:
    """The `score` of `SupervisedBaseline` with these arguments, as `predict_episodes` takes it."""
    return functools.partial(SupervisedBaseline(settings, learning_rate, epochs).score, {})


def _tune(
    network: Network, rate: float, epochs: int, weights: PyTree, support: Examples, seed: Array
) -> PyTree:
    """The "model" and the "head" after tuning on `support`, from `weights` and a head of zeros."""
    width = network.config.width
    optimizer = optax.partition(
        {"model": optax.adamw(rate), "head": optax.adam(width**-0.5)},
        {"model": "model", "head": "head"},
    )

    def loss(params: PyTree, key: Array) -> Array:
        x, (kernel, bias) = network.features(params["model"], support.x, None, key), params["head"]
        logits = (x - masked_mean(x, support.mask)[None]) @ kernel + bias
        return masked_mean(optax.sigmoid_binary_cross_entropy(logits, support.y), support.mask)

    def epoch(carry: PyTree, key: Array) -> tuple[PyTree, None]:
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params, key), state, params)
        return (optax.apply_updates(params, updates), state), None

    params = {"model": weights, "head": (jnp.zeros(width), jnp.zeros(()))}
    keys = jax.random.split(jax.random.key(seed), epochs)
    (params, _), _ = lax.scan(epoch, (params, optimizer.init(params)), keys)
    return params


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
