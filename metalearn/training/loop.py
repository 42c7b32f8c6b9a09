"""The training loop: stepping, validating, choosing the best weights, and resuming."""

import contextlib
import dataclasses
import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from metalearn.base import Episode, Learner, PyTree
from metalearn.metrics.intervals import Estimate
from metalearn.ops import trees
from metalearn.ops.masking import clear_padding
from metalearn.recipes import Recipe
from metalearn.training import storage
from metalearn.training.arguments import Stream, as_argument, check_counts
from metalearn.training.checkpoints import open_run
from metalearn.training.fusion import State, fuse
from metalearn.training.interrupts import deferred_interrupt
from metalearn.training.reporting import open_report
from metalearn.training.saving import Trained, save
from metalearn.training.step import meta_step

Validate = Callable[[PyTree], Mapping[str, float | Estimate]]

_SECONDS_PER_CALL = 2.0
"""Slow steps go fewer to a call, since the bar and Ctrl-C wait for it."""


class _Best(NamedTuple):
    """The weights with the least validation `loss` [], which is infinite until there are any."""

    loss: np.ndarray
    params: PyTree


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
        ValueError: Before training, if shapes do not fit, or if `workdir` is damaged, is from
            another configuration or is already past `steps`.
        RuntimeError: If another run is using `workdir`.
        FloatingPointError: If a loss or an update is not finite. Checkpoints stay as they were.
        KeyboardInterrupt: On Ctrl-C, once the last finished step is saved.
    """
    check_counts(
        steps=steps,
        batch_size=batch_size,
        validate_every=validate_every,
        steps_per_call=steps_per_call,
    )
    step_function = meta_step(learner, optimizer, frozen=frozen, chunk_size=chunk_size)
    sampler, key = as_argument(sampler), Stream.STEPS.key(seed)
    with _explaining_shapes(sampler):
        state = _initial_state(learner, sampler, optimizer, seed, params, average)
        fused = jax.jit(fuse(step_function, batch_size, steps_per_call))
        program = fused.lower(state, sampler, key, 0)
    best = _Best(np.array(np.inf, np.float32), None if validate is None else state.params)
    directory = None if workdir is None else Path(workdir).expanduser().resolve()

    with contextlib.ExitStack() as stack:
        checkpoints = None
        if directory is not None:
            settings = {
                "config": dict(config or {}),
                "recipe": None if recipe is None else _changed_fields(recipe),
                "seed": int(seed),
                "batch_size": int(batch_size),
                "average": bool(average),
                "validate": validate is not None,
                "frozen": _frozen_paths(state.params, frozen),
            }
            contents = {"state": state, "best": best}
            checkpoints = stack.enter_context(open_run(directory, settings, contents))
            if checkpoints.latest is not None:
                if checkpoints.latest > steps:
                    raise ValueError(
                        f"The run in {directory} is at step {checkpoints.latest}, past "
                        f"steps={steps}. Ask for at least that many, or use another work directory."
                    )
                contents = checkpoints.restore(contents)
                state, best = contents["state"], contents["best"]
        step = int(state.step)
        report = stack.enter_context(open_report(directory, step, steps, progress))

        def review() -> _Best:
            """Validates, and returns the better of the present weights and the best so far."""
            nonlocal best
            if validate is None:
                return best
            scores = _validation_scores(validate, state.model, step)
            report.write_validation(step, scores)
            loss = np.array(scores["loss"], np.float32)
            winner = _Best(loss, state.model) if step and -np.inf < loss < best.loss else best
            # A validation off the schedule is not remembered: a longer run would not have had it.
            if step % validate_every == 0:
                best = winner
            return winner

        def keep(winner: _Best) -> PyTree:
            """Saves a checkpoint, and exports and returns the weights to use."""
            chosen = winner.params if np.isfinite(winner.loss) else state.model
            if directory is not None and checkpoints is not None and state.step > 0:
                checkpoints.save(int(state.step), {"state": state, "best": best})
                save(directory, chosen, recipe=recipe)
            return chosen

        winner = review()
        if step == steps:
            return Trained(learner, keep(winner))
        advance, pace = program.compile(), 1
        interrupted = stack.enter_context(deferred_interrupt())
        try:
            while step < steps and not interrupted.is_set():
                due = min(steps, _next_multiple(step, validate_every))
                stop = int(min(due, _next_multiple(step, steps_per_call), step + pace))
                started = time.perf_counter()
                state, sums = jax.block_until_ready(advance(state, sampler, key, stop))
                if state.step < stop:
                    saved = None if checkpoints is None else checkpoints.latest
                    raise _divergence(int(state.step) + 1, saved)
                pace = math.ceil(
                    (stop - step) * _SECONDS_PER_CALL / (time.perf_counter() - started)
                )
                report.add_steps(stop - step, jax.device_get(sums))
                step, winner = stop, best
                if step == due or step % steps_per_call == 0:
                    report.write_training(step)
                if step == due:
                    winner = review()
                    keep(winner)
        except KeyboardInterrupt:
            keep(best)
            raise
        return Trained(learner, keep(winner))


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


@contextlib.contextmanager
def _explaining_shapes(sampler: Callable[[Array], Episode]) -> Iterator[None]:
    """Checks the sampler's episodes, and adds their shapes to an error raised inside."""
    episode = jax.eval_shape(lambda draw: draw(jax.random.key(0)), sampler)
    if not isinstance(episode, Episode):
        raise ValueError(f"The sampler must return an Episode, not a {type(episode).__name__}")
    rows = []
    for name, examples in (("support", episode.support), ("query", episode.query)):
        try:
            jax.eval_shape(clear_padding, examples)
        except ValueError as error:
            raise ValueError(f"In the sampler's {name} set: {error}") from None
        rows.append([leaf.shape[1:] for leaf in jax.tree.leaves((examples.x, examples.y))])
    shapes = ", ".join(f"{name} {shape}" for name, shape in storage.layout(episode).items())
    try:
        yield
    except Exception as error:
        # Rows of unequal shapes are not refused outright, since sequences may differ in length.
        if rows[0] != rows[1]:
            raise ValueError(f"Support and query differ in shape ({shapes}): {error}") from error
        error.add_note(f"The sampler's episodes are: {shapes}")
        raise


