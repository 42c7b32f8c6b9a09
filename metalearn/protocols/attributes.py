"""Ambiguous attributes: sample classifiers for each task, and score them on its three modes."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from metalearn.base import Info, Learner, PyTree
from metalearn.data.attributes.episodes import AmbiguousTask
from metalearn.errors import InputError, as_input_error
from metalearn.metrics import Estimate, estimate, mode_scores
from metalearn.ops.trees import keep, merge, select
from metalearn.training.hoisting import hoisting_jit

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
    over_triples: bool = True,
) -> dict[str, Estimate]:
    """The `metrics.mode_scores` of 39 classifiers a task, and `accepted` and `tries` if any.

    Args:
        learner: Only its `adapt` and `predict` are called.
        params: The weights to score.
        sampler: A result of `data.ambiguous_tasks`.
        use_labels: Whether the learner reads the weak label, as `Recipe.uses_labels` says.
        tasks: How many to draw.
        seed: Decides the tasks and the classifiers.
        over_triples: Whether the intervals allow for the choice of the attributes' triples, whose
            tasks are alike. Otherwise, or with one triple, they hold for these triples alone.
    """
    keys = _keys(seed, tasks)
    score = _labelled_scores if use_labels else _scores
    scores = jax.device_get(_over_tasks(score, learner, params, sampler, keys))
    triples = scores.pop("triple")

    def over(values: np.ndarray, rows: np.ndarray | slice) -> Estimate:
        return estimate(values[rows], _groups(triples[rows]) if over_triples else None)

    gain = scores.pop("steering_gain", np.array(np.nan))
    report = {name: over(values, slice(None)) for name, values in scores.items()}
    if (defined := ~np.isnan(gain) | (use_labels & np.isnan(scores["accuracy"]))).any():
        report["steering_gain"] = over(gain, defined)
    return report


def noise_control(
    learner: Learner,
    params: PyTree,
    sampler: Callable[[Array], AmbiguousTask],
    *,
    scales: Sequence[float] = _NOISE_SCALES,
    tasks: int = 300,
    seed: int = 0,
    near: float | None = None,
) -> dict[float, dict[str, Estimate]]:
    """The `accuracy` and `coverage` that mere noise buys, for each of `scales`.

    The learner is made deterministic by averaging its sampled solutions, which leaves one that
    already is as it was. The weights under "head" then get Gaussian noise, whose standard
    deviation is the scale times their root mean square. The tasks are those of
    `attribute_report`. Given a coverage `near`, as many scales again are tried where the curve
    crosses it, so that `accuracy_at` reads it there rather than on a long chord.

    Raises:
        InputError: If a solution has no weights under "head".
    """
    keys = _keys(seed, tasks)

    def curve(scales: Sequence[float]) -> dict[float, dict[str, Estimate]]:
        sizes = jnp.array(scales, float)
        scores = jax.device_get(_over_tasks(_noisy_scores, learner, params, sampler, keys, sizes))
        groups = _groups(scores["triple"])
        return {
            scale: {name: estimate(scores[name][:, i], groups) for name in ("accuracy", "coverage")}
            for i, scale in enumerate(scales)
        }

    control = curve(scales)
    past = [
        s for s, point in control.items() if near is not None and point["coverage"].mean >= near
    ]
    if not past or min(past) == min(scales):
        return control
    below = max(scale for scale in scales if scale < min(past))
    between = np.linspace(below, min(past), len(scales) + 2)[1:-1].round(6).tolist()
    return dict(sorted((control | curve(between)).items()))


def accuracy_at(control: dict[float, dict[str, Estimate]], coverage: float) -> Estimate | None:
    """The accuracy of a `noise_control` curve at `coverage`, or None beyond the curve's end."""
    coverages = np.maximum.accumulate([point["coverage"].mean for point in control.values()])
    if coverage > coverages[-1]:
        return None
    parts = np.array([point["accuracy"] for point in control.values()]).T
    coverage = np.nan if np.isnan(coverages[-1]) else coverage
    return Estimate(*(float(np.interp(coverage, coverages, part)) for part in parts))


def count_triples(
    sampler: Callable[[Array], AmbiguousTask], *, tasks: int = 300, seed: int = 0
) -> int:
    """How many different triples of attributes the tasks of `attribute_report` have."""
    return len(np.unique(_triples(sampler, _keys(seed, tasks)), axis=0))


@jax.jit
def _triples(sampler: Callable[[Array], AmbiguousTask], keys: Array) -> Array:
    return jax.lax.map(lambda key: sampler(key).attributes, keys[:, 0])


def _groups(triples: np.ndarray) -> np.ndarray | None:
    """[tasks]: a number for each of `triples` [tasks, 3], or None if they are all one."""
    different, numbers = np.unique(np.sort(triples), axis=0, return_inverse=True)
    return numbers.ravel() if len(different) > 1 else None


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


@functools.partial(hoisting_jit, static_argnames=("score", "learner"))
def _over_tasks(
    score: Callable[..., Info],
    learner: Learner,
    params: PyTree,
    sampler: Callable[[Array], AmbiguousTask],
    keys: Array,
    *options: Array,
) -> Info:
    """For each pair of `keys`, `score(learner, params, key, task, *options)` and the "triple"."""

    def one(pair: Array) -> Info:
        task = sampler(pair[0])
        return score(learner, params, pair[1], task, *options) | {"triple": task.attributes}

    return jax.lax.map(one, keys)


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
    with as_input_error('The noise control needs a solution with a "head"', InputError):
        head, unravel = ravel_pytree(keep(mean, select(mean, "head")))
    noise = jax.random.normal(jax.random.fold_in(key, 0), (_SAMPLES, head.size))
    noise *= jnp.sqrt(jnp.square(head).mean())

    def logits(offset: Array) -> Array:
        return _predict(learner, params, task, merge(mean, unravel(head + offset)))

    return jax.vmap(lambda s: mode_scores(jax.vmap(logits)(s * noise), task.queries.y))(scales)
