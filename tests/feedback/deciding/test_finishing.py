"""The promise of `max_wrong`, for an instructor who follows the tool until nothing is deferred."""

import numpy as np
import pytest

from metalearn.feedback.deciding import record, stopping
from metalearn.feedback.deciding.assessment import assess
from metalearn.feedback.deciding.predictors import Predictor
from metalearn.feedback.deciding.risks import Prior, calibrated
from metalearn.feedback.records.gradebooks import DEFERRED, NO, UNCHECKED, YES, Reason

from .support import finish, first, own_students, world


def test_an_easy_question_is_mostly_left_to_the_model():
    opened, wrong, seen = finish(*world(0, n=200, noise=0))
    assert opened < 0.25
    assert wrong <= 0.05
    assert seen[-1].risk[:, 0].mean() <= 0.05
    assert seen[-1].forecasts[0.05] == (0, 0, 0)


def test_a_stricter_promise_costs_more_and_each_holds():
    worlds = [world(seed, n=120, noise=0, blur=0.25) for seed in range(2)]
    runs = {s: np.mean([finish(*w, max_wrong=s)[:2] for w in worlds], 0) for s in (0.02, 0.1)}
    assert runs[0.02][0] > runs[0.1][0]
    assert all(wrong <= share for share, (_, wrong) in runs.items())


def test_marks_that_the_answers_do_not_explain_are_nearly_all_asked_for():
    predictor, students, truth = world(0, n=120)
    opened, wrong, _ = finish(predictor, students, np.random.default_rng(0).permutation(truth))
    assert opened > 0.8
    assert wrong <= 0.06


def test_noisy_marks_cost_work_and_not_errors():
    predictor, students, truth = world(0, n=300, noise=0)
    flipped = truth ^ (np.random.default_rng(0).random(truth.shape) < 0.1)
    opened, wrong, _ = finish(predictor, students, flipped)
    assert opened > 0.65
    assert wrong <= 0.06


def test_whole_answers_are_deferred_and_come_first_with_the_random_checks_together():
    predictor, students, truth = world(0, blur=0.3)
    said = assess(predictor, students, first(truth, 60))
    waits = said.decision == DEFERRED
    assert (waits.any(1) == waits.all(1)).all()
    count = waits.any(1).sum()
    assert sorted(said.order[:count]) == [*np.flatnonzero(waits.any(1))]
    checks = said.reason[said.order[:count], 0] == Reason.RANDOM_CHECK
    assert 0 < checks.sum() < count
    assert checks[-checks.sum() :].all() or checks[: checks.sum()].all()
    assert said.risk[~waits.any(1), 0].sum() <= 0.05 * len(truth)
    assert 0 < said.risk[:, 1].sum() < said.risk[:, 0].sum()
    assert count >= said.forecasts[0.05].middle >= said.forecasts[0.1].middle


def test_an_option_that_nobody_has_gets_a_falling_estimate_and_no_veto():
    predictor, students, truth = world(0, shares=(0.3, 0), noise=0)
    few, many = (assess(predictor, students, first(truth, count)) for count in (15, 90))
    assert 0 < many.probability[90:, 1].mean() < few.probability[90:, 1].mean()
    assert (many.decision[90:, 1] == NO).mean() > 0.8


def test_a_promise_of_none_wrong_defers_everything():
    predictor, students, truth = world(0, n=60)
    said = assess(predictor, students, marks := first(truth, 40), max_wrong=0)
    np.testing.assert_array_equal(said.decision, marks)


def test_exclusive_options_are_one_choice():
    predictor, students, truth = world(0, shares=(0.4, 0.4), noise=0)
    truth[:, 1] = 1 - truth[:, 0]
    said = assess(predictor, students, first(truth, 80), exclusive=[(0, 1)], max_wrong=1)
    assert ((said.decision == YES).sum(1) == 1).all()


@pytest.mark.parametrize("start", ["random", "commonest", "right"])
def test_the_promise_holds_whatever_she_graded_first(start):
    wrong = []
    for seed in range(3):
        predictor, students, truth = world(seed, n=120, noise=0.1, blur=0.25)
        guessed = assess(predictor, students, first(truth, 20), max_wrong=1).decision
        hard = {"random": 0 * truth, "commonest": truth, "right": guessed != truth}[start].any(1)
        wrong.append(finish(predictor, students, truth, np.argsort(hard, kind="stable")[:50])[1])
    assert np.mean(wrong) <= 0.05


