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

    Args:
        learner: Only its `adapt` and `predict` are called.
        params: The weights to score.
        sampler: A result of `data.ambiguous_tasks`.
        use_labels: Whether the learner reads the weak label, as `Recipe.uses_labels` says.
        tasks: How many to draw.
        seed: Decides the tasks and the classifiers.
    """
    keys = _keys(seed, tasks)
    score = _labelled_scores if use_labels else _scores
    scores = jax.device_get(_over_tasks(score, learner, params, sampler, keys))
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
    keys, sizes = _keys(seed, tasks), jnp.array(scales)
    scores = jax.device_get(_over_tasks(_noisy_scores, learner, params, sampler, keys, sizes))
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


@functools.partial(jax.jit, static_argnames=("score", "learner"))
def _over_tasks(
    score: Callable[..., Info],
    learner: Learner,
    params: PyTree,
    sampler: Callable[[Array], AmbiguousTask],
    keys: Array,
    *options: Array,
) -> Info:
    """[tasks, ...]: `score(learner, params, key, task, *options)` for each pair of `keys`."""
    return jax.lax.map(lambda k: score(learner, params, k[1], sampler(k[0]), *options), keys)


def _scores(
    learner: Learner, params: PyTree, key: Array, task: AmbiguousTask, given: Array | None = None
) -> Info:
    logits, info = mode_logits(learner, params, key, task)
    scores = mode_scores(logits, task.queries.y, given)
    return scores | {name: info[name].mean() for name in ("accepted", "tries") if name in info}


def _labelled_scores(learner: Learner, params: PyTree, key: Array, task: AmbiguousTask) -> Info:
    given = (_labels(task, _SAMPLES)[:, None] == task.labels[None]).all(-1)
    return _scores(learner, params, key, task, given)


def _noisy_scores(
    learner: Learner, params: PyTree, key: Array, task: AmbiguousTask, scales: Array
) -> Info:
    solutions, _ = _sample(learner, params, key, task, _SAMPLES)
    mean = jax.tree.map(lambda leaf: leaf.mean(0).astype(leaf.dtype), solutions)
    head, unravel = ravel_pytree(keep(mean, select(mean, "head")))
    noise = jax.random.normal(jax.random.fold_in(key, 0), (_SAMPLES, head.size))
    noise *= jnp.sqrt(jnp.square(head).mean())

    def logits(offset: Array) -> Array:
        return _predict(learner, params, task, merge(mean, unravel(head + offset)))

    return jax.vmap(lambda s: mode_scores(jax.vmap(logits)(s * noise), task.queries.y))(scales)
