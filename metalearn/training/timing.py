"""How long a learner takes to compile, to adapt and to train, and in how much memory."""

import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from metalearn._checks import check_counts
from metalearn.base import Episode, Learner, PyTree
from metalearn.training.arguments import as_argument, checking_sampler
from metalearn.training.chunks import first, map_tasks
from metalearn.training.cores import compile_on_cores
from metalearn.training.evaluation import sample_tasks
from metalearn.training.step import meta_step

_FEWEST_CALLS = 5


class Timing(NamedTuple):
    """The cost of one compiled function.

    Attributes:
        seconds: The median time of a call, until its results are ready.
        quartiles: The first and the third of those times.
        compile_seconds: The time to trace and to compile it.
        peak_bytes: The most that its arguments, results and buffers take at once, as XLA plans
            them. The process needs that beside Python, JAX and the compiler.
    """

    seconds: float
    quartiles: tuple[float, float]
    compile_seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        median, low, high = (_figures(1000 * each) for each in (self.seconds, *self.quartiles))
        return (
            f"{median} ms ({low} to {high}), {_figures(self.peak_bytes / 1e6)} MB, "
            f"compiled in {self.compile_seconds:.1f} s"
        )


class Timings(NamedTuple):
    """What `time_learner` measured.

    Attributes:
        inner_loop: `adapt` on every task of the batch.
        meta_step: The gradient of `loss` on the batch, and an Adam update.
    """

    inner_loop: Timing
    meta_step: Timing

    def __str__(self) -> str:
        return f"Inner loop: {self.inner_loop}\nMeta-step:  {self.meta_step}"


def time_learner(
    learner: Learner,
    sampler: Callable[[Array], Episode],
    *,
    batch_size: int,
    params: PyTree = None,
    chunk_size: int | None = None,
    seconds: float = 2.0,
) -> Timings:
    """Times a learner's inner loop and meta-step on one device. Run it on an idle machine.

    Both are compiled as `train` and `evaluate` compile them. Neither includes sampling.

    Args:
        learner: The algorithm.
        sampler: A pure `key -> Episode`, from which one batch is drawn.
        batch_size: The number of tasks in a call.
        params: The weights, if not `learner.init`'s. Give trained ones where the work depends on
            them: an untrained VMAML rejects draws that a trained one accepts.
        chunk_size: As in `meta_step`.
        seconds: How long to call each function, at five calls or more.
    """
    check_counts(batch_size=batch_size)
    key, optimizer = jax.random.key(0), optax.adam(1e-3)
    step = meta_step(learner, optimizer, chunk_size=chunk_size)

    def inner_loop(params: PyTree, keys: Array, tasks: Episode) -> PyTree:
        each = keys, tasks.support, tasks.side
        return map_tasks(lambda task: learner.adapt(params, *task), each, chunk_size=chunk_size)

    with checking_sampler(as_argument(sampler)):
        tasks = sample_tasks(sampler, batch_size)
        params = jax.jit(learner.init)(key, first(tasks)) if params is None else params
        return Timings(
            _time(inner_loop, (params, jax.random.split(key, batch_size), tasks), seconds),
            _time(step, (params, optimizer.init(params), key, tasks), seconds),
        )


def _time(function: Callable[..., PyTree], arguments: PyTree, seconds: float) -> Timing:
    arguments = jax.block_until_ready(jax.device_put(arguments))
    started = time.perf_counter()
    program = compile_on_cores(function, *arguments)
    compile_seconds = time.perf_counter() - started
    jax.block_until_ready(program(*arguments))
    marks = [time.perf_counter()]
    while len(marks) <= _FEWEST_CALLS or marks[-1] - marks[0] < seconds:
        jax.block_until_ready(program(*arguments))
        marks.append(time.perf_counter())
    low, median, high = np.percentile(np.diff(marks), [25, 50, 75]).tolist()
    return Timing(median, (low, high), compile_seconds, program.memory)


def _figures(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"
