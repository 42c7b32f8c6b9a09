"""A closed-form ridge head on meta-learned features (Bertinetto et al. 2019)."""

import jax.numpy as jnp
from jax import Array

from metalearn._checks import check_positive
from metalearn.base import Episode, Examples, Learner, Loss, Model, PyTree
from metalearn.learners.building.conditioning import with_side
from metalearn.learners.building.deterministic import deterministic_learner
from metalearn.learners.building.task_network import (
    TaskNetwork,
    flat_features,
    head_outputs,
    head_solution,
)
from metalearn.ops.least_squares import ridge_head
from metalearn.ops.masking import class_masks, clear_padding, row_mask, target_array


def ridge(
    model: Model,
    loss: Loss,
    *,
    ways: int | None = None,
    penalty: float = 10.0,
    use_side: bool = False,
) -> Learner:
    """Fits a linear head to the support set by ridge regression, with an unpenalised intercept.

    The penalty is learned. For classification the targets are one-hot, and a learned scale turns
    the fit into logits. `adapt` does not depend on its key.

    Args:
        model: The feature extractor.
        loss: `(outputs, y) -> [n]`, for the outer loop.
        ways: The number of classes. None is regression, with `y` [n] or [n, outputs].
        penalty: Where the learned penalty starts.
        use_side: Whether the model's input is `(x, side)`. The side then travels in the solution.
            Otherwise it is ignored.
    """
    check_positive(penalty=penalty)
    if use_side:
        return with_side(lambda m: ridge(m, loss, ways=ways, penalty=penalty), model)
    network = TaskNetwork(model, loss, ways)

    def init(key: Array, episode: Episode) -> PyTree:
        params = network.start(key, episode)
        params["log_penalty"] = jnp.log(jnp.asarray(penalty, float))
        return params if ways is None else params | {"log_scale": jnp.log(jnp.asarray(10, float))}

    def fit(params: PyTree, support: Examples, key: Array | None) -> PyTree:
        support = clear_padding(support)
        x, mask = flat_features(model, params, support.x, key), row_mask(support)
        if ways is None:
            return {
                "head": ridge_head(x, target_array(support.y, "ridge"), mask, params["log_penalty"])
            }
        targets = class_masks(support, ways).T * jnp.exp(params["log_scale"])
        return head_solution(ridge_head(x, targets, mask, params["log_penalty"]), support, ways)

    def outputs(params: PyTree, solution: PyTree, x: PyTree, key: Array | None = None) -> Array:
        x = flat_features(model, params, x, key)
        return head_outputs(solution["head"], x) if ways is None else network.outputs(solution, x)

    return deterministic_learner(init, fit, outputs, loss)
