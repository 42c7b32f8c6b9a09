"""Ambiguous attributes: sample classifiers for each task, and score them on its three modes."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from metalearn.base import Info, Learner, PyTree
from metalearn.data.attribute_episodes import AmbiguousTask
from metalearn.metrics import Estimate, estimate, mode_scores
from metalearn.ops.trees import keep, merge, select

_SAMPLES = 39
_NOISE_SCALES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0)


def mode_logits(
    learner: Learner, params: PyTree, key: Array, task: AmbiguousTask, samples: int = _SAMPLES
) -> tuple[Array, Info]:
    """Samples classifiers, of which the i-th is given the label of mode i % 3.

    Returns:
        Their logits [samples, 3, queries, 2], and the learner's info [samples].
    """
    predict = functools.partial(_predict, learner, params, task)
    return _sample(learner, params, key, task, samples, predict)


def attribute_report(
    learner: Learner,
    params: PyTree,
    sampler: Callable[[Array], AmbiguousTask],
    *,
    use_labels: bool,
    tasks: int = 300,
    seed: int = 0,
) -> dict[str, Estimate]:
    """The `metrics.mode_scores` of 39 classifiers a task, and `accepted` and `tries` if any.

    `sampler` is a result of `data.ambiguous_tasks`. The same `seed` gives the same tasks.
    """
    scores = jax.device_get(_scores(learner, params, sampler, _keys(seed, tasks), use_labels))
    if use_labels:
        gain = scores.pop("steering_gain")
        if not np.isnan(gain).all():
            scores["steering_gain"] = gain[~np.isnan(gain)]
    return {name: estimate(each) for name, each in scores.items()}


def noise_control(
    learner: Learner,
    params: PyTree,
    sampler: Callable[[Array], AmbiguousTask],
    *,
    scales: Sequence[float] = _NOISE_SCALES,
    tasks: int = 300,
    seed: int = 0,
) -> dict[float, dict[str, Estimate]]:
    """The `accuracy` and `coverage` that mere noise buys, for each of `scales`.

    The learner is made deterministic by averaging its sampled solutions, which leaves one that
    already is as it was. The weights under "head" then get Gaussian noise, whose standard
    deviation is the scale times their root mean square. The tasks are those of
    `attribute_report`.
    """
    keys = _keys(seed, tasks)
    scores = jax.device_get(_noisy_scores(learner, params, sampler, keys, jnp.array(scales)))
    return {
        scale: {name: estimate(scores[name][:, i]) for name in ("accuracy", "coverage")}
        for i, scale in enumerate(scales)
    }


def accuracy_at(control: dict[float, dict[str, Estimate]], coverage: float) -> Estimate | None:
    """The accuracy of a `noise_control` curve at `coverage`, or None beyond the curve's end."""
    coverages = np.maximum.accumulate([point["coverage"].mean for point in control.values()])
    if coverage > coverages[-1]:
        return None
    parts = np.array([point["accuracy"] for point in control.values()]).T
    return Estimate(*(float(np.interp(coverage, coverages, part)) for part in parts))


def _keys(seed: int, tasks: int) -> Array:
    """[tasks, 2]: a key to draw each task, and one to solve it."""
    return jax.random.split(jax.random.key(seed), (tasks, 2))


def _labels(task: AmbiguousTask, samples: int) -> Array:
    return task.labels[jnp.arange(samples) % len(task.labels)]


def _sample(
    learner: Learner,
    params: PyTree,
    key: Array,
    task: AmbiguousTask,
    samples: int,
    use: Callable[[PyTree], PyTree] = lambda solution: solution,
) -> tuple[PyTree, Info]:
    """`use(solution)` for each sample. One `vmap` holds both, so shared work is done once."""

    def one(key: Array, label: Array) -> tuple[PyTree, Info]:
        solution, info = learner.adapt(params, key, task.support, label)
        return use(solution), info

    return jax.vmap(one)(jax.random.split(key, samples), _labels(task, samples))


def _predict(learner: Learner, params: PyTree, task: AmbiguousTask, solution: PyTree) -> Array:
    return jax.vmap(learner.predict, (None, None, 0))(params, solution, task.queries.x)


@functools.partial(jax.jit, static_argnames=("learner", "use_labels"))
def _scores(
    learner: Learner,
    params: PyTree,
    sampler: Callable[[Array], AmbiguousTask],
    keys: Array,
    use_labels: bool,
) -> Info:
    def one(keys: Array) -> Info:
        task = sampler(keys[0])
        logits, info = mode_logits(learner, params, keys[1], task)
        given = (_labels(task, _SAMPLES)[:, None] == task.labels[None]).all(-1)
        scores = mode_scores(logits, task.queries.y, given if use_labels else None)
        return scores | {name: info[name].mean() for name in ("accepted", "tries") if name in info}

    return jax.lax.map(one, keys)


@functools.partial(jax.jit, static_argnames="learner")
def _noisy_scores(
    learner: Learner,
    params: PyTree,
    sampler: Callable[[Array], AmbiguousTask],
    keys: Array,
    scales: Array,
) -> Info:
    def one(keys: Array) -> Info:
        task = sampler(keys[0])
        solutions, _ = _sample(learner, params, keys[1], task, _SAMPLES)
        mean = jax.tree.map(lambda leaf: leaf.mean(0).astype(leaf.dtype), solutions)
        head, unravel = ravel_pytree(keep(mean, select(mean, "head")))
        noise = jax.random.normal(jax.random.fold_in(keys[1], 0), (_SAMPLES, head.size))
        noise *= jnp.sqrt(jnp.square(head).mean())

        def logits(offset: Array) -> Array:
            return _predict(learner, params, task, merge(mean, unravel(head + offset)))

        return jax.vmap(lambda s: mode_scores(jax.vmap(logits)(s * noise), task.queries.y))(scales)

    return jax.lax.map(one, keys)
