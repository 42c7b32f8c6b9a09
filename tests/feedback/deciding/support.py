"""Made-up questions whose answers are points, with the real learner as their model."""

import jax
import numpy as np

from metalearn.feedback.deciding.assessment import assess
from metalearn.feedback.deciding.predictors import Predictor
from metalearn.feedback.records.gradebooks import DEFERRED, UNCHECKED
from metalearn.prototransformer.kernel import head
from metalearn.prototransformer.kernel.features import DEPTHS, TRAITS, Features
from metalearn.prototransformer.kernel.joint import JointKernel
from metalearn.prototransformer.kernel.patterns import VIEWS


def own_students(n):
    return np.array([f"s{i}" for i in range(n)])


def process(points):
    """The default model's predictor, with `points` [n, rank] as each of its views."""
    views = np.float32(points[:, None]).repeat(len(VIEWS) + len(DEPTHS), 1)
    features = Features(views, np.zeros((len(points), 1), bool))
    context = head.Context(0, np.zeros((1, TRAITS), "f"), np.zeros(1, "f"))
    params = jax.tree.map(np.asarray, head.initial_params(1))
    varies = head.varying(head.task_prior(params, context), features)
    joint = JointKernel(head.kernel_head(), params, features, context, varies)
    return Predictor(joint.fit, joint.similarity, joint=True)


def world(seed, shares=(0.3, 0.15, 0.1), n=400, noise=0.01, blur=0.15):
    """Each option has a cause that moves an answer. `noise` is how often a mark ignores it."""
    rng = np.random.default_rng(seed)
    causes = rng.permuted(np.arange(n)[:, None] < n * np.array([shares]), axis=0)
    points = np.c_[causes, np.zeros((n, 2))] + rng.normal(0, blur, (n, len(shares) + 2))
    truth = np.where(rng.random(causes.shape) < noise, rng.permutation(causes), causes)
    return process(points), own_students(n), truth.astype(np.int8)


def first(truth, count):
    return np.where(np.arange(len(truth))[:, None] < count, truth, UNCHECKED).astype(np.int8)


def finish(predictor, students, truth, chosen=(), **settings):
    """Grades the `chosen`, then follows the tool. Returns shares opened and wrong, and views."""
    marks, turns, seen = first(truth, 0), np.zeros(len(truth), int), []
    marks[list(chosen)] = truth[list(chosen)]
    while True:
        seen.append(said := assess(predictor, students, marks, turns=turns, **settings))
        waiting = said.order[: (said.decision == DEFERRED).any(1).sum()]
        if not len(waiting):
            return (marks != UNCHECKED).mean(), (said.decision != truth).any(1).mean(), seen
        rows = waiting[: max(5, turns.max() // 4)]
        marks[rows], turns[rows] = truth[rows], turns.max() + 1 + np.arange(len(rows))
