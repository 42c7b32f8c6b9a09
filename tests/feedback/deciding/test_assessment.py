"""Each option's probability, and the rules that every assessment keeps."""

import numpy as np
import pytest
from scipy import special

from metalearn import metrics
from metalearn.feedback.deciding.assessment import _share_underpaid, assess
from metalearn.feedback.deciding.calibration import calibrate
from metalearn.feedback.records.gradebooks import DEFERRED, NO, UNCHECKED, YES, Reason

from .support import first, own_students, process, world


def guided(predictor, students, truth, count):
    marks = first(truth, 0)
    for _ in range(count // 10):
        rows = assess(predictor, students, marks).order[:10]
        marks[rows] = truth[rows]
    return marks


def test_calibration_finds_the_real_odds_from_marks_chosen_by_their_margin():
    rng = np.random.default_rng(0)
    margins = rng.normal(-2, 1.5, (4000, 3))
    real = special.expit(1.4 * margins - np.array([[0.5, 1, 1.5]]))
    truth = rng.random(real.shape) < real
    marks = np.where(rng.random(real.shape) < special.expit(margins), truth, UNCHECKED)
    assert marks[marks != UNCHECKED].mean() > 2 * truth.mean()
    assert abs(calibrate(margins, marks) - real).mean() < 0.01


def test_options_that_repeat_each_other_count_as_one():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(30, 1))
    marks = np.int8(rng.random((30, 1)) < special.expit(margins + 2))
    once, six_times = calibrate(margins, marks), calibrate(margins.repeat(6, 1), marks.repeat(6, 1))
    assert six_times.mean() == pytest.approx(once.mean(), abs=0.04)


@pytest.mark.parametrize(
    ("choice", "points", "exclusive", "expected"),
    [
        ([0, 0, 1], [2, 1, 0], [(0, 1, 2)], 1),
        ([0, 1, 0], [2, 1, 0], [(0, 1, 2)], 0.2 / 0.9),
        ([1, 0, 0], [2, 1, 0], [(0, 1, 2)], 0),
        ([0, 0, 1], [0, -1, -2], [(0, 1, 2)], 1),
        ([0, 0, 1], [-1, 1, -1], [], 0.4 / 0.6),
        ([0, 0, 1], [0, 0, 0], [], 0),
    ],
)
def test_the_errors_that_cost_points_worked_by_hand(choice, points, exclusive, expected):
    share = _share_underpaid(np.array([choice]), np.array([[0.2, 0.1, 0.7]]), points, exclusive)
    assert share == pytest.approx([expected])


@pytest.mark.parametrize("choose", [guided, lambda predictor, students, *rest: first(*rest)])
def test_probabilities_are_calibrated_and_most_is_decided(choose):
    runs = []
    for seed in range(3):
        predictor, students, truth = world(seed, noise=0.03)
        marks = choose(predictor, students, truth, 80)
        said, unseen = assess(predictor, students, marks), marks == UNCHECKED
        runs.append((truth[unseen], said.probability[unseen], said.decision[unseen]))
    truth, p, decision = map(np.concatenate, zip(*runs, strict=True))
    assert truth[decision == YES].mean() >= 0.9
    assert (decision[truth == YES] == NO).mean() <= 0.1
    assert (decision != DEFERRED).mean() > 0.5
    assert metrics.calibration_scores(truth, p)["calibration_error"] < 0.05


def test_an_option_at_two_percent_is_sought_out_and_recalled():
    predictor, students, truth = world(0, shares=(0.3, 0.02), n=1000, noise=0)
    marks = guided(predictor, students, truth, 60)
    said, unseen = assess(predictor, students, marks), marks[:, 1] == UNCHECKED
    assert (marks[:, 1] == YES).sum() >= 5  # Chance gives 1.2.
    true = unseen & (truth[:, 1] == YES)
    assert (said.probability[true, 1] > 0.5).mean() >= 0.9
    assert (said.decision[true, 1] == NO).mean() <= 0.1
    assert said.probability[unseen, 1].mean() == pytest.approx(truth[unseen, 1].mean(), abs=0.02)


