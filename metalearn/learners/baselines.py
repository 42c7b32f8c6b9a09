"""What to do with a network from ordinary training, with no meta-training.

The three baselines scale each example's features to unit length. Their `loss` is the queries', so
they can be meta-trained as well.
"""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from metalearn._checks import check_positive, check_steps
from metalearn._rewriting.exchange import Exchanged, fast_convolutions
from metalearn.base import Episode, Examples, Learner, Loss, Model, PyTree
from metalearn.errors import InputError
from metalearn.learners.building.deterministic import deterministic_learner
from metalearn.learners.building.features import unit_rows
from metalearn.learners.building.task_network import TaskNetwork
from metalearn.ops import trees
from metalearn.ops.descent import descend
from metalearn.ops.masking import row_mask


def class_means(model: Model, loss: Loss, *, ways: int, logit_scale: float = 10.0) -> Learner:
    """Classifies by the cosine to each class's mean features.

    Meta-trained, it is Meta-Baseline (Chen et al. 2021).

    Args:
        model: The feature extractor.
        loss: `(logits, y) -> [n]`.
        ways: The number of classes.
        logit_scale: What multiplies the cosines. Meta-training starts from it.
    """
    check_positive(logit_scale=logit_scale)
    network = _on_unit_features(model, loss, ways)

    def init(key: Array, episode: Episode) -> PyTree:
        return network.start(key, episode) | {"log_scale": jnp.log(jnp.asarray(logit_scale, float))}

    def fit(params: PyTree, support: Examples, key: Array | None) -> PyTree:
        support = network.embed(params, support, key)
        head = _mean_head(network, support, jnp.exp(params["log_scale"]))
        return network.solution(params, head, support)

    return network.learner(init, fit)


def linear_probe(
    model: Model, loss: Loss, *, ways: int, penalty: float = 1.0, solver_steps: int = 100
) -> Learner:
    """Fits logistic regression to the support set's features (Tian et al. 2020).

    It minimises Σ loss + `penalty` ‖W‖² / 2, with an unpenalised bias, by Nesterov's method.

    Args:
        model: The feature extractor.
        loss: The cross-entropy, `(logits, y) -> [n]`.
        ways: The number of classes.
        penalty: The weight of the penalty, which is scikit-learn's 1 / C.
        solver_steps: The number of steps. A smaller penalty or more examples need more.
    """
    check_positive(penalty=penalty)
    check_steps(solver_steps)
    network = _on_unit_features(model, loss, ways)

    def fit(params: PyTree, support: Examples, key: Array | None) -> PyTree:
        support = network.embed(params, support, key)
        decay = penalty / jnp.maximum(row_mask(support).sum(), 1)

        def objective(head: PyTree, step: Array) -> Array:
            error = network.score(network.solution(params, head, support), support)
            return error + decay / 2 * jnp.square(head["kernel"]).sum()

        head, _ = descend(
            objective,
            jax.tree.map(jnp.zeros_like, _mean_head(network, support, 1.0)),
            steps=solver_steps,
            step_size=1 / (1 + decay),  # On unit features the curvature is at most 1 + decay.
            optimizer=optax.sgd(1.0, 0.9, nesterov=True),
        )
        return network.solution(params, head, support)

    return network.learner(network.start, fit)


def fine_tune(
    model: Model,
    loss: Loss,
    *,
    ways: int,
    inner_lr: float = 1e-4,
    inner_steps: int = 10,
    logit_scale: float = 10.0,
) -> Learner:
    """Trains the whole network on the support set by Adam, under a head that starts at the means.

    That start is from Dhillon et al. 2020. With no steps it is `class_means`. A solution holds the
    tuned "model" beside the "head", and meta-gradients are of first order.

    Args:
        model: The feature extractor.
        loss: `(logits, y) -> [n]`.
        ways: The number of classes.
        inner_lr: Adam's learning rate.
        inner_steps: The number of steps, each on the whole support set.
        logit_scale: What multiplies the first head's cosines.
    """
    check_positive(logit_scale=logit_scale)
    check_steps(inner_steps)
    network = _on_unit_features(model, loss, ways)

    def fit(params: PyTree, support: Examples, key: Array | None) -> PyTree:
        embedded = network.embed(params, support, key)

        def solution(weights: PyTree) -> PyTree:
            tuned = {"model": trees.merge(params["model"], weights["model"])}
            return network.solution(params, weights["head"], embedded) | tuned

        def objective(weights: PyTree, step: Array) -> Array:
            own, step_key = (
                solution(weights),
                None if key is None else jax.random.fold_in(key, step),
            )
            return network.score(own, network.embed(own, support, step_key))

        weights, _ = descend(
            objective,
            {
                "model": trees.free(params["model"]),
                "head": _mean_head(network, embedded, logit_scale),
            },
            steps=inner_steps,
            step_size=inner_lr,
            # At Adam's usual 1e-8, a gradient that is only rounding error would take a full step.
            optimizer=optax.adam(1.0, eps=1e-5),
            first_order=True,
        )
        return solution(weights)

    def predict(params: PyTree, solution: PyTree, x: PyTree, key: Array | None = None) -> Array:
        return network.predict(solution, solution, x, key)

    return deterministic_learner(network.start, fit, predict, loss)


def _on_unit_features(model: Model, loss: Loss, ways: int) -> TaskNetwork:
    model = fast_convolutions(model)
    if ways is None:
        raise InputError("This baseline is for classification and needs ways")

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Array:
        return unit_rows(model.apply(params, x, key=key))

    return TaskNetwork(Model(model.init, Exchanged(apply)), loss, ways)


def _mean_head(network: TaskNetwork, embedded: Examples, scale: float | Array) -> PyTree:
    """A "kernel" [ways, features] and "bias" [ways] that give `scale` times the cosines."""
    kernel = scale * unit_rows(network.prototypes(embedded))
    return {"kernel": kernel, "bias": jnp.zeros_like(kernel[:, 0])}
