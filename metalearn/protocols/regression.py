"""Ambiguous regression: sample functions for each task, and score them against its solutions."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from metalearn.base import Examples, Info, Learner, PyTree
from metalearn.data.regression.functions import FAMILIES, RegressionTasks
from metalearn.metrics import Estimate, estimate, solution_errors
from metalearn.training.hoisting import hoisting_jit


class RegressionReport(NamedTuple):
    """The outcome of `regression_report`.

    Attributes:
        metrics: `precision_error` and `recall_error` of `samples`, and the same with the
            prefix `steered_` and, with labels, `unlabelled_`. With rejection, `accepted` and
            `tries` for true labels, and with the prefix `steered_`.
        samples: Given the true label, if labels are used [tasks, samples, points].
        unlabelled: Given no label [tasks, samples, points].
        steered: Given each label [tasks, 3, samples, points], or None without labels.
    """

    metrics: dict[str, Estimate]
    samples: np.ndarray
    unlabelled: np.ndarray
    steered: np.ndarray | None


@functools.partial(hoisting_jit, static_argnames=("learner", "samples"))
def sample_functions(
    learner: Learner,
    params: PyTree,
    key: Array,
    support: Examples,
    labels: Array,
    grid: Array,
    samples: int = 100,
) -> tuple[Array, Info]:
    """Functions on `grid` [points] for `support` [tasks, shots, 1] and `labels` [tasks, 3].

    Returns:
        Their values [tasks, samples, points], and the learner's info [tasks, samples].
    """

    def one(key: Array, support: Examples, label: Array) -> tuple[Array, Info]:
        solution, info = learner.adapt(params, key, support, label)
        return learner.predict(params, solution, grid[:, None])[:, 0], info

    keys = jax.random.split(key, (len(labels), samples))
    return jax.lax.map(lambda task: jax.vmap(one, (0, None, None))(*task), (keys, support, labels))


def regression_report(
    learner: Learner, params: PyTree, tasks: RegressionTasks, *, use_labels: bool, seed: int = 0
) -> RegressionReport:
    """Scores 100 samples a task.

    The steered errors take the tasks that several families fit, ask for each of those by its
    label, and score against that family's solutions alone.

    Args:
        learner: Only its `adapt` and `predict` are called.
        params: The weights to score.
        tasks: As `data.regression_tasks` or `data.read_regression_tasks` gives them.
        use_labels: Whether the learner reads the weak label, as `Recipe.uses_labels` says.
        seed: Decides the samples.
    """

    def sample(label: np.ndarray) -> tuple[np.ndarray, Info]:
        labels = np.tile(label.astype(np.float32), (len(tasks.x), 1))
        key = jax.random.key(seed)
        return jax.device_get(
            sample_functions(learner, params, key, tasks.support, labels, tasks.grid)
        )

    unlabelled, _ = sample(np.zeros(len(FAMILIES)))
    if use_labels:
        each = map(sample, np.eye(len(FAMILIES)))
        steered, info = jax.tree.map(lambda *a: np.stack(a, 1), *each)
    else:
        steered, info = unlabelled[:, None].repeat(len(FAMILIES), 1), {}

    true = np.arange(len(tasks.x)), tasks.family
    metrics = _score("", steered[true], {k: v[true] for k, v in info.items()}, tasks.solutions)
    if use_labels:
        metrics |= _score("unlabelled_", unlabelled, {}, tasks.solutions)
    asked = tasks.fits & (tasks.fits.sum(1, keepdims=True) > 1)
    if asked.any():
        info = {k: v[asked] for k, v in info.items()}
        metrics |= _score("steered_", steered[asked], info, tasks.family_solutions[asked])
    return RegressionReport(metrics, steered[true], unlabelled, steered if use_labels else None)


@jax.jit
def _errors(samples: Array, solutions: Array) -> Info:
    return jax.lax.map(lambda pair: solution_errors(*pair), (samples, solutions))


def _score(
    prefix: str, samples: np.ndarray, info: Info, solutions: np.ndarray
) -> dict[str, Estimate]:
    values = _errors(samples, solutions)
    values |= {name: info[name].mean(1) for name in ("accepted", "tries") if name in info}
    return {prefix + name: estimate(each) for name, each in values.items()}
