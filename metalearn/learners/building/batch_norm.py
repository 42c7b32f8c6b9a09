"""Learners whose model has BatchNorm layers, with a choice of whose statistics they use."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from metalearn._rewriting.exchange import Exchanged, fast_convolutions
from metalearn.adapters.batches import Batch, statistics_chosen
from metalearn.base import Episode, Examples, Info, Learner, Model, PyTree
from metalearn.errors import InputError
from metalearn.ops.masking import clear_padding, row_count, row_mask
from metalearn.ops.statistics import statistics_info

_CHOICES = "support", "running", "transductive", "stored"
_MOMENTUM = 0.9
_ALTERED = (
    "batch_norm takes only 'stored' for a learner that changes the inputs before its model sees "
    "them, as the neural processes, use_side and in_chunks do"
)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class _Support:
    """Marks the support set's inputs on their way through a learner to its model."""

    x: PyTree

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(_ALTERED)


def batch_norm(build: Callable[[Model], Learner], model: Model, statistics: str) -> Learner:
    """The learner `build(model)`, whose BatchNorm layers normalise by these `statistics`.

    The meta-gradient passes through them. Padding that has a mask counts in none of them.
    A transductive `predict` takes that mask [n] as `query_mask`.

    Args:
        build: Such as `lambda model: maml(model, loss, 0.4)`. Its solutions must be dicts.
        model: From `from_linen` or `from_nnx`. Any other takes only "stored".
        statistics: "support" is the support set's, at the weights of each step. A solution carries
            the last ones under "batch_stats", so a query's output depends on no other query.
            "running" is each set's own in `loss`, and their running average, which `train` keeps,
            in `adapt` and `predict`. It suits learners that adapt only a head, as `protonet` does.
            "transductive" is each set's own, as in MAML's paper. **It leaks between queries**: an
            output depends on what else is passed to `predict`, and one row alone is meaningless.
            "stored" is those that the module came with, even if they are the initial 0 and 1.
    """
    model = fast_convolutions(model)
    if statistics not in _CHOICES:
        raise InputError(f"Unknown statistics {statistics!r}. Choose from: {', '.join(_CHOICES)}")

    def init_model(key: Array, x: PyTree) -> PyTree:
        if statistics != "stored" and not isinstance(x, _Support):
            raise InputError(_ALTERED)
        with statistics_chosen():
            return model.init(key, x.x if isinstance(x, _Support) else x)

    def bound(apply: Callable[..., Any]) -> Learner:
        return build(Model(init_model, Exchanged(apply)))

    def on_batch(params: PyTree, x: PyTree, mask: Array | None, key: Array | None) -> Any:
        """The outputs on `x`, and the statistics of its rows in `mask`."""
        if not isinstance(params, dict) or "batch_stats" not in params:
            raise InputError(
                "batch_norm finds no BatchNorm layer. A model that is not straight from "
                "from_linen or from_nnx takes only 'stored'."
            )
        return model.apply(params, Batch(x, mask, kept=statistics != "transductive"), key=key)

    if statistics == "stored":
        return bound(model.apply)

    def on_task(support: Examples, query_mask: Array | None = None) -> Learner:
        """The learner for one task, which must be given `_marked(support)`."""
        support = clear_padding(support)

        def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
            if isinstance(x, _Support):
                if len(jax.tree.leaves(x)[0]) != row_count(support):
                    raise InputError(_ALTERED)
                return on_batch(params, x.x, support.mask, key)[0]
            if statistics != "support":
                return on_batch(params, x, query_mask, key)[0]
            outputs, _ = on_batch(params, *_after_support(support, x), key)
            return jax.tree.map(lambda leaf: leaf[row_count(support) :], outputs)

        return bound(apply)

    def init(key: Array, episode: Episode) -> PyTree:
        marked = episode._replace(support=_marked(episode.support))
        return on_task(episode.support, episode.query.mask).init(key, marked)

    def loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        marked = episode._replace(support=_marked(episode.support))
        value, info = on_task(episode.support, episode.query.mask).loss(params, key, marked)
        if statistics != "running":
            return value, info
        weights, query = jax.lax.stop_gradient(_model_params(params)), clear_padding(episode.query)
        _, found = on_batch(weights, query.x, query.mask, None)
        moved = optax.incremental_update(found, weights["batch_stats"], 1 - _MOMENTUM)
        return value, info | statistics_info(moved)

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        solution, info = on_task(support).adapt(params, key, _marked(support), side)
        if statistics == "transductive":
            return solution, info
        support, found = clear_padding(support), {}

        def measure(weights: PyTree, x: PyTree, key: Array | None = None) -> Any:
            outputs, found["batch_stats"] = on_batch(weights, x, support.mask, key)
            return outputs

        # Only the learner knows with which weights a solution predicts.
        bound(measure).predict(params, solution, support.x)
        return solution | found, info

    def predict(
        params: PyTree, solution: PyTree, x: PyTree, *, query_mask: Array | None = None
    ) -> PyTree:
        def apply(weights: PyTree, x: PyTree, key: Array | None = None) -> Any:
            if statistics == "transductive":
                return on_batch(weights, x, query_mask, key)[0]
            return model.apply(weights | {"batch_stats": solution["batch_stats"]}, x, key=key)

        return bound(apply).predict(params, solution, x)

    stored = bound(model.apply)  # Bad arguments are refused now.
    if statistics == "running":
        return stored._replace(init=init, loss=loss)
    return Learner(init, adapt, predict, loss)


def _marked(support: Examples) -> Examples:
    return support._replace(x=_Support(support.x))


def _model_params(params: PyTree) -> PyTree:
    """The part of a learner's `params` that has the statistics."""

    def has_them(part: PyTree) -> bool:
        return isinstance(part, dict) and "batch_stats" in part

    found = list(filter(has_them, jax.tree.leaves(params, has_them)))
    if len(found) != 1:
        raise InputError("Running statistics need params that hold their model exactly once")
    return found[0]


def _after_support(support: Examples, x: PyTree) -> tuple[PyTree, Array]:
    """The support set's inputs followed by `x` [n, ...], and a mask in which `x` does not count."""
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts), support.x, x)
    return both, jnp.pad(row_mask(support), (0, len(jax.tree.leaves(x)[0])))
