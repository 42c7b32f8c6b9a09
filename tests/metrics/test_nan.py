"""No score hides a NaN, and one in padding is harmless."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import metalearn as ml
from metalearn import data, metrics, ops, protocols, training
from metalearn.classify import assessment, hypotheses

KEY, NAN, INF = jax.random.key(0), np.nan, np.inf


def test_accuracy_is_nan_where_there_are_no_probabilities_or_no_class():
    logits = jnp.array(
        [[1, 0], [1, -INF], [0, 1], [1, NAN], [NAN, 1], [INF, INF], [-INF, -INF], [1, 0]]
    )
    found = ops.accuracy(logits, jnp.array([0, 0, 0, 0, 0, 0, 0, 2]))
    np.testing.assert_array_equal(found, [1, 1, 0] + [NAN] * 5)


@pytest.mark.parametrize(("padded", "expected"), [(True, 1), (False, NAN)])
def test_evaluate_reports_a_nan_query_unless_it_is_padding(padded, expected):
    learner = ml.Learner(None, lambda *_: ({}, {}), lambda params, solution, x: x, None)
    rows = ml.Examples(
        np.array([[[1, 0], [NAN, 0]]]), np.zeros((1, 2), int), np.array([[True, not padded]])
    )
    scores = ml.evaluate(training.query_score(learner, ops.accuracy), {}, ml.Episode(rows, rows))
    np.testing.assert_equal(scores["loss"].mean, expected)


def test_one_nan_reaches_every_score_of_sampled_solutions():
    logits, y = jnp.zeros((3, 3, 4, 2)).at[1, 2, 3, 1].set(NAN), jnp.zeros((3, 4), int)
    samples, solutions = jnp.zeros((100, 50)).at[77, 3].set(NAN), jnp.ones((200, 50))
    scores = metrics.mode_scores(logits, y, jnp.eye(3, dtype=bool))
    scores |= jax.jit(metrics.solution_errors)(samples, solutions)
    assert len(scores) == 7
    assert np.isnan(list(scores.values())).all()
    assert np.isnan(metrics.estimate([1, NAN, 2], [0, 0, 1])).all()


def test_a_report_does_not_leave_out_the_tasks_that_failed():
    def adapt(params, key, support, side):
        return {"head": jnp.where(jax.random.bernoulli(key, 0.02), NAN, 1.0)}, {}

    learner = ml.Learner(None, adapt, lambda _, s, x: s["head"] * x[:, 0, 0, :2], None)
    tasks = data.ambiguous_tasks(data.draw_faces(2000, image_size=16), "test")
    report = protocols.attribute_report(learner, {}, tasks, use_labels=True, tasks=12)
    assert "steering_gain" in report
    assert np.isnan(list(report.values())).all()


def test_a_curve_with_a_nan_is_not_read():
    def point(coverage):
        return {"coverage": metrics.Estimate(coverage, 0), "accuracy": metrics.Estimate(0.9, 0)}

    assert np.isnan(protocols.accuracy_at({0: point(1), 1: point(2), 2: point(NAN)}, 1.5)).all()


def test_the_exact_posterior_of_nan_is_nan():
    learner, support = protocols.exact_posterior(9), ml.Examples(jnp.ones((1, 1)), jnp.full(1, NAN))
    assert np.isnan(learner.adapt(learner.init(KEY), KEY, support)[0]).all()


@pytest.mark.parametrize(
    "score",
    [
        lambda p: metrics.calibration_scores([0, 1], p[:, 0]),
        lambda p: metrics.ranking_report([0, 1], p[:, 0], [0, 1]),
        lambda p: metrics.grader_agreement([0, 1], p[:, 0]),
        lambda p: assessment.finite(p).tolist(),
        assessment.label_next,
        lambda p: hypotheses.find_hypotheses(p[None]),
    ],
)
def test_scores_on_the_host_refuse_a_nan(score):
    assert score(np.eye(2))
    with pytest.raises(ml.InputError):
        score(np.array([[1, 0], [NAN, 1]]))
