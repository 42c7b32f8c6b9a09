"""The classifiers that a learner samples for one set of examples."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metalearn.base import Examples, Learner, PyTree
from metalearn.classify.assessment import finite, held_out
from metalearn.classify.batches import in_batches
from metalearn.errors import InputError

_SAMPLES_AT_ONCE = 8
_ROWS_AT_ONCE = 16


class Sampled:
    """`learner`'s solutions for `support`, one for each of `keys` [samples] and of `sides`.

    Args:
        sides: Weak labels [samples, labels], or None.
        prepare: Turns a user's rows into the learner's inputs, as it has turned `support.x`.

    Attributes:
        draws: Which of the keys are kept: those that rejection sampling accepts, or one alone if
            their solutions are all equal.
        attributes: [draws, 2]: those that each one's rule is mostly about, as `by_attributes`
            reports them, or else −1.
    """

    def __init__(
        self,
        learner: Learner,
        params: PyTree,
        keys: Array,
        support: Examples,
        sides: np.ndarray | None,
        prepare: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._learner, self._params, self._keys = learner, jax.device_put(params), keys
        self._support, self._sides, self._prepare = support, sides, prepare
        self._y = np.asarray(support.y)
        solutions, accepted, attributes = self._adapt(np.ones(len(self._y), bool))
        self.draws = np.flatnonzero(accepted)
        # Turns that include no label survey the labels, and may pass over those that fit nothing.
        asked = set() if sides is None or not sides.any(1).all() else set(map(bytes, sides))
        if not self.draws.size or (
            sides is not None and asked - set(map(bytes, sides[self.draws]))
        ):
            raise InputError(
                "The learner accepted none of its draws for this label, so it cannot "
                "follow it on these examples. Try another label, or none"
            )
        if all((leaf == leaf[:1]).all() for leaf in jax.tree.leaves(solutions)):
            self.draws = self.draws[:1]
        self.attributes = np.asarray(attributes)[self.draws]
        kept = jax.tree.map(lambda leaf: leaf[self.draws], (keys, sides, solutions))
        self._keys, self._sides, self._solutions = kept
        outputs, classes = self._predict(self._solutions, support.x[:1])[0, 0], self._y.max() + 1
        if (shape := outputs[..., :-1].shape) != (classes,):
            raise InputError(
                f"The examples have {classes} classes, but the learner gives logits of shape "
                f"{shape}. Build it with ways={classes}"
            )
        finite(outputs)

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """[samples, m, classes + 1] for `x` [m, ...], with a last column of 0 for no class."""
        return self._predict(self._solutions, x, self._prepare)

    @functools.cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """As `assessment.held_out` gives it."""

        def without(out: np.ndarray) -> np.ndarray:
            return self._predict(self._adapt(~out)[0], self._support.x[out]).swapaxes(0, 1)

        return held_out(self._y, without)

    def _adapt(self, mask: np.ndarray) -> PyTree:
        support = self._support._replace(mask=jax.device_put(mask))
        return _adapt(self._learner, self._params, self._keys, support, self._sides)

    def _predict(
        self, solutions: PyTree, x: np.ndarray, prepare: Callable = np.asarray
    ) -> np.ndarray:
        predict = functools.partial(_predict, self._learner, self._params, solutions)
        outputs = in_batches(predict, x, _ROWS_AT_ONCE, prepare).swapaxes(0, 1)
        return np.concatenate([outputs, np.zeros_like(outputs[..., :1])], -1)


@functools.partial(jax.jit, static_argnums=0)
def _adapt(
    learner: Learner, params: PyTree, keys: Array, support: Examples, sides: Array | None
) -> PyTree:
    """The solutions, whether each was accepted [samples], and its attributes [samples, 2]."""

    def solution(sample: tuple[Array, Array | None]) -> PyTree:
        key, side = sample
        solution, info = learner.adapt(params, key, support, side)
        named = jnp.where(info.get("known", 0) > 0.5, info.get("attributes", -1), jnp.full(2, -1))
        return solution, info.get("accepted", True), named

    return jax.lax.map(solution, (keys, sides), batch_size=_SAMPLES_AT_ONCE)


@functools.partial(jax.jit, static_argnums=0)
def _predict(learner: Learner, params: PyTree, solutions: PyTree, x: Array) -> Array:
    """[m, samples, classes]."""

    def probabilities(solution: PyTree) -> Array:
        logits = learner.predict(params, solution, x)
        return jax.nn.softmax(logits.astype(jnp.promote_types(logits.dtype, jnp.float32)))

    return jax.lax.map(probabilities, solutions, batch_size=_SAMPLES_AT_ONCE).swapaxes(0, 1)
