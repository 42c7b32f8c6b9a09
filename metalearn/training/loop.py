"""The training loop: stepping, validating, choosing the best weights, and resuming."""

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from metalearn.base import Episode, Learner, PyTree
from metalearn.ops import trees
from metalearn.ops.checks import check_counts
from metalearn.recipes import Recipe
from metalearn.training import hosts, sharding, storage
from metalearn.training.arguments import Stream, as_argument
from metalearn.training.checkpoints import describe
from metalearn.training.fusion import State, fuse
from metalearn.training.interrupts import deferred_interrupt
from metalearn.training.keeping import Keeper, Validate
from metalearn.training.reporting import open_report
from metalearn.training.sampler_checks import checking_sampler
from metalearn.training.saving import Trained
from metalearn.training.step import meta_step

_SECONDS_PER_CALL = 2.0
"""Slow steps go fewer to a call, since the bar and Ctrl-C wait for it."""


def train(
    learner: Learner,
    sampler: Callable[[Array], Episode],
    optimizer: optax.GradientTransformation,
    *,
    steps: int,
    batch_size: int,
    seed: int = 0,
    workdir: str | os.PathLike[str] | None = None,
    validate: Validate | None = None,
    validate_every: int = 1000,
    steps_per_call: int = 50,
    chunk_size: int | None = None,
    devices: sharding.Devices | None = None,
    frozen: trees.Selector = None,
    average: bool = False,
    params: PyTree = None,
    config: Mapping[str, Any] | None = None,
    recipe: Recipe | None = None,
    progress: bool = True,
) -> Trained:
    """Meta-trains a learner, or resumes the run in `workdir` exactly where it stopped.

    Args:
        learner: The algorithm.
        sampler: A pure `key -> Episode` for one task. If it draws from big arrays, make it a
            `jax.tree_util.Partial` of them, or they are compiled in as constants.
        optimizer: Any Optax optimiser.
        steps: The total number of updates. A larger number extends a finished run.
        batch_size: The number of tasks in an update.
        seed: Decides the initial weights, the tasks and all other noise.
        workdir: Where to keep checkpoints, TensorBoard scalars and the model that `load` reads.
        validate: `params -> dict` of floats or `Estimate`s, whose "loss" is minimised. It is
            called at the start, every `validate_every` steps and at the end.
        validate_every: The number of steps between validations, and between checkpoints.
        steps_per_call: The most steps in one compiled call, and the steps between scalars.
        chunk_size: As in `meta_step`.
        devices: Those that share each batch. By default, as many as divide it or, after
            `join_hosts`, all. A run may resume on others.
        frozen: As in `meta_step`.
        average: Whether to validate and return a running average of the weights, which leans on
            about the last tenth of the steps.
        params: Weights to start from in place of `learner.init`'s. A checkpoint overrides them.
        config: JSON-able settings, such as the learning rate, that a resumed run must share.
        recipe: How `learner` was built. It is stored, so that `load(workdir)` needs no more.
        progress: Whether to show a progress bar.

    Returns:
        The learner with the params of least validation loss or, without `validate`, the last.

    Raises:
        ValueError: Before training, if shapes do not fit, if the batch does not divide among
            `devices`, or if `workdir` is damaged, is from another configuration or is past `steps`.
        RuntimeError: If another run is using `workdir`, or another process of this one fails.
        OSError: If `workdir` cannot be written. Its checkpoints and model stay usable.
        FloatingPointError: If a loss or an update is not finite. Checkpoints stay as they were.
        KeyboardInterrupt: On Ctrl-C, once the last finished step is saved.
    """
    check_counts(
        steps=steps,
        batch_size=batch_size,
        validate_every=validate_every,
        steps_per_call=steps_per_call,
    )
    devices = sharding.choose_devices(devices, batch_size)
    step_function = meta_step(
        learner, optimizer, frozen=frozen, chunk_size=chunk_size, devices=devices
    )
    sampler = as_argument(sampler)
    with checking_sampler(sampler):
        state = _initial_state(learner, sampler, optimizer, seed, params, average)
        inputs = sharding.replicate((sampler, Stream.STEPS.key(seed)), devices)
        fused = jax.jit(fuse(step_function, batch_size, steps_per_call, devices))
        program = fused.lower(sharding.replicate(state, devices), *inputs, 0)
    settings = {
        "config": dict(config or {}),
        "recipe": None if recipe is None else _changed_fields(recipe),
        "seed": int(seed),
        "batch_size": int(batch_size),
        "average": bool(average),
        "validate": validate is not None,
        "frozen": _frozen_paths(state.params, frozen),
    }
    schedule, size = [steps, validate_every, steps_per_call], optax.tree.size(state)
    hosts.check_agreement({**settings, "schedule": schedule, "state_size": size})

    with contextlib.ExitStack() as stack:
        keeper = Keeper(validate, recipe)
        with hosts.failing_together():
            directory = workdir if hosts.is_leader() else None
            state = stack.enter_context(keeper.resuming(directory, settings, state, steps))
        state, keeper.best = hosts.from_leader((state, keeper.best))
        step = int(state.step)
        shown = progress and hosts.is_leader()
        with hosts.failing_together():
            report = stack.enter_context(open_report(keeper.directory, step, steps, shown))

        def review(state: State, *, keep: bool = True) -> PyTree:
            with hosts.failing_together():
                # A validation off the schedule is forgotten: a longer run would not have had it.
                winner = keeper.validate(state, report, remember=step % validate_every == 0)
                return keeper.keep(state, winner) if keep else None

        chosen = review(state, keep=step == steps)
        if step == steps:
            return Trained(learner, chosen)
        advance, pace, state = program.compile(), 1, sharding.replicate(state, devices)
        report.start_clock()
        interrupted = stack.enter_context(deferred_interrupt())
        try:
            while step < steps:
                due = min(steps, _next_multiple(step, validate_every))
                stop = int(min(due, _next_multiple(step, steps_per_call), step + pace))
                started = time.perf_counter()
                moved, sums = advance(state, *inputs, stop)
                reached, sums = jax.device_get((moved.step, sums))
                if reached < stop:
                    raise _divergence(int(reached) + 1, keeper.latest)
                state = moved  # Only now, so that a second Ctrl-C cannot save a diverged state.
                rate = (stop - step) / (time.perf_counter() - started)
                report.add_steps(stop - step, sums)
                step, pace = stop, min(math.ceil(rate * _SECONDS_PER_CALL), steps_per_call)
                if step == due or step % steps_per_call == 0:
                    with hosts.failing_together():
                        report.write_training(step)
                if step == due:
                    chosen = review(sharding.local_copy(state, devices))
                pace, going_on = hosts.gather(pace, not interrupted.is_set()).min(0)
                if not going_on:
                    raise KeyboardInterrupt
        except KeyboardInterrupt as interrupt:
            if keeper.latest != int(state.step):
                keeper.keep(sharding.local_copy(state, devices), keeper.best)
            if keeper.directory is not None:
                interrupt.add_note(f"{describe(keeper.latest)} The same call resumes the run.")
            raise
        return Trained(learner, chosen)