def test_right_guesses_on_answers_that_she_chose_count_for_less():
    predictor, students, truth = world(0, n=120, noise=0)
    chosen, asked = (
        assess(predictor, students, first(truth, 60), asked=np.full(120, each)).risk[60:, 0]
        for each in (False, True)
    )
    assert (chosen > asked).all()


def test_however_much_she_has_graded_no_doubtful_answer_is_decided():
    predictor, students, truth = world(0, n=200, blur=0.45)
    said = assess(predictor, students, first(truth, 160), max_wrong=0.5)
    risk, decided = said.risk[160:, 0], (said.decision[160:] != DEFERRED).all(1)
    assert 0 < risk[decided].max() <= 0.2 < risk.max()


def pile(risks, counts, graded=0, copies=1):
    risk = np.repeat([*risks, 0], [*counts, graded])
    return stopping.Pile(risk, np.ones(len(risk)) * copies, risk > 0, risk < 0)


@pytest.mark.parametrize(
    ("answers", "opened"),
    [
        (pile([0.21, 0.01], [3, 997]), 3),  # Each is over a fifth.
        (pile([0.18, 0.03], [100, 100], graded=800), 13),  # The mean of the rest is under a tenth.
        (pile([0.07], [1000]), 286),  # 714 have 49.98 wrong.
        (pile([0.07], [40]), 40 - 20),  # The tail: 1.4 + 1.2 √1.3 < 2.8.
        (pile([0.04], [1], copies=200), 1),  # Many copies of one answer are one bet.
    ],
)
def test_stopping_worked_by_hand(answers, opened):
    assert answers.to_open(0.05).tolist() == (np.arange(len(answers.risk)) < opened).tolist()
    low, middle, high = answers.forecast(0.05, marked=20)
    assert 1 <= low <= middle <= min(opened, high)


@pytest.mark.parametrize(
    ("surprises", "chosen", "size"),
    [(0, 0, 20), (1, 0, 40), (0.25, 0, 25), (9, 0, 50), (0, 140, 40), (0, 270, 40)],
)
def test_the_random_sample_grows_with_surprises_and_her_own_choices(surprises, chosen, size):
    surprised = (surprises - np.arange(280)).clip(0, 1)
    assert stopping.random_sample(surprised, np.arange(280) < chosen).sum() == size


def test_a_tenth_of_errors_that_no_answer_shows_is_found():
    wrong = []
    for seed in range(12):
        predictor, students, truth = world(seed, n=100, noise=0)
        truth ^= np.random.default_rng(seed).random(truth.shape) < 0.035
        wrong.append(finish(predictor, students, truth)[1])
    assert np.mean(wrong) <= 0.05


def test_the_record_moves_the_risk_and_an_old_one_less():
    def risk(wrong, known):
        record = np.full(30, 2.0), np.arange(30) < wrong, np.full(30, known), np.ones(30)
        return calibrated(2.0, *record, Prior(-1, np.array([0.9, 0.03, 0.05, 0.02])))[0]

    assert risk(0, 1) < risk(0, 0.4) < risk(12, 0.4) < risk(12, 1)
    assert risk(12, 1) == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(
    ("students", "turns", "tested"),
    [
        (np.arange(60), np.arange(60)[::-1] + 1, 45),
        (np.arange(60), np.arange(60) // 3 + 1, 15),
        (np.arange(60) // 3, np.zeros(60, int), 15),
        (np.zeros(60), np.zeros(60, int), 45),
        (np.arange(60), np.where(np.arange(60) < 15, record.UNASKED, np.arange(60)), 30),
    ],
)
def test_no_guess_in_the_record_has_seen_its_own_turn_or_student(students, turns, tested):
    marks = first(world(0, n=60)[2], 45)
    secrets = np.where(turns, turns, students if students.any() else np.arange(60))

    def fit(support, _):
        return lambda rows: np.isin(secrets[rows], secrets[support])[:, None] * np.ones(3), None

    support = record.choose_support(marks, students, turns, turns > 0)
    past = record.look_back(Predictor(fit, None), marks, support, students, turns, ())
    assert (np.diff(turns[support]) >= 0).all()
    assert len(past.rows) == tested
    assert not past.guess.margins.any()


def test_a_support_that_is_cut_keeps_the_rare_marks_and_the_latest():
    marks = np.zeros((5000, 2), np.int8)
    marks[::2, 0], marks[::250, 1], marks[7] = YES, YES, UNCHECKED
    support = record.choose_support(marks, own_students(5000), np.arange(5000) + 1, np.ones(5000))
    assert len(set(support)) == record.MAX_SUPPORT
    assert marks[support, 1].sum() == 20
    assert support[-100:].tolist() == [*range(4900, 5000)]
