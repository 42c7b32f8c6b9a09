"""Telling whether a resumed run has the same tasks, optimiser and learner, by what they do.

They are functions, which cannot be stored. So a checkpoint keeps a few numbers that each gives on
fixed inputs. These are computed on one device, so that devices and chunks do not enter into them.
"""

import functools
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from metalearn.base import Episode, Learner, PyTree
from metalearn.errors import InputError
from metalearn.ops.trees import Selector
from metalearn.training.feeding import Source, summarise
from metalearn.training.hoisting import hoisting_jit
from metalearn.training.step import meta_step

Fingerprint = dict[str, dict[str, list[float]]]

_SCALES = 0, 1e-7, 1, 1e6
"""Made-up gradients of these sizes show the weight decay, epsilon, the rate and the clipping."""
_DRAWN, _LEARNED = 16, 4
"""The tasks that stand for a sampler, and those of them that the learner is tried on."""
_ROUNDED = re.compile(r" (b?float16|int8)\[")
"""A task's arrays of these types are computed features, whose last bit depends on the hardware."""
_CAUSES = {
    "tasks": "other tasks. A sampler must have the same data and settings. A loader must give "
    "the same tasks in the same order, from its beginning: `train` skips those already used",
    "optimiser": "another optimiser: its rate, its schedule over the steps already taken, its "
    "weight decay, its clipping or another setting differs",
    "learner": "another learner: its loss or its gradient differs on the same weights and tasks. "
    "Look at inner_lr, inner_steps, the loss and the network's settings",
}


class Probe:
    """Takes the fingerprints of one run, at steps that never go back."""

    def __init__(
        self, learner: Learner, frozen: Selector, source: Source, optimizer: Any, params: PyTree
    ) -> None:
        self._source, self._optimizer, self._step = source, optimizer, 0
        self._weights = jax.tree.map(lambda leaf: _uneven(np.minimum(leaf.shape, 2)), params)
        try:
            jax.eval_shape(self._replay, self._weights, 0, 0, None)
        except Exception:  # It holds arrays of the weights' shapes, so it needs them at full size.
            self._weights = jax.tree.map(lambda leaf: _uneven(leaf.shape), params)
        self._replaying, self._carry = hoisting_jit(self._replay), None
        norms = optax.GradientTransformation(
            optax.init_empty_state, lambda g, *_: (g, jax.tree.map(optax.tree.norm, g))
        )
        step = meta_step(learner, norms, frozen=frozen, chunk_size=1)
        self._trial = lambda params, tasks: step(params, (), jax.random.key(0), tasks)[1:]
        self._try = hoisting_jit(self._trial)
        with jax.default_matmul_precision("highest"):
            keys = jax.random.split(jax.random.key(0), _DRAWN)
            drawn = hoisting_jit(lambda sampler: lax.map(sampler, keys))(source.sampler)
            self._drawn = summarise(drawn, 0)
            self._tasks: Episode = jax.tree.map(lambda leaf: leaf[:_LEARNED], drawn)

    @jax.default_matmul_precision("highest")
    def take(self, step: int, params: PyTree) -> Fingerprint:
        """The fingerprint of the run after `step` steps, which have led to `params`."""
        self._carry = self._replaying(self._weights, self._step, step, self._carry)
        self._step = step
        return self._measure(self._carry, params)

    @jax.default_matmul_precision("highest")
    def check(self, stored: Fingerprint, step: int, params: PyTree, run: object) -> None:
        """Raises InputError unless this run differs from the `stored` one by rounding alone."""
        given = nudged = self.take(step, params)
        if stored:  # How much rounding matters depends on the run, so it is measured.
            weights, near = jax.tree.map(_nudge, (self._weights, params))
            nudged = self._measure(self._replaying(weights, 0, step, None), near)
        program = functools.cache(lambda: jax.jit(self._trial).lower(params, self._tasks).as_text())
        for part in filter(stored.__contains__, _CAUSES):
            for name in stored[part].keys() | given[part].keys():
                old, new = (np.array(side[part].get(name, [])) for side in (stored, given))
                share, noise = 1e-3, np.abs(new - nudged[part].get(name, new)).max(initial=0)
                if _ROUNDED.search(name) or (part == "learner" and "f16>" in program()):
                    share = 0.1
                allowed = share * (np.abs(old) + 0.1 * np.abs(old).max(initial=0)) + 10 * noise
                if old.shape != new.shape or (np.abs(old - new) > allowed).any():
                    raise InputError(
                        f"{run} holds a run with {_CAUSES[part]}. Undo that, or start from its "
                        "weights in another work directory, with params=load(...).params."
                    )

    def _measure(self, carry: PyTree, params: PyTree) -> Fingerprint:
        state, last, totals = jax.device_get(carry)
        floats = [x for x in jax.tree.leaves(state) if jnp.issubdtype(x.dtype, jnp.floating)]
        parts = {"state": floats, "last": jax.tree.leaves(last), "totals": list(totals.T)}
        optimiser = {
            f"{name} at {scale}": [leaf[i].sum() for leaf in leaves]
            for name, leaves in parts.items()
            for i, scale in enumerate(_SCALES)
        }
        norms, info = self._try(params, self._tasks)
        return {
            "tasks": _plain(self._source.summary(self._step) or self._drawn),
            "optimiser": _plain(optimiser),
            "learner": _plain({"loss": [info["loss"]], "gradient": jax.tree.leaves(norms)}),
        }

    def _replay(self, weights: PyTree, start: int, stop: int, carry: PyTree) -> PyTree:
        """Takes steps `start` to `stop` on made-up `weights`, at each of the `_SCALES`.

        `carry` has the optimiser's state, its last update, and the sums [32] of update / step
        over spans that double in length, so that a long run does not drown its warm-up.
        """

        def turn(scale: Array, step: Array, carry: PyTree) -> PyTree:
            state, _, totals = carry
            gradient = jax.tree.map(lambda w: scale * (w + jnp.cos(step + w)), weights)
            update, state = self._optimizer.update(gradient, state, weights)
            update, span = optax.tree.cast(update, "f"), 31 - lax.clz(jnp.int32(step + 1))
            return state, update, totals.at[span].add(optax.tree.sum(update) / (step + 1))

        def at(scale: Array, carry: PyTree) -> PyTree:
            first = self._optimizer.init(weights), weights, jnp.zeros(32, "f")
            return lax.fori_loop(start, stop, functools.partial(turn, scale), carry or first)

        return jax.vmap(at)(jnp.float32(_SCALES), carry)


def _uneven(shape: Any) -> np.ndarray:
    """Numbers from 1.5 to 2.5, none of them round."""
    return (2 + np.cos(np.arange(np.prod(shape)) + 1) / 2).astype("f").reshape(tuple(shape))


@jax.jit
def _nudge(leaf: Array) -> Array:
    if not jnp.issubdtype(leaf.dtype, jnp.floating):
        return leaf
    change = 1e-6 * jnp.cos(jnp.arange(leaf.size)).reshape(leaf.shape)
    return (leaf * (1 + change)).astype(leaf.dtype)


def _plain(vectors: dict[str, Any]) -> dict[str, list[float]]:
    return {name: np.nan_to_num(np.array(v, "f")).tolist() for name, v in vectors.items()}
