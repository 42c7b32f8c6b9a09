"""Scores over held-out tasks, with 95% intervals."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from metalearn._checks import check_counts
from metalearn.base import Episode, Info, Learner, Loss, PyTree
from metalearn.metrics.intervals import Estimate, estimate
from metalearn.ops.masking import clear_padding, mean_loss, row_mask
from metalearn.training import cores
from metalearn.training.arguments import Stream, as_argument
from metalearn.training.chunks import map_tasks
from metalearn.training.task_axes import check_one_task, count_tasks

Score = Callable[[PyTree, Array, PyTree], Info]

_AT_ONCE = 16
"""The tasks that a core or an accelerator is given in one call."""
_DEBUGGING = "disable_jit", "debug_nans", "debug_infs"
"""JAX's modes that run the Python again, which a compiled program cannot."""


def evaluate(
    score: Score, params: PyTree, tasks: PyTree, *, seed: int = 0, batch_size: int | None = None
) -> dict[str, Estimate]:
    """The mean over `tasks` of each score, with its 95% interval. One NaN makes both NaN.

    Args:
        score: A pure `(params, key, task) -> dict of scalars`, such as `query_score` builds.
            It is compiled once, however often the same function is passed.
        params: The weights to score.
        tasks: Any tree with leaves [tasks, ...], such as `sample_tasks` returns.
        seed: Decides each task's key.
        batch_size: The most tasks that an accelerator, or each core of a CPU, scores at once. It
            changes the result only by rounding. None is 16 or, on a CPU, as many as fit its cache.
    """
    debugging = any(jax.config.values[f"jax_{mode}"] for mode in _DEBUGGING)
    on_cores = jax.default_backend() == "cpu" and not debugging
    if batch_size is not None:
        check_counts(batch_size=batch_size)
    elif not on_cores:
        batch_size = _AT_ONCE
    count = count_tasks(tasks)
    size = min((batch_size or _AT_ONCE) * (cores.core_count() if on_cores else 1), count)
    function, key = as_argument(score), Stream.SCORES.key(seed)
    program: Any = functools.partial(_score_batch, chunk_size=batch_size) if debugging else None
    batches = []
    for start in range(0, count, size):
        # The last batch repeats the last task, to keep the shape that was compiled.
        rows = np.minimum(np.arange(start, start + size), count - 1)
        arguments = function, params, key, (rows, _take(tasks, rows))
        program = program or cores.compile_traced(
            _score_batch.trace(*arguments, chunk_size=batch_size), arguments
        )
        batches.append(program(*arguments))
    scores = jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *batches)
    return {name: estimate(values) for name, values in scores.items()}


def sample_tasks(sampler: Callable[[Array], PyTree], count: int, *, seed: int = 0) -> PyTree:
    """`count` draws of `sampler(key)`, stacked as leaves [count, ...].

    The keys differ from those that `train` samples with, even at the same seed.
    """
    check_counts(count=count)
    return _sample(as_argument(sampler), jax.random.split(Stream.TASKS.key(seed), count))


def query_score(learner: Learner, metric: Loss | Mapping[str, Loss]) -> Score:
    """A score for `evaluate` that adapts on an episode's support and is judged on its query.

    It is NaN for a task with NaN in its predictions, or with no real query.

    Args:
        learner: Only its `adapt` and `predict` are called, and neither sees a query label.
            A `predict` whose queries affect one another may take their mask [n] as `query_mask`.
        metric: `(outputs, y) -> [n]`, whose mean over the real queries is reported as "loss",
            or a dict of such functions, each reported under its name.
    """
    metrics = metric if isinstance(metric, Mapping) else {"loss": metric}
    return _QueryScore(learner, tuple(metrics.items()))


@dataclasses.dataclass(frozen=True)
class _QueryScore:
    """Unlike a closure, it equals another of the same parts, and so shares its compilation."""

    learner: Learner
    metrics: tuple[tuple[str, Loss], ...]

    def __call__(self, params: PyTree, key: Array, task: Episode) -> Info:
        check_one_task(self.learner, task)
        solution, _ = self.learner.adapt(params, key, task.support, task.side)
        query = clear_padding(task.query)
        is_transductive = "query_mask" in inspect.signature(self.learner.predict).parameters
        padding = {"query_mask": query.mask} if is_transductive else {}
        outputs = self.learner.predict(params, solution, query.x, **padding)
        # A metric that compares or ranks would turn NaN into an ordinary score.
        faults = [jnp.isnan(leaf).any() for leaf in jax.tree.leaves(outputs)]
        undefined = jnp.stack([*faults, ~row_mask(query).any()]).any()
        scores = {name: mean_loss(metric, outputs, query) for name, metric in self.metrics}
        return {name: jnp.where(undefined, jnp.nan, value) for name, value in scores.items()}


def _take(tasks: PyTree, rows: np.ndarray) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[rows], tasks)


@jax.jit
def _sample(sampler: Partial, keys: Array) -> PyTree:
    return jax.vmap(sampler)(keys)


@functools.partial(jax.jit, static_argnames="chunk_size")
def _score_batch(
    score: Partial, params: PyTree, key: Array, tasks: tuple[Array, PyTree], chunk_size: int | None
) -> Info:
    def one(numbered: tuple[Array, PyTree]) -> Info:
        row, task = numbered
        scores = score(params, jax.random.fold_in(key, row), task)
        if not isinstance(scores, Mapping) or any(jnp.shape(v) != () for v in scores.values()):
            raise ValueError(
                "score must return a dict of scalars, but returned the shapes "
                f"{jax.tree.map(jnp.shape, scores)}"
            )
        return dict(scores)

    return map_tasks(one, tasks, chunk_size=chunk_size)
