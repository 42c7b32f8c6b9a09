"""A classifier that also learns from a task's unlabelled inputs, and can say "none of these"."""

import json
from importlib import resources
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metalearn.base import Episode, Examples, Info, Learner, Loss, Model, PyTree
from metalearn.errors import InputError
from metalearn.learners.building.pile import inference, space
from metalearn.learners.building.task_network import TaskNetwork
from metalearn.ops.masking import class_masks, clear_padding, mean_loss


class Solution(NamedTuple):
    """The examples and the pile, which are the N anchors, and what was inferred from them.

    Attributes:
        logs: [N, ways + 1], the anchors' own log probabilities.
    """

    space: space.Space
    rule: inference.Rule
    logs: Array


def transductive(
    model: Model, loss: Loss, *, ways: int, none: bool = False, pretrained: bool = True
) -> Learner:
    """Classifies from the support set and a *pile* of unlabelled inputs, whatever its make-up.

    The pile is the episode's `side`, as `Examples` whose `y` is not read. `data.with_pile` makes
    the queries so. Any other side is ignored. The outputs are log probabilities, and `adapt`'s info
    has each class's estimated "shares" [ways] of the pile, and that of "none". Time is cubic in the
    number of examples and unlabelled inputs together.

    Args:
        model: The feature extractor.
        loss: `(logits, y) -> [n]`.
        ways: The number of classes. The params do not depend on it.
        none: Whether there is one more output, for an input of no class. Its label is `ways`.
        pretrained: Whether "prior" in the params starts as the meta-trained one that is shipped.
    """
    if ways is None:
        raise InputError("transductive is for classification and needs ways")
    network = TaskNetwork(model, loss, ways)

    def init(key: Array, episode: Episode) -> PyTree:
        model_key, prior_key = jax.random.split(key)
        prior = shipped_prior() if pretrained else inference.untrained(prior_key)
        return network.start(model_key, episode) | {"prior": jax.tree.map(jnp.asarray, prior)}

    def fit(params: PyTree, support: Examples, side: PyTree, key: Array | None) -> Solution:
        parts = [support, side] if isinstance(side, Examples) else [support]
        keys = [None] * len(parts) if key is None else jax.random.split(key, len(parts))
        parts = [network.embed(params, *pair) for pair in zip(parts, keys, strict=True)]
        x = _floats(jnp.concatenate([part.x for part in parts]))
        present = jnp.concatenate([jnp.asarray(part.mask) for part in parts])
        labels = class_masks(parts[0], ways).T.astype(x.dtype)
        # Under `jit` a label that is no class cannot raise an error, so it makes every output NaN.
        x += jnp.where((present[: len(labels)] & ~labels.any(1)).any(), jnp.nan, 0)
        anchors, graph = space.anchored(x, present, len(labels))
        return Solution(anchors, *inference.infer(params["prior"], graph, labels))

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        solution = fit(params, support, side, None)
        pile = solution.space.present & ~solution.rule.labelled
        shares = jnp.where(pile[:, None], jnp.exp(solution.logs), 0).sum(0) / pile.sum().clip(1)
        return solution, {"shares": shares[:-1], "none": shares[-1]}

    def predict(params: PyTree, solution: Solution, x: PyTree, key: Array | None = None) -> Array:
        features = _floats(network.embed(params, Examples(x), key).x)
        logs = solution_logs(params["prior"], solution, space.look(solution.space, features))
        return logs if none else jax.nn.log_softmax(logs[:, :-1])

    def meta_loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        support_key, query_key = jax.random.split(key)
        solution = fit(params, episode.support, episode.side, support_key)
        query = clear_padding(episode.query)
        query_loss = mean_loss(loss, predict(params, solution, query.x, query_key), query)
        return query_loss, {"query_loss": query_loss}

    return Learner(init, adapt, predict, meta_loss)


def solution_logs(prior: PyTree, solution: Solution, view: space.View) -> Array:
    """[m, ways + 1]. An input that is in the pile gets its own row, so it is not seen twice."""
    copy = space.copy_of(view, solution.space.present & ~solution.rule.labelled)
    new = inference.log_probabilities(prior, solution.rule, view)
    return jnp.where(copy[:, None] < 0, new, solution.logs[copy])


def shipped_prior() -> PyTree:
    """The numbers that `experiments/classify_prior.py` meta-trains."""
    numbers = json.loads(resources.files(inference.__package__).joinpath("prior.json").read_bytes())
    return jax.tree.map(np.float32, numbers, is_leaf=lambda node: isinstance(node, list))


def _floats(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))
