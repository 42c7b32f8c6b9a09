"""The training loop: stepping, validating, choosing the best weights, and resuming."""

import contextlib
import dataclasses
import functools
import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from metalearn._checks import check_counts
from metalearn.adapters.batches import are_initial
from metalearn.base import Episode, Learner, PyTree
from metalearn.errors import InputError
from metalearn.metrics.intervals import Estimate
from metalearn.ops import trees
from metalearn.recipes import Recipe
from metalearn.training import cores, hosts, sharding
from metalearn.training.arguments import Stream, checking_sampler
from metalearn.training.feeding import Loader, Source
from metalearn.training.fusion import State, fuse, program_length
from metalearn.training.hoisting import hoisting_jit
from metalearn.training.interrupts import deferred_interrupt
from metalearn.training.layouts import named_leaves
from metalearn.training.model_file import Trained, save
from metalearn.training.model_inputs import ModelInputs, with_shape
from metalearn.training.reporting import Report
from metalearn.training.step import meta_step
from metalearn.training.workdir.checkpoints import Checkpoints, describe
from metalearn.training.workdir.fingerprints import Probe
from metalearn.training.workdir.record import claim

Validate = Callable[[PyTree], Mapping[str, float | Estimate]]

_SECONDS_PER_CALL = 2.0
"""Slow steps go fewer to a call, since the bar and Ctrl-C wait for it."""


def train(
    learner: Learner,
    sampler: Callable[[Array], Episode] | Iterable[Episode],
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
    inputs: ModelInputs | None = None,
    progress: bool = True,
) -> Trained:
    """Meta-trains a learner, or resumes the run in `workdir` exactly where it stopped.

    Args:
        learner: The algorithm.
        sampler: A pure `key -> Episode` for one task. Or an iterable of single tasks of one
            shape, such as a Grain or PyTorch loader, which a thread reads ahead. To resume, give
            it from its beginning: the tasks already used are skipped.
        optimizer: Any Optax optimiser.
        steps: The total number of updates. A larger number extends a finished run.
        batch_size: The number of tasks in an update.
        seed: Decides the initial weights, the tasks and all other noise.
        workdir: Where to keep checkpoints, TensorBoard scalars and the model that `load` reads.
        validate: `params -> dict` of floats or `Estimate`s, whose "loss" is minimised. It is
            called at the start, every `validate_every` steps and at the end.
        validate_every: The number of steps between validations, and between checkpoints.
        steps_per_call: The most steps before the host reads a result, and those between scalars.
        chunk_size: As in `meta_step`. Each core of a CPU takes a chunk of its own at a time.
        devices: Those that share each batch. By default, as many as divide it or, after
            `join_hosts`, all. A run may resume on others.
        frozen: As in `meta_step`.
        average: Whether to validate and return a running average of the weights, which leans on
            about the last tenth of the steps.
        params: Weights to start from in place of `learner.init`'s. A checkpoint overrides them.
        config: Further JSON-able values that a resumed run must share.
        recipe: How `learner` was built. It is stored, so that `load(workdir)` needs no more.
        inputs: The preprocessing and label names to store with the model. With a classifier's
            `recipe`, the shape and the image size are taken from the episodes.
        progress: Whether to show a progress bar.

    Returns:
        The learner with the params of least validation loss or, without `validate`, the last.

    Raises:
        InputError: Before training, if shapes do not fit, if the batch does not divide among
            `devices`, or if `workdir` is damaged, is past `steps`, or has a run with other
            settings, other tasks, another optimiser or another learner.
        RuntimeError: If another run is using `workdir`, or another process of this one fails.
        OSError: If `workdir` cannot be written. Its checkpoints and model stay usable.
        FloatingPointError: If a loss or an update is not finite. Checkpoints stay as they were.
            Also at the end, if no validation of trained weights had a finite loss.
        KeyboardInterrupt: On Ctrl-C, once the last finished step is saved.
    """
    check_counts(steps=steps, batch_size=batch_size)
    check_counts(validate_every=validate_every, steps_per_call=steps_per_call)
    devices = sharding.choose_devices(devices, batch_size)
    update = meta_step(learner, optimizer, frozen=frozen, chunk_size=chunk_size, devices=devices)

    # Tracing comes first, so that a mistake in the learner or the sampler writes nothing.
    source = Source(sampler, devices) if callable(sampler) else Loader(sampler, batch_size, devices)
    longest = steps_per_call if callable(sampler) else 1
    with checking_sampler(source.sampler):
        state = _initial_state(learner, source.sampler, optimizer, seed, params, average)
        key = sharding.replicate(Stream.STEPS.key(seed), devices)
        fused = jax.jit(fuse(update, batch_size, devices), static_argnames="length")
        example = sharding.replicate(state, devices), source.example, key, 0
        # The host hands each step's tasks to its threads, so it cannot leave several to a program.
        threaded = cores.uses_threads(fused.trace(*example, length=1), example)
        length = 1 if threaded else program_length(longest, devices)
        program = functools.partial(
            cores.compile_traced, fused.trace(*example, length=length), example
        )

    settings = {
        "config": dict(config or {}),
        "recipe": None if recipe is None else recipe.stored(),
        "seed": int(seed),
        "batch_size": int(batch_size),
        "average": bool(average),
        "validate": validate is not None,
        "frozen": _frozen_paths(state.params, frozen),
    }
    schedule = _Schedule(steps, validate_every, steps_per_call, longest, length)
    hosts.check_agreement({**settings, "schedule": schedule, "state_size": optax.tree.size(state)})

    if recipe and recipe.ways:
        inputs = with_shape(inputs, jax.eval_shape(source.sampler, jax.random.key(0)).support.x)
    best = _Best(np.array(np.inf, np.float32), None if validate is None else state.params)
    held: dict[str, Any] = {"state": state, "best": best}
    directory = store = None
    with contextlib.ExitStack() as stack:
        stack.callback(source.close)
        with hosts.failing_together():
            if workdir is not None and hosts.is_leader():
                directory = Path(workdir).expanduser().resolve()
                probe = Probe(learner, frozen, source, optimizer, state.params)
                stack.enter_context(claim(directory, settings, held))
                checkpoints = stack.enter_context(contextlib.closing(Checkpoints(directory)))
                export = functools.partial(save, directory, recipe=recipe, inputs=inputs)
                store = _Store(checkpoints, probe, export)
                held, fingerprint = checkpoints.restore(held)
        state, best = hosts.from_leader((held["state"], held["best"]))
        if (step := int(state.step)) > steps:
            raise InputError(
                f"The run in {workdir} is at step {step}, past steps={steps}. Ask for at least "
                "that many, or use another work directory."
            )
        with hosts.failing_together():
            source.skip(step)
            if store is not None:
                probe.check(fingerprint, step, state.params, directory)
            report = Report(directory, step, steps, progress and hosts.is_leader())
            stack.callback(report.close)
        run = _Run(state, step, best, schedule, devices, validate, store, report, source)
        return Trained(learner, run.finish(program, key))


