"""Many steps, with their sampling, as one compiled program."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.tree_util import Partial

from metalearn.base import Info, PyTree
from metalearn.training.sharding import Devices, sample_batch
from metalearn.training.step import Step


class State(NamedTuple):
    """All that the next step depends on.

    Attributes:
        step: [] int32, the number of finished steps.
        params: The weights that the optimiser moves.
        opt_state: The optimiser's state.
        average: The running average of `params`, or None if none is kept.
    """

    step: Array
    params: PyTree
    opt_state: optax.OptState
    average: PyTree

    @property
    def model(self) -> PyTree:
        """The weights to validate and to use."""
        return self.params if self.average is None else self.average


def fuse(
    step: Step, batch_size: int, length: int, devices: Devices
) -> Callable[[State, Partial, Array, int], tuple[State, Info]]:
    """Builds a pure `(state, sampler, key, stop) -> (state, sums)` of up to `length` steps.

    It steps until `state.step` is `stop`, which is traced, so any number of steps shares one
    compilation. A step whose loss or new weights are not finite is dropped and ends the call,
    which leaves `state.step` short of `stop`. `sums` has each info entry's total [] over the steps.
    """

    @jax.jit
    def attempt(state: State, sampler: Partial, key: Array) -> tuple[State, Array, Info]:
        sample_key, loss_key = jax.random.split(jax.random.fold_in(key, state.step))
        episodes = sample_batch(sampler, jax.random.split(sample_key, batch_size), devices)
        params, opt_state, info = step(state.params, state.opt_state, loss_key, episodes)
        t = state.step + 1
        average = None if state.average is None else _blend(state.average, params, 11 / (t + 10))
        checked = jax.tree.leaves((info["loss"], params))
        finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in checked]).all()
        new = State(t, params, opt_state, average)
        state = jax.tree.map(lambda a, b: jnp.where(finite, a, b), new, state)
        return state, finite, {name: v.mean().astype(jnp.float32) for name, v in info.items()}

    def advance(state: State, sampler: Partial, key: Array, stop: int) -> tuple[State, Info]:
        def work(carry: PyTree) -> PyTree:
            state, _, sums = carry
            state, finite, info = attempt(state, sampler, key)
            return state, finite, jax.tree.map(jnp.add, sums, info)

        def body(carry: PyTree, _: None) -> tuple[PyTree, None]:
            state, finite, _ = carry
            return lax.cond(finite & (state.step < stop), work, lambda same: same, carry), None

        zeros = jax.tree.map(jnp.zeros_like, attempt.eval_shape(state, sampler, key)[2])
        (state, _, sums), _ = lax.scan(body, (state, jnp.array(True), zeros), length=length)
        return state, sums

    return advance


def _blend(average: PyTree, params: PyTree, weight: Array) -> PyTree:
    def blend(old: Array, new: Array) -> Array:
        return jnp.where(new == old, old, (old + (new - old) * weight).astype(old.dtype))

    return jax.tree.map(blend, average, params)
