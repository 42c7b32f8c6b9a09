import jax.numpy as jnp
import numpy as np
import pytest
from scipy import spatial, stats

from metalearn.metrics import estimate, mode_scores, solution_errors


def test_solution_errors_match_scipy():
    rng = np.random.default_rng(0)
    samples, solutions = rng.standard_normal((7, 50)), rng.standard_normal((11, 50))
    distances = spatial.distance.cdist(samples, solutions, "cityblock") / 50
    errors = solution_errors(jnp.array(samples), jnp.array(solutions))
    assert errors["precision_error"] == pytest.approx(distances.min(1).mean(), rel=1e-5)
    assert errors["recall_error"] == pytest.approx(distances.min(0).mean(), rel=1e-5)


def test_the_interval_matches_scipy():
    values = np.random.default_rng(0).standard_normal(20)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate(values) == pytest.approx(((low + high) / 2, (high - low) / 2))


def logits_with(right):
    """Logits [samples, modes, 4, 2] that give class 0 to the first `right` queries."""
    sign = np.where(np.arange(4) < np.array(right)[..., None], 1.0, -1.0)
    return jnp.array(np.stack([sign, -sign], -1))


def test_mode_scores_on_a_task_worked_by_hand():
    logits, y = logits_with([[4, 2, 0], [1, 3, 2], [3, 1, 2]]), jnp.zeros((3, 4), int)
    scores = mode_scores(logits, y, jnp.eye(3, dtype=bool))
    assert scores["coverage"] == 2
    assert scores["accuracy"] == pytest.approx(10 / 12)
    assert scores["nll"] == pytest.approx(np.log1p(np.exp(-2)) + 2 * 2 / 12)
    assert scores["mode_accuracy"] == pytest.approx(9 / 12)
    assert scores["steering_gain"] == pytest.approx(9 / 12 - 9 / 24)
    unlabelled = mode_scores(logits, y)
    assert unlabelled["mode_accuracy"] == pytest.approx(18 / 36)
    assert "steering_gain" not in unlabelled


def test_modes_that_share_one_label_have_no_steering_gain():
    scores = mode_scores(logits_with([[4, 2, 0]]), jnp.zeros((3, 4), int), jnp.ones((1, 3), bool))
    assert scores["mode_accuracy"] == 0.5
    assert np.isnan(scores["steering_gain"])