class _Best(NamedTuple):
    """The weights with the least validation `loss` [], which is infinite until there are any."""

    loss: np.ndarray
    params: PyTree


class _Store(NamedTuple):
    checkpoints: Checkpoints
    probe: Probe
    export: Callable[[PyTree], None]


class _Schedule(NamedTuple):
    """A call takes up to `longest` steps, in compiled programs of up to `length`."""

    steps: int
    validate_every: int
    steps_per_call: int
    longest: int
    length: int

    def next_stop(self, step: int, pace: int) -> int:
        """Where a call from `step` ends: after `pace` steps, or sooner if something is due."""
        due = ((step // each + 1) * each for each in (self.validate_every, self.steps_per_call))
        return int(min(step + pace, self.steps, *due))

    def validates_at(self, step: int) -> bool:
        return step == self.steps or step % self.validate_every == 0


@dataclasses.dataclass
class _Run:
    """A run in progress. `state` is the last sound one, and `step` is its number."""

    state: State
    step: int
    best: _Best
    schedule: _Schedule
    devices: sharding.Devices
    validate: Validate | None
    store: _Store | None
    report: Report
    source: Source

    def finish(self, program: Callable[[], cores.Program], key: Array) -> PyTree:
        """Trains to the end by `program()(state, tasks, key, stop)`. Gives the best params."""
        if np.isfinite(self.best.loss):  # The validation tasks may not be those that chose it.
            with hosts.failing_together():
                loss, _ = self._score(self.best.params)
            self.best = _Best(loss, self.best.params) if np.isfinite(loss) else self.best
        winner = self._review(self.state, keep=self.step == self.schedule.steps)
        if self.step < self.schedule.steps:
            advance, pace = program(), 1
            self.state = sharding.replicate(self.state, self.devices)
            self.report.start_clock()
            with deferred_interrupt() as interrupted, self._saving_before(KeyboardInterrupt):
                while self.step < self.schedule.steps:
                    pace = self._call(advance, key, self.schedule.next_stop(self.step, pace))
                    if self.schedule.validates_at(self.step):
                        winner = self._review(sharding.local_copy(self.state, self.devices))
                    pace, going_on = hosts.gather(pace, not interrupted.is_set()).min(0)
                    if not going_on:
                        raise KeyboardInterrupt
        if self.validate is not None and not np.isfinite(winner.loss):
            raise FloatingPointError(
                f"The validation loss was never finite, so no weights are best. {self._kept()}"
                "Look for NaN in the validation tasks, or lower the learning rates."
            )
        return winner.params

    def _call(self, advance: cores.Program, key: Array, stop: int) -> int:
        """Takes and reports the steps up to `stop`. Returns how many the next call should take."""
        started, moved, parts = time.perf_counter(), self.state, []
        length = self.schedule.length
        for first in range(self.step, stop, length):
            with self._saving_before(Exception):  # If the user's loader fails, the state is sound.
                tasks = self.source.next()
            moved, sums = advance(moved, tasks, key, min(first + length, stop))
            parts.append(sums)
        reached, parts = jax.device_get((moved.step, parts))
        if reached < stop:
            raise FloatingPointError(
                f"The loss or the update is not finite at step {reached + 1}. {self._kept()}Look "
                "for NaN or labels out of range in the data, lower the learning rates, or clip "
                "the gradient."
            )
        # Only now, so that a second Ctrl-C cannot save a diverged state.
        self.state, self.step, taken = moved, stop, stop - self.step
        rate = taken / (time.perf_counter() - started)
        self.report.add_steps(taken, jax.tree.map(lambda *sums: sum(sums), *parts))
        if self.schedule.validates_at(stop) or stop % self.schedule.steps_per_call == 0:
            with hosts.failing_together():
                self.report.write_training(stop)
        return min(math.ceil(rate * _SECONDS_PER_CALL), self.schedule.longest)

    def _review(self, state: State, *, keep: bool = True) -> _Best:
        """Validates `state` and, with `keep`, saves it. Returns the better of it and the best."""
        winner = self.best
        with hosts.failing_together():
            if self.validate is not None:
                loss, scores = self._score(state.model)
                self.report.write_validation(self.step, scores)
                if self.step and loss < winner.loss:
                    winner = _Best(loss, state.model)
            # A validation off the schedule is forgotten: a longer run would not have had it.
            if self.step % self.schedule.validate_every == 0:
                self.best = winner
            return self._keep(state, winner) if keep else winner

    def _score(self, params: PyTree) -> tuple[np.ndarray, dict[str, float]]:
        """The validation loss [], as infinity if it is not finite, and all of the scores."""
        assert self.validate is not None
        given = self.validate(params)
        if not isinstance(given, Mapping) or "loss" not in given:
            raise ValueError(f'validate must return a dict with a "loss" entry, not {given!r}')
        scores = {k: float(v.mean if isinstance(v, Estimate) else v) for k, v in given.items()}
        if not math.isfinite(loss := scores["loss"]):
            message = "The validation loss at step %d is %s, so it cannot be the best"
            logging.getLogger(__name__).warning(message, self.step, loss)
        return np.array(loss if math.isfinite(loss) else np.inf, np.float32), scores

    def _keep(self, state: State, winner: _Best) -> _Best:
        """Saves `state`, and exports and returns `winner` or, if there is none, its weights."""
        if not np.isfinite(winner.loss):
            winner = winner._replace(params=state.model)
        if self.store is not None and (step := int(state.step)):
            checkpoints, probe, export = self.store
            if step != checkpoints.latest:
                held = {"state": state, "best": self.best}
                checkpoints.save(step, held, probe.take(step, state.params))
            export(winner.params)
        return winner

    @contextlib.contextmanager
    def _saving_before(self, kind: type[BaseException]) -> Iterator[None]:
        try:
            yield
        except kind as stop:
            if self.store is not None:
                if self.store.checkpoints.latest != int(self.state.step):
                    self._keep(sharding.local_copy(self.state, self.devices), self.best)
                stop.add_note(f"{self._kept()}The same call resumes the run.")
            raise

    def _kept(self) -> str:
        return "" if self.store is None else f"{describe(self.store.checkpoints.latest)} "


def _initial_state(
    learner: Learner,
    sampler: Callable[[Array], Episode],
    optimizer: optax.GradientTransformation,
    seed: int,
    params: PyTree,
    average: bool,
) -> State:
    given = jax.tree.leaves_with_path(params)
    untrained = are_initial([x for path, x in given if "batch_stats" in jax.tree_util.keystr(path)])

    @hoisting_jit
    def build(sampler: Callable[[Array], Episode], key: Array, params: PyTree) -> State:
        if params is None or untrained:  # `init` refuses such statistics unless a mode is named.
            sample_key, init_key = jax.random.split(key)
            fresh = learner.init(init_key, sampler(sample_key))
            params = fresh if params is None else params
        state = State(jnp.int32(0), params, optimizer.init(params), params if average else None)
        # A weakly typed scalar would come back from a step or a checkpoint as another type.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)

    return build(sampler, Stream.INIT.key(seed), params)


def _frozen_paths(params: PyTree, frozen: trees.Selector) -> list[str]:
    if frozen is None:
        return []
    return list(named_leaves(trees.keep(params, trees.select(params, frozen))))