def test_the_first_labels_cover_every_kind_of_answer():
    kinds = np.repeat(np.arange(5), [120, 40, 20, 10, 10])
    points = 2 * np.eye(5)[kinds] + np.random.default_rng(0).normal(0, 0.05, (200, 5))
    said = assess(process(points), own_students(200), np.full((200, 2), UNCHECKED))
    assert sorted(kinds[said.order[:5]]) == [0, 1, 2, 3, 4]
    assert (said.decision == DEFERRED).all()


@pytest.mark.parametrize("kept", [YES, UNCHECKED])
def test_an_option_that_has_never_been_marked_no_is_never_decided_yes(kept):
    predictor, students, truth = world(0)
    marks = first(truth, 100)
    marks[marks[:, 0] != kept, 0] = UNCHECKED
    said, unseen = assess(predictor, students, marks, max_wrong=0.9), marks[:, 0] == UNCHECKED
    assert not (said.decision[unseen, 0] == YES).any()
    assert (said.reason[unseen, 0] == Reason.FEW_LABELS).mean() > 0.9


@pytest.mark.parametrize("count", [1, 2, 9])
def test_a_handful_of_labels_decides_nothing(count):
    predictor, students, truth = world(0, n=40)
    said = assess(predictor, students, marks := first(truth, count))
    np.testing.assert_array_equal(said.decision, marks)
    assert ((said.probability[count:] > 0) & (said.probability[count:] < 1)).all()


def test_a_human_label_wins():
    predictor, students, truth = world(0)
    marks = first(truth, 100)
    row = 100 + np.argmax(assess(predictor, students, marks).decision[100:, 0] == YES)
    marks[row, 0] = NO
    said, given = assess(predictor, students, marks), marks != UNCHECKED
    assert truth[row, 0] == YES
    np.testing.assert_array_equal(said.decision[given], marks[given])
    np.testing.assert_array_equal(said.probability[given], marks[given])
    np.testing.assert_array_equal(assess(predictor, students, truth).decision, truth)


def test_exclusive_options_are_never_both_true():
    predictor, students, truth = world(0, shares=(0.4, 0.4), noise=0)
    marks, both = first(truth, 150), truth.all(1)
    marks[both] = UNCHECKED
    marks[(row := np.argmax(both)), 0] = YES
    said = assess(predictor, students, marks, exclusive=[(0, 1)])
    assert said.decision[row].tolist() == [YES, NO]
    assert said.probability.sum(1).max() <= 1 + 1e-6
    assert not (said.decision == YES).all(1).any()


def test_a_stricter_promise_only_defers_more():
    predictor, students, truth = world(0, blur=0.25)
    marks = first(truth, 100)
    loose, strict = (assess(predictor, students, marks, max_wrong=share) for share in (0.1, 0.02))
    made = strict.decision != DEFERRED
    assert made.sum() < (loose.decision != DEFERRED).sum()
    np.testing.assert_array_equal(loose.decision[made], strict.decision[made])
    np.testing.assert_array_equal(loose.probability, strict.probability)
    np.testing.assert_array_equal(strict.reason == Reason.NONE, made)
    assert loose.forecasts == strict.forecasts


def test_the_order_has_each_offered_unfinished_answer_once():
    predictor, students, truth = world(0)
    marks, offered = first(truth, 30), np.arange(400) % 2 == 0
    marks[4, 1] = UNCHECKED
    order = assess(predictor, students, marks, offered=offered).order
    assert sorted(order) == [4, *range(30, 400, 2)]
    np.testing.assert_array_equal(assess(predictor, students, marks, offered=offered).order, order)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"marks": np.zeros((19, 3))}, "marks needs the shape"),
        ({"marks": np.full((20, 3), 2)}, "marks must hold"),
        ({"copies": np.zeros(20)}, "copies needs"),
        ({"offered": np.ones(3)}, "offered needs"),
        ({"exclusive": [(0, 3)]}, "not distinct columns"),
        ({"max_wrong": np.nan}, "max_wrong must"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    predictor, students, truth = world(0, n=20)
    with pytest.raises(ValueError, match=message):
        assess(predictor, students, **{"marks": truth} | arguments)
