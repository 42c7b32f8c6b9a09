"""The stage before meta-training: features from ordinary training on the known labels."""

import contextlib
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array

from metalearn._checks import check_counts
from metalearn.adapters.batches import Batch, statistics_chosen
from metalearn.base import Episode, Examples, Info, Learner, PyTree
from metalearn.errors import InputError
from metalearn.learners.building.features import Features
from metalearn.ops.losses import cross_entropy
from metalearn.training.arguments import as_argument
from metalearn.training.loop import train

_WHITENED_IMAGES = 2000
_RAREST = 1e-3


def train_features(
    features: Features,
    batches: Callable[[Array], Episode],
    *,
    steps: int,
    batch_size: int = 2,
    learning_rate: float = 3e-3,
    weight_decay: float = 0.05,
    statistics: Literal["stored", "running"] = "stored",
    **options: Any,
) -> PyTree:
    """Trains the probes of `features` and its body together, and then fits its whitening.

    Classes have a softmax loss. Attributes have a logistic loss each, in which a value of share p
    weighs 1 / √p, so that rare ones shape the features too. The optimiser is clipped AdamW, whose
    rate warms up and then falls as a cosine to the last step.

    Args:
        features: The network.
        batches: A result of `data.labelled_batches`, perhaps augmented.
        steps: The number of updates.
        batch_size: How many of `batches` an update takes. Devices can share them.
        learning_rate: AdamW's highest rate.
        weight_decay: AdamW's.
        statistics: For a body with BatchNorm. "stored" keeps the trained ones that it came with.
            With "running", each of `batches` is normalised by its own, so give each some tens of
            images. The result holds their mean over 2,000 images, at the last weights.
        **options: As in `train`. With a `workdir`, the run has checkpoints and resumes.

    Returns:
        The params for `features.apply` and `over_features`.
    """
    check_counts(steps=steps)
    if statistics not in ("stored", "running"):
        raise InputError(f"statistics must be 'stored' or 'running', not {statistics!r}")
    example = jax.eval_shape(batches, jax.random.key(0))
    if (labels := len(example.side)) != features.known:
        raise InputError(
            f"The batches have {labels} attributes or classes, but known is {features.known}"
        )
    warmup = min(100, steps // 10)
    rate = optax.warmup_cosine_decay_schedule(learning_rate / 100, learning_rate, warmup, steps)
    adamw = optax.adamw(rate, weight_decay=weight_decay)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), adamw)
    learner = _supervised(features, statistics == "running")
    if options.get("params") is not None:
        options["params"] = _trained(options["params"])
    _, params = train(learner, batches, optimizer, steps=steps, batch_size=batch_size, **options)

    @jax.jit
    def whitened(params: PyTree, batches: Callable[[Array], Episode]) -> PyTree:
        key, count = jax.random.key(0), -(-_WHITENED_IMAGES // len(example.query.y))
        x = jax.lax.map(lambda key: batches(key).query.x, jax.random.split(key, count))
        if statistics == "running":
            found = jax.lax.map(lambda x: features.body.apply(params["body"], Batch(x))[1], x)
            means = jax.tree.map(lambda each: each.mean(0), found)
            params = params | {"body": params["body"] | {"batch_stats": means}}
        return features.whitened(params, x.reshape(-1, *x.shape[2:]))

    return whitened(jax.device_get(params), as_argument(batches))


def _trained(params: PyTree) -> PyTree:
    """Without the whitening, which is fitted afterwards."""
    return {name: params[name] for name in ("body", "probes")}


def _supervised(features: Features, by_batch: bool) -> Learner:
    """The learner that ignores its support set."""

    def init(key: Array, episode: Episode) -> PyTree:
        with statistics_chosen() if by_batch else contextlib.nullcontext():
            params = features.init(key, episode.query.x)
        if by_batch and "batch_stats" not in params["body"]:
            raise InputError("Running statistics need a Linen or NNX body with BatchNorm layers")
        return _trained(params)

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        return {}, {}

    def predict(params: PyTree, solution: PyTree, x: Array) -> Array:
        return features.logits(params, x)

    def loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        x, y, _ = episode.query
        logits = features.logits(params, Batch(x) if by_batch else x, key)
        if y.ndim == 1:
            return cross_entropy(logits, y).mean(), {}
        shares = episode.side.clip(_RAREST, 1 - _RAREST)[None]
        weights = jnp.where(y, shares, 1 - shares) ** -0.5 / (shares**0.5 + (1 - shares) ** 0.5)
        return (weights * optax.sigmoid_binary_cross_entropy(logits, y)).mean(), {}

    return Learner(init, adapt, predict, loss)