def _changed_fields(recipe: Recipe) -> dict[str, Any]:
    """Fields at their defaults are left out, so that a run still resumes once there are more."""
    values = ((field, getattr(recipe, field.name)) for field in dataclasses.fields(recipe))
    return {field.name: value for field, value in values if value != field.default}


def _frozen_paths(params: PyTree, frozen: trees.Selector) -> list[str]:
    if frozen is None:
        return []
    return list(storage.named_leaves(trees.keep(params, trees.select(params, frozen))))


def _validation_scores(validate: Validate, params: PyTree, step: int) -> dict[str, float]:
    result = validate(params)
    if not isinstance(result, Mapping) or "loss" not in result:
        raise ValueError(f'validate must return a dict with a "loss" entry, not {result!r}')
    scores = {name: float(v.mean if isinstance(v, Estimate) else v) for name, v in result.items()}
    if not math.isfinite(scores["loss"]):
        logging.getLogger(__name__).warning(
            "The validation loss at step %d is %s, so it cannot be the best", step, scores["loss"]
        )
    return scores


def _next_multiple(step: int, period: int) -> int:
    return (step // period + 1) * period


def _divergence(step: int, saved: int | None) -> FloatingPointError:
    kept = "There is no checkpoint" if saved is None else f"The checkpoint of step {saved} is kept"
    return FloatingPointError(
        f"The loss or the update is not finite at step {step}. {kept}. "
        "Look for NaN or labels out of range in the data, lower the learning rates, or clip the "
        "gradient."
    )
