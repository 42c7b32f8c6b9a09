"""Many steps, with their sampling, as one compiled program."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.tree_util import Partial

from metalearn.base import Episode, Info, PyTree
from metalearn.training.sharding import Devices, sample_batch
from metalearn.training.step import Step

_RECENCY = 11
"""Step t, from 1, has the weight 11 / (t + 10) in the average, which favours the last tenth."""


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


def program_length(steps_per_call: int, devices: Devices) -> int:
    """The steps to `fuse`.

    A GPU waits for the host at every branch of a program. So it gets programs of one step, which
    have none, and the host queues them without waiting for their results.
    """
    return 1 if devices[0].platform == "gpu" else steps_per_call


def fuse(step: Step, batch_size: int, devices: Devices) -> Callable[..., tuple[State, Info]]:
    """Builds a pure `(state, sampler, key, stop, length) -> (state, sums)` of up to `length` steps.

    It steps until `state.step` is `stop`, which is traced, so any number of steps shares one
    compilation. A loss, a gradient or weights that are not finite leave `state.step` short of
    `stop` and the rest of `state` useless. `sums` has each info entry's total [] over the steps.
    For a single step, `sampler` may be the episodes themselves [batch_size, ...].
    """

    def step_keys(key: Array, index: Array) -> tuple[Array, Array]:
        sample_key, loss_key = jax.random.split(jax.random.fold_in(key, index))
        return jax.random.split(sample_key, batch_size), loss_key

    @functools.partial(jax.jit, inline=True)  # Every length shares its trace.
    def attempt(
        state: State, sampler: Partial | Episode, keys: tuple[Array, Array]
    ) -> tuple[State, Info]:
        task_keys, loss_key = keys
        if isinstance(sampler, Episode):
            episodes = sampler
        else:
            episodes = sample_batch(sampler, task_keys, devices)
        params, opt_state, info = step(state.params, state.opt_state, loss_key, episodes)
        weight = _RECENCY / (state.step + _RECENCY)
        average = None if state.average is None else _blend(state.average, params, weight)
        finite = jnp.isfinite(info["loss"] + info["gradient_norm"])
        info = {name: value.mean().astype(jnp.float32) for name, value in info.items()}
        return State(state.step + finite, params, opt_state, average), info

    def advance(
        state: State, sampler: Partial | Episode, key: Array, stop: int, length: int
    ) -> tuple[State, Info]:
        # One at a time, the keys would take a twentieth of a small network's step.
        indices = state.step + jnp.arange(length)
        keys = jax.vmap(step_keys, (None, 0))(key, indices)

        def body(carry: tuple[State, Info], turn: PyTree) -> tuple[tuple[State, Info], None]:
            (current, _), (index, own_keys) = carry, turn

            def work(state: State, sums: Info) -> tuple[State, Info]:
                state, info = attempt(state, sampler, own_keys)
                return state, jax.tree.map(jnp.add, sums, info)

            due = (current.step == index) & (index < stop)
            return lax.cond(due, work, lambda *same: same, *carry), None

        first_keys = jax.tree.map(lambda k: k[0], keys)
        if length == 1:
            last, sums = attempt(state, sampler, first_keys)
            # A step that was queued behind a failed one does not count.
            last = last._replace(step=jnp.where(state.step + 1 == stop, last.step, state.step))
        else:
            zeros = jax.tree.map(jnp.zeros_like, attempt.eval_shape(state, sampler, first_keys)[1])
            (last, sums), _ = lax.scan(body, (state, zeros), (indices, keys))
        spoiled = jax.tree.leaves(jax.tree.map(_spoiled, state.params, last.params))
        undone = (last.step == stop) & jnp.stack(spoiled).any()
        return last._replace(step=last.step - undone), sums

    return advance


def _spoiled(old: Array, new: Array) -> Array:
    """Whether any entry stopped being finite. A constant, such as an attention mask, never was."""
    return (jnp.isfinite(old) & ~jnp.isfinite(new)).any()


def _blend(average: PyTree, params: PyTree, weight: Array) -> PyTree:
    def blend(old: Array, new: Array) -> Array:
        return jnp.where(new == old, old, (old + (new - old) * weight).astype(old.dtype))

    return jax.tree.map(blend, average, params)
