"""The network that solves one task, for learners that adapt or produce its weights."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from metalearn._rewriting.exchange import fast_convolutions
from metalearn.base import Episode, Examples, Learner, Loss, Model, PyTree
from metalearn.errors import InputError
from metalearn.learners.building.deterministic import deterministic_learner
from metalearn.ops import trees
from metalearn.ops.descent import descend
from metalearn.ops.masking import class_masks, clear_padding, masked_mean, mean_loss, row_mask

_ABSENT = -1e9
"""The highest logit of a class with no example. It is finite, so that losses and gradients are."""


def flat_features(model: Model, params: PyTree, x: PyTree, key: Array | None) -> Array:
    """[n, features]: the outputs of `model`, with a learner's `params`, on `x` [n, ...]."""
    features = model.apply(params["model"], x, key=key)
    return features.reshape(len(features), -1)


def head_solution(head: PyTree, support: Examples, ways: int) -> PyTree:
    """A linear `head`, with a note of the classes that `support` has.

    Under `jit` a label that is no class cannot raise an error, so it makes every logit NaN.
    """
    members = class_masks(support, ways)
    stray = (row_mask(support) & ~members.any(0)).any()
    head = head | {"bias": head["bias"] + jnp.where(stray, jnp.nan, 0)}
    return {"head": head, "present": members.any(1) | stray}


def head_outputs(head: PyTree, features: Array) -> Array:
    """[n, ...] for `features` [n, features]. A GPU's default rounding would lose large ones."""
    return jnp.dot(features, head["kernel"], precision="highest") + head["bias"][None]


def head_logits(solution: PyTree, features: Array) -> Array:
    """[n, ways] for `features` [n, features]. A class with no support example never wins."""
    chex.assert_rank([features, solution["head"]["kernel"]], 2)
    logits, present = head_outputs(solution["head"], features), solution["present"][None]
    below_all = jnp.where(present, 2 * jax.lax.stop_gradient(logits), 0).min(1, initial=_ABSENT)
    return jnp.where(present, logits, below_all[:, None])


@dataclasses.dataclass(frozen=True)
class TaskNetwork:
    """A model seen as groups of task-specific weights, whose leaves are [groups, ...].

    Without `ways` there is one group, which is all of the model's weights. With `ways` the model
    is a shared feature extractor, and each class is a group: its column of a linear head, as
    `{"kernel": [features], "bias": []}`. Methods take the learner's params, which hold "model".
    """

    model: Model
    loss: Loss
    ways: int | None = None
    remat: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", fast_convolutions(self.model))
        if self.ways is not None and self.ways < 2:
            raise InputError(f"ways must be at least 2, not {self.ways}")

    def start(self, key: Array, episode: Episode) -> PyTree:
        """The first of a learner's params."""
        return {"model": self.model.init(key, clear_padding(episode.support).x)}

    def init(self, key: Array, support: Examples) -> tuple[PyTree, Examples]:
        """As `start`, and `support` embedded by those params."""
        params = self.start(key, Episode(support, support))
        return params, self.embed(params, support)

    def embed(self, params: PyTree, examples: Examples, key: Array | None = None) -> Examples:
        """`examples` with clean padding, a mask and, with `ways`, features [n, features] as `x`."""
        examples = clear_padding(examples)
        return Examples(self._inputs(params, examples.x, key), examples.y, row_mask(examples))

    def groups(self, embedded: Examples) -> Examples:
        """What an encoder sees of each group: `mask` is [groups, n], and the rest is shared."""
        if self.ways is None:
            return embedded._replace(mask=row_mask(embedded)[None])
        no_targets = jnp.zeros((len(embedded.x), 0))
        return Examples(embedded.x, no_targets, class_masks(embedded, self.ways))

    def encode(
        self, encoder: Model, params: PyTree, embedded: Examples, label: Array | None
    ) -> PyTree:
        """The outputs [groups, ...] of `encoder`, with its `params`, on `(examples, label)`."""
        groups = self.groups(embedded)
        return jax.vmap(lambda m: encoder.apply(params, (groups._replace(mask=m), label)))(
            groups.mask
        )

    def present(self, embedded: Examples) -> Array:
        """[groups] bool: which groups have examples."""
        return jnp.asarray(self.groups(embedded).mask).any(1)

    def prototypes(self, embedded: Examples) -> Array:
        """Each class's mean features [ways, features]."""
        return jax.vmap(masked_mean, (None, 0))(embedded.x, self.groups(embedded).mask)

    def base(self, params: PyTree, embedded: Examples) -> PyTree:
        """The weights of one group for a generator to start from."""
        if self.ways is None:
            return trees.free(params["model"])
        return {"kernel": jnp.zeros(embedded.x.shape[1]), "bias": jnp.zeros(())}

    def solution(self, params: PyTree, weights: PyTree, embedded: Examples) -> PyTree:
        """The solution that has these `weights`, for the `embedded` support set."""
        if self.ways is None:
            return trees.merge(params["model"], jax.tree.map(lambda w: w[0], weights))
        head = {"kernel": weights["kernel"].T, "bias": weights["bias"]}
        return head_solution(head, embedded, self.ways)

    def refine(
        self, params: PyTree, weights: PyTree, embedded: Examples, key: Array | None, **options: Any
    ) -> PyTree:
        """The solution after `descend`, with these `options`, from `weights` on a support set."""
        solution = functools.partial(self.solution, params, embedded=embedded)
        objective = self.objective(solution, embedded, key)
        return solution(descend(objective, weights, remat=self.remat, **options)[0])

    def objective(
        self, solution: Callable[[PyTree], PyTree], embedded: Examples, key: Array | None
    ) -> Callable[[PyTree, Array], Array]:
        """For `descend`: the score of `solution(weights)`, with new dropout in each step."""
        return lambda weights, step: self.score(
            solution(weights), embedded, None if key is None else jax.random.fold_in(key, step)
        )

    def outputs(self, solution: PyTree, inputs: PyTree, key: Array | None = None) -> PyTree:
        """[n, ...] for embedded `inputs`."""
        if self.ways is None:
            return self.model.apply(solution, inputs, key=key)
        return head_logits(solution, inputs)

    def score(self, solution: PyTree, embedded: Examples, key: Array | None = None) -> Array:
        """The mean loss of `solution` on `embedded` examples."""
        return mean_loss(self.loss, self.outputs(solution, embedded.x, key), embedded)

    def predict(
        self, params: PyTree, solution: PyTree, x: PyTree, key: Array | None = None
    ) -> PyTree:
        """The outputs [n, ...] of `solution` on `x` [n, ...]."""
        return self.outputs(solution, self._inputs(params, x, key), key)

    def learner(
        self,
        init: Callable[[Array, Episode], PyTree],
        fit: Callable[[PyTree, Examples, Array | None], PyTree],
    ) -> Learner:
        """The learner whose one solution is `fit(params, support, dropout key or None)`."""
        return deterministic_learner(init, fit, self.predict, self.loss)

    def _inputs(self, params: PyTree, x: PyTree, key: Array | None) -> PyTree:
        return x if self.ways is None else flat_features(self.model, params, x, key)
