"""MAML++ (Antoniou et al. 2019)."""

import collections

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from metalearn._checks import check_counts, check_probability
from metalearn.base import Episode, Examples, Info, Learner, Loss, Model, PyTree
from metalearn.errors import InputError
from metalearn.learners.building.task_network import TaskNetwork
from metalearn.ops import trees
from metalearn.ops.descent import descend
from metalearn.ops.masking import clear_padding


def maml_plus_plus(
    model: Model,
    loss: Loss,
    inner_lr: float = 0.01,
    inner_steps: int = 5,
    first_order: bool = False,
    *,
    earlier_share: float = 0.2,
    per_step_norms: bool = True,
    adapted: trees.Selector = None,
    remat: bool = False,
) -> Learner:
    """MAML with a query loss after every step, and each step's own step sizes and normalisation.

        φ_k = φ_k−1 − α_k ∇L_support(φ_k−1, γ_k)
        L = (1 − s) L_query(φ_K, γ_K) + s mean_k<K L_query(φ_k, γ_k)

    α_k has a learned size for each array of weights, and γ_k is the normalisation layers' scales
    and biases. Beside "model", the params have "step_sizes" [steps, arrays], in units of
    `inner_lr`, and if there are such layers "step_norms" [steps, numbers], which is added to the
    model's. A solution is the model's params after the last step. `side` is ignored.

    Args:
        model: The network.
        loss: `(outputs, y) -> [n]`.
        inner_lr: Where the learned step sizes start.
        inner_steps: The number of steps, K.
        first_order: Whether to drop the second derivatives from the meta-gradient.
        earlier_share: s, the share of the meta-loss that the steps before the last have. At 0 the
            queries are scored only once.
        per_step_norms: Whether each step learns its own scales and biases, which the inner loop
            leaves alone. Otherwise they are adapted as other weights are. A normalisation layer
            has only a `scale` and a `bias` or, in Equinox, "norm" in its name.
        adapted: Which weights the inner loop changes, as `ops.select` takes it.
        remat: Whether the meta-gradient recomputes each inner step rather than storing it.
    """
    network = TaskNetwork(model, loss)
    check_counts(inner_steps=inner_steps)
    check_probability(earlier_share=earlier_share)
    scores_all = earlier_share > 0 and inner_steps > 1

    def split(weights: PyTree) -> tuple[PyTree, PyTree]:
        """The weights that the inner loop changes, and those of which each step has its own."""
        norms = jax.tree.map(lambda is_norm: is_norm and per_step_norms, _norms(weights))
        moved = jax.tree.map(lambda a, b: a and not b, trees.adaptable(weights, adapted), norms)
        if not any(jax.tree.leaves(moved)):
            raise InputError("To adapt normalisation layers alone, set per_step_norms=False")
        return trees.keep(weights, moved), trees.keep(weights, norms)

    def init(key: Array, episode: Episode) -> PyTree:
        params = network.start(key, episode)
        moved, norms = split(params["model"])
        shape = inner_steps, len(jax.tree.leaves(moved))
        params["step_sizes"] = jnp.ones(shape, ravel_pytree(moved)[0].dtype)
        if jax.tree.leaves(norms):
            params["step_norms"] = jnp.zeros_like(jnp.stack([ravel_pytree(norms)[0]] * inner_steps))
        return params

    def whole(params: PyTree, part: PyTree, step: Array | int) -> PyTree:
        """The model's params at a `step`, around the adapted `part`."""
        weights = trees.merge(params["model"], part)
        if "step_norms" not in params:
            return weights
        _, norms = split(weights)
        own = ravel_pytree(norms)[1](jnp.asarray(params["step_norms"])[step])
        return trees.merge(weights, optax.tree.add(norms, own))

    def fit(params: PyTree, support: Examples, key: Array | None) -> tuple[PyTree, Info]:
        """The adapted part after each step, with leaves [steps, ...]."""
        start, support = split(params["model"])[0], clear_padding(support)
        # They are learned as multiples of inner_lr, so that one outer step cannot swamp them.
        sizes = inner_lr * jnp.asarray(params["step_sizes"])

        def objective(part: PyTree, step: Array) -> Array:
            dropout = None if key is None else jax.random.fold_in(key, step)
            return network.score(whole(params, part, step), support, dropout)

        path, losses = descend(
            objective,
            start,
            steps=inner_steps,
            step_size=lambda step: jax.tree.unflatten(jax.tree.structure(start), sizes[step]),
            first_order=first_order,
            remat=remat,
            every_step=True,
        )
        return path, {"support_loss": losses[0]}

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        path, info = fit(params, support, None)
        return whole(params, jax.tree.map(lambda leaf: leaf[-1], path), inner_steps - 1), info

    def meta_loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        inner_key, outer_key = jax.random.split(key)
        path, info = fit(params, episode.support, inner_key)
        query = clear_padding(episode.query)

        def after(turn: tuple[PyTree, Array]) -> Array:
            dropout = jax.random.fold_in(outer_key, turn[1])
            return network.score(whole(params, *turn), query, dropout)

        turns = path, jnp.arange(inner_steps)
        if not scores_all:
            last = after(jax.tree.map(lambda leaf: leaf[-1], turns))
            return last, {**info, "query_loss": last}
        losses = lax.map(jax.checkpoint(after, prevent_cse=False) if remat else after, turns)
        total = (1 - earlier_share) * losses[-1] + earlier_share * losses[:-1].mean()
        return total, {**info, "query_loss": losses[-1]}

    return Learner(init, adapt, network.predict, meta_loss)


def _norms(weights: PyTree) -> PyTree:
    """A tree of bools like `weights`, True for the normalisation layers' scales and biases."""
    paths, layers = trees.leaf_paths(weights), collections.defaultdict(set)
    for path in jax.tree.leaves(paths):
        layer, _, name = path.rpartition("/")
        layers[layer].add(name)

    def is_norm(path: str, trainable: bool) -> bool:
        layer = path.rpartition("/")[0]
        named = "norm" in layer.rpartition("/")[2].lower() and layers[layer] <= {"weight", "bias"}
        return trainable and (named or layers[layer] in ({"scale"}, {"scale", "bias"}))

    return jax.tree.map(is_norm, paths, trees.trainable(weights))
