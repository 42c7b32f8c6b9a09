"""Prototypical networks (Snell et al. 2017), with a learned temperature."""

import jax.numpy as jnp
from jax import Array, lax

from metalearn._checks import check_positive
from metalearn.base import Episode, Examples, Learner, Loss, Model, PyTree
from metalearn.errors import InputError
from metalearn.learners.building.conditioning import with_side
from metalearn.learners.building.task_network import TaskNetwork
from metalearn.ops.masking import masked_mean

_FAR = 1e3
"""The prototypes' squared distance from zero over that from each other, where float32 suffers."""


def protonet(
    model: Model, loss: Loss, *, ways: int, temperature: float = 10.0, use_side: bool = False
) -> Learner:
    """Classifies by squared Euclidean distance to each class's mean features.

    The logits are minus the distances over the temperature, less a term that all classes share,
    so a solution is a linear head. `adapt` does not depend on its key.

    Args:
        model: The feature extractor.
        loss: `(logits, y) -> [n]`.
        ways: The number of classes.
        temperature: Where the learned temperature starts.
        use_side: Whether the model's input is `(x, side)`. The side then travels in the solution.
            Otherwise it is ignored.
    """
    if ways is None:
        raise InputError("protonet is for classification and needs ways: it cannot do regression")
    check_positive(temperature=temperature)
    if use_side:
        return with_side(lambda m: protonet(m, loss, ways=ways, temperature=temperature), model)
    network = TaskNetwork(model, loss, ways)

    def init(key: Array, episode: Episode) -> PyTree:
        return network.start(key, episode) | {
            "log_temperature": jnp.log(jnp.asarray(temperature, float))
        }

    def fit(params: PyTree, support: Examples, key: Array | None) -> PyTree:
        support = network.embed(params, support, key)
        prototypes, present = network.prototypes(support), network.present(support)
        # Far from zero the shared term would swamp the rest, so it is taken about their centre.
        centre = lax.stop_gradient(masked_mean(prototypes, present))[None]
        spread = masked_mean(jnp.square(prototypes - centre).sum(1), present)
        origin = jnp.where(jnp.square(centre).sum() > _FAR * spread, centre, 0)
        kernel = 2 * jnp.exp(-params["log_temperature"]) * (prototypes - origin)
        bias = -(kernel * (prototypes + origin)).sum(1) / 2
        return network.solution(params, {"kernel": kernel, "bias": bias}, support)

    return network.learner(init, fit)
