"""Each option's probability, and the promises of `target_precision` on their own."""

import functools

import numpy as np
import pytest
from scipy import special

from metalearn import metrics
from metalearn.feedback.deciding import assessment, reasons
from metalearn.feedback.deciding.calibration import Calibration, calibrate
from metalearn.feedback.deciding.promises import decide
from metalearn.feedback.records.gradebooks import DEFERRED, NO, UNCHECKED, YES, Reason

from .support import first, own_students, process, world

assess = functools.partial(assessment.assess, max_wrong=1, target_precision=0.9)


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
    many, few = calibrate(margins, marks), calibrate(margins, first(marks, 200))
    assert abs(many.probability - real).mean() < 0.01
    assert few.error.mean() > 2 * many.error.mean()


def test_options_that_repeat_each_other_count_as_one():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(500, 1))
    marks = np.int8(rng.random((500, 1)) < special.expit(margins))
    assert calibrate(margins.repeat(6, 1), marks.repeat(6, 1)).together == pytest.approx(6, 0.02)


def decided(p, counts, target=0.9):
    p, counts = np.repeat(p, counts)[:, None], np.ones((sum(counts), 1))
    return decide(Calibration(p, 0 * p, 1.0), counts, counts > 0, target)[:, 0]


def test_decisions_worked_by_hand():
    # Of 216 true ones, 21.6 may be missed. The first group holds 10, and the second 25 more.
    counts = [1000, 500, 100, 100]
    expected = np.repeat([NO, DEFERRED, DEFERRED, YES], counts)
    np.testing.assert_array_equal(decided([0.01, 0.05, 0.85, 0.96], counts), expected)


def test_no_everywhere_is_not_accepted_for_a_rare_option():
    assert (decided([0.02], [1000]) == DEFERRED).all()


def test_one_answer_with_many_copies_is_one_bet():
    p = np.array([[0.92]])
    assert (decided([0.92], [200]) == YES).all()
    assert decide(Calibration(p, 0 * p, 1.0), np.array([[200]]), p > 0, 0.9).item() == DEFERRED


@pytest.mark.parametrize("choose", [guided, lambda predictor, students, *rest: first(*rest)])
def test_the_promises_hold_and_most_is_decided(choose):
    runs = []
    for seed in range(3):
        predictor, students, truth = world(seed, noise=0.03)
        marks = choose(predictor, students, truth, 80)
        said, unseen = assess(predictor, students, marks), marks == UNCHECKED
        runs.append((truth[unseen], said.probability[unseen], said.decision[unseen]))
    truth, p, decision = map(np.concatenate, zip(*runs, strict=True))
    assert truth[decision == YES].mean() >= 0.9
    assert (decision[truth == YES] == NO).mean() <= 0.1
    assert (decision != DEFERRED).mean() > 0.7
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


@pytest.mark.parametrize("kept", [NO, YES, UNCHECKED])
def test_an_option_without_both_kinds_of_label_is_deferred(kept):
    predictor, students, truth = world(0)
    marks = first(truth, 100)
    marks[marks[:, 0] != kept, 0] = UNCHECKED
    said, unseen = assess(predictor, students, marks), marks[:, 0] == UNCHECKED
    assert (said.decision[unseen, 0] == DEFERRED).all()
    assert (said.reason[unseen, 0] == Reason.FEW_LABELS).all()
    assert (said.decision[100:, 1] != DEFERRED).mean() > 0.5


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


def test_an_answer_unlike_any_labelled_one_is_deferred():
    points = np.random.default_rng(0).normal(0, 0.4, (200, 3))
    points[-1] = 9
    said = assess(process(points), own_students(200), first(np.int8(points[:, :1] > 0), 80))
    assert said.reason[-1, 0] == Reason.UNFAMILIAR
    assert (said.reason == Reason.UNFAMILIAR).sum() < 5


def test_exclusive_options_are_never_both_true():
    predictor, students, truth = world(0, shares=(0.4, 0.4), noise=0)
    marks, both = first(truth, 150), truth.all(1)
    marks[both] = UNCHECKED
    marks[(row := np.argmax(both)), 0] = YES
    said = assess(predictor, students, marks, exclusive=[(0, 1)])
    assert said.decision[row].tolist() == [YES, NO]
    assert said.probability.sum(1).max() <= 1 + 1e-6
    likely = reasons.vetoes(marks, np.full(marks.shape, 0.6), both & False, [(0, 1)])
    assert (likely[150:] == Reason.CONFLICT).all()
    assert not (said.decision == YES).all(1).any()


def test_a_stricter_target_only_defers_more():
    predictor, students, truth = world(0)
    marks = first(truth, 100)
    loose, strict, total = (
        assess(predictor, students, marks, target_precision=t) for t in (0.8, 0.95, 1)
    )
    made = strict.decision != DEFERRED
    np.testing.assert_array_equal(loose.decision[made], strict.decision[made])
    np.testing.assert_array_equal(loose.probability, strict.probability)
    np.testing.assert_array_equal(strict.reason == Reason.NONE, made)
    np.testing.assert_array_equal(total.decision, marks)
    assert loose.workload[0.8] < loose.workload[0.95] == (~made).any(1).sum()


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
        ({"target_precision": np.nan}, "target_precision must"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    predictor, students, truth = world(0, n=20)
    with pytest.raises(ValueError, match=message):
        assess(predictor, students, **{"marks": truth} | arguments)