def _initial_state(
    learner: Learner,
    sampler: Callable[[Array], Episode],
    optimizer: optax.GradientTransformation,
    seed: int,
    params: PyTree,
    average: bool,
) -> State:
    @jax.jit
    def build(sampler: Callable[[Array], Episode], key: Array, params: PyTree) -> State:
        if params is None:
            sample_key, init_key = jax.random.split(key)
            params = learner.init(init_key, sampler(sample_key))
        state = State(jnp.int32(0), params, optimizer.init(params), params if average else None)
        # A weakly typed scalar would come back from a step or a checkpoint as another type.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)

    return build(sampler, Stream.INIT.key(seed), params)


def _changed_fields(recipe: Recipe) -> dict[str, Any]:
    """Fields at their defaults are left out, so that a run still resumes once there are more."""
    values = ((field, getattr(recipe, field.name)) for field in dataclasses.fields(recipe))
    return {field.name: value for field, value in values if value != field.default}


def _frozen_paths(params: PyTree, frozen: trees.Selector) -> list[str]:
    if frozen is None:
        return []
    return list(storage.named_leaves(trees.keep(params, trees.select(params, frozen))))


def _next_multiple(step: int, period: int) -> int:
    return (step // period + 1) * period


def _divergence(step: int, saved: int | None) -> FloatingPointError:
    kept = f"{describe(saved)} " if hosts.is_leader() else ""
    return FloatingPointError(
        f"The loss or the update is not finite at step {step}. {kept}"
        "Look for NaN or labels out of range in the data, lower the learning rates, or clip the "
        "gradient."
    )
