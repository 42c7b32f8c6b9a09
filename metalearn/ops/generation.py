"""From a latent to a solution: generate initial weights, then take gradient steps."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from metalearn.base import Examples, Loss, Model, PyTree
from metalearn.ops import trees
from metalearn.ops.descent import check_descent, descend
from metalearn.ops.heads import as_features, head_logits, linear_head
from metalearn.ops.masking import class_masks, clear_padding, mean_loss, row_mask


@dataclasses.dataclass(frozen=True)
class Generation:
    """The part of VMAML that comes after the latent. Its `params` hold "model" and "generator".

    Latents are [groups, latent]. Without `ways` there is one group, and it generates all of the
    model's weights. With `ways` the model is a shared feature extractor, each class is a group,
    and its latent generates its column of a linear head.
    """

    model: Model
    generator: Model
    loss: Loss
    ways: int | None
    inner_lr: float
    inner_steps: int
    first_order: bool

    def __post_init__(self) -> None:
        check_descent(self.inner_steps)
        if self.ways is not None and self.ways < 2:
            raise ValueError(f"ways must be at least 2, or None for regression, not {self.ways}")

    def inputs(self, params: PyTree, x: PyTree, key: Array | None = None) -> PyTree:
        """What the generated network reads: `x` itself, or its features [n, features]."""
        if self.ways is None:
            return x
        return as_features(self.model.apply(params["model"], x, key))

    def embed(self, params: PyTree, examples: Examples, key: Array | None = None) -> Examples:
        """`examples` with clean padding, an explicit mask, and `inputs` in place of `x`."""
        examples = clear_padding(examples)
        return Examples(self.inputs(params, examples.x, key), examples.y, row_mask(examples))

    def groups(self, embedded: Examples) -> Examples:
        """What the encoder sees of each group: `mask` is [groups, n], and the rest is shared."""
        if self.ways is None:
            return embedded._replace(mask=row_mask(embedded)[None])
        no_targets = jnp.zeros((len(embedded.y), 0))
        return Examples(embedded.x, no_targets, class_masks(embedded, self.ways))

    def base(self, params: PyTree, embedded: Examples) -> PyTree:
        """The weights that the generator starts from, for one group."""
        if self.ways is None:
            return trees.keep(params["model"], trees.trainable(params["model"]))
        return {"kernel": jnp.zeros(embedded.x.shape[1]), "bias": jnp.zeros(())}

    def solve(
        self, params: PyTree, z: Array, embedded: Examples, key: Array | None = None
    ) -> PyTree:
        """The solution for latents `z` [groups, latent] and the `embedded` support set."""
        base = self.base(params, embedded)
        start = jax.vmap(lambda z: self.generator.apply(params["generator"], (z, base)))(z)

        def solution(weights: PyTree) -> PyTree:
            if self.ways is None:
                return trees.merge(params["model"], jax.tree.map(lambda w: w[0], weights))
            present = class_masks(embedded, self.ways).any(1)
            return linear_head(weights["kernel"].T, weights["bias"], present)

        def objective(weights: PyTree, step: Array) -> Array:
            step_key = None if key is None else jax.random.fold_in(key, step)
            return self.score(solution(weights), embedded, step_key)

        weights, _ = descend(
            objective,
            start,
            steps=self.inner_steps,
            step_size=self.inner_lr,
            first_order=self.first_order,
        )
        return solution(weights)

    def score(self, solution: PyTree, embedded: Examples, key: Array | None = None) -> Array:
        """The mean loss of `solution` on `embedded` examples."""
        return mean_loss(self.loss, self._outputs(solution, embedded.x, key), embedded)

    def predict(self, params: PyTree, solution: PyTree, x: PyTree) -> PyTree:
        """The outputs [n, ...] of `solution` on `x` [n, ...]."""
        return self._outputs(solution, self.inputs(params, x), None)

    def _outputs(self, solution: PyTree, inputs: PyTree, key: Array | None) -> PyTree:
        if self.ways is None:
            return self.model.apply(solution, inputs, key)
        return head_logits(solution, inputs)
