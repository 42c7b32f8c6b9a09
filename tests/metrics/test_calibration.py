import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from metalearn.metrics import calibration_scores


def test_a_case_worked_by_hand():
    scores = calibration_scores([0, 1, 1, 0, 1], [0.0, 0.1, 0.72, 0.78, 1.0])
    assert scores["brier"] == pytest.approx((0.9**2 + 0.28**2 + 0.78**2) / 5)
    assert scores["calibration_error"] == pytest.approx((0.9 + 0.5 + 0) / 5)


def test_the_error_is_scikit_learns_curve_weighted_by_its_bins():
    rng = np.random.default_rng(0)
    p = rng.beta(0.5, 2, 5000)
    truth = rng.random(5000) < np.sin(3 * p)
    shares, means = calibration_curve(truth, p, n_bins=10)
    expected = np.average(abs(shares - means), weights=np.histogram(p, 10, (0, 1))[0])
    assert calibration_scores(truth, p)["calibration_error"] == pytest.approx(expected)


def test_the_base_rate_is_calibrated_and_its_brier_score_is_the_variance():
    scores = calibration_scores(np.arange(100) < 2, np.full(100, 0.02))
    assert scores == pytest.approx({"brier": 0.02 * 0.98, "calibration_error": 0})


@pytest.mark.parametrize(("mark", "error"), [(False, 0.25), (True, 0.75)])
def test_one_class_is_enough(mark, error):
    scores = calibration_scores([mark, mark], [0.25, 0.25])
    assert scores == pytest.approx({"brier": error**2, "calibration_error": error})


@pytest.mark.parametrize(
    ("truth", "probabilities", "message"),
    [
        ([], [], "one shape"),
        ([0, 1], [0.5], "one shape"),
        ([[0, 1]], [[0.5, 0.5]], "one shape"),
        ([0, 2], [0.5, 0.5], "booleans"),
        ([0, 1], [np.nan, 1.5], "2 of the probabilities"),
    ],
)
def test_bad_input_is_refused(truth, probabilities, message):
    with pytest.raises(ValueError, match=message):
        calibration_scores(truth, probabilities)
