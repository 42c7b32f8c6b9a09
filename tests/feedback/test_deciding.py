import functools

import numpy as np
import pytest
from scipy import spatial, special

from metalearn import data, metrics
from metalearn import prototransformer as pt
from metalearn.feedback.deciding import assess, holdout
from metalearn.feedback.deciding.calibration import Calibration, calibrate
from metalearn.feedback.deciding.process import Kernel, fit_process
from metalearn.feedback.deciding.promises import decide
from metalearn.feedback.deciding.scorers import Scorer
from metalearn.feedback.records import NO, OPEN, YES, Reason
from metalearn.prototransformer.features import Features
from metalearn.prototransformer.kernel_head import Prior


def question(n, options):
    rubric = tuple(data.Option(f"o{i}", f"Option {i}", "") for i in range(options))
    answers = tuple(data.Submission(f"a{i}", f"s{i}", "") for i in range(n))
    return data.Question("q", "", "", "text", rubric, answers)


def process(points, patterns=None):
    """The default model's scorer, with `points` [n, rank] as its one view."""
    patterns = np.zeros((len(points), 0), bool) if patterns is None else patterns
    prior = Prior(np.ones(1), np.full(1, 0.35), np.zeros(patterns.shape[1]), 0.3, 2.0, 3.0, 1.0)
    kernel = Kernel(Features(np.float32(points[:, None]), patterns), prior)
    return Scorer(functools.partial(fit_process, kernel), kernel.similarity)


def world(seed, shares=(0.3, 0.15, 0.1), n=400, noise=0.01):
    """Each option has a cause that moves an answer. `noise` is how often a mark ignores it."""
    rng = np.random.default_rng(seed)
    causes = rng.permuted(np.arange(n)[:, None] < n * np.array([shares]), axis=0)
    points = np.c_[causes, np.zeros((n, 2))] + rng.normal(0, 0.15, (n, len(shares) + 2))
    truth = np.where(rng.random(causes.shape) < noise, rng.permutation(causes), causes)
    return process(points), question(*truth.shape), truth.astype(np.int8)


def first(truth, count):
    return np.where(np.arange(len(truth))[:, None] < count, truth, OPEN).astype(np.int8)


def guided(scorer, asked, truth, count):
    marks = first(truth, 0)
    for _ in range(count // 10):
        rows = assess(scorer, asked, marks).order[:10]
        marks[rows] = truth[rows]
    return marks


def test_margins_are_each_options_own_gaussian_process():
    rng = np.random.default_rng(0)
    points, marks = rng.normal(size=(30, 3)), rng.integers(OPEN, YES + 1, (20, 4), np.int8)
    margins = process(points).fit(np.arange(20), marks)[0](np.arange(20, 30))
    kernel = np.exp(-0.35 * spatial.distance.cdist(points, points, "sqeuclidean")) + 4
    for column, own in zip(margins.T, marks.T, strict=True):
        rows = np.flatnonzero(own != OPEN)
        cross = kernel[20:, rows]
        gain = cross @ np.linalg.inv(kernel[np.ix_(rows, rows)] + 0.3 * np.eye(len(rows)))
        deviation = np.sqrt(5.3 - (gain * cross).sum(1))
        np.testing.assert_allclose(column, 3 * gain @ (2 * own[rows] - 1) / deviation, atol=1e-4)


def test_the_one_pattern_that_decides_is_found():
    rng = np.random.default_rng(0)
    patterns = rng.random((200, 100)) < 0.3
    scorer, truth = process(rng.normal(0, 0.3, (200, 8)), patterns), np.int8(patterns[:, 7:8])
    margins = scorer.fit(np.arange(30), truth[:30])[0](np.arange(30, 200))
    np.testing.assert_array_equal(margins > 0, truth[30:])


@pytest.mark.parametrize("attempts", [1, 3, 60])
def test_no_margin_has_seen_its_own_students_marks(attempts):
    students, marks = np.arange(60) // attempts, first(world(0, n=60)[2], 45)
    secrets = students if attempts < 60 else np.arange(60)  # One student's are held out singly.

    def fit(support, _):
        return lambda rows: np.isin(secrets[rows], secrets[support])[:, None] * np.ones(3), None

    support = holdout.choose_support(marks)
    margins, _ = holdout.held_out_margins(Scorer(fit, None), marks, support, students)
    assert len(support) == 45
    assert not margins.any()


def test_a_support_that_is_cut_keeps_the_rare_marks():
    marks = np.zeros((5000, 2), np.int8)
    marks[::2, 0], marks[::250, 1] = YES, YES
    support = holdout.choose_support(marks)
    assert len(set(support)) == holdout.MAX_SUPPORT
    assert marks[support, 1].sum() == 20


def test_calibration_finds_the_real_odds_from_marks_chosen_by_their_margin():
    rng = np.random.default_rng(0)
    margins = rng.normal(-2, 1.5, (4000, 3))
    real = special.expit(1.4 * margins - np.array([[0.5, 1, 1.5]]))
    truth = rng.random(real.shape) < real
    marks = np.where(rng.random(real.shape) < special.expit(margins), truth, OPEN)
    assert marks[marks != OPEN].mean() > 2 * truth.mean()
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
    expected = np.repeat([NO, OPEN, OPEN, YES], counts)
    np.testing.assert_array_equal(decided([0.01, 0.05, 0.85, 0.96], counts), expected)


def test_no_everywhere_is_not_accepted_for_a_rare_option():
    assert (decided([0.02], [1000]) == OPEN).all()


def test_one_answer_with_many_copies_is_one_bet():
    p = np.array([[0.92]])
    assert (decided([0.92], [200]) == YES).all()
    assert decide(Calibration(p, 0 * p, 1.0), np.array([[200]]), p > 0, 0.9).item() == OPEN


@pytest.mark.parametrize("choose", [guided, lambda scorer, asked, *rest: first(*rest)])
def test_the_promises_hold_and_most_is_decided(choose):
    runs = []
    for seed in range(3):
        scorer, asked, truth = world(seed, noise=0.03)
        marks = choose(scorer, asked, truth, 80)
        said, unseen = assess(scorer, asked, marks), marks == OPEN
        runs.append((truth[unseen], said.probability[unseen], said.decision[unseen]))
    truth, p, decision = map(np.concatenate, zip(*runs, strict=True))
    assert truth[decision == YES].mean() >= 0.9
    assert (decision[truth == YES] == NO).mean() <= 0.1
    assert (decision != OPEN).mean() > 0.7
    assert metrics.calibration_scores(truth, p)["calibration_error"] < 0.05


def test_an_option_at_two_percent_is_sought_out_and_recalled():
    scorer, asked, truth = world(0, shares=(0.3, 0.02), n=1000, noise=0)
    marks = guided(scorer, asked, truth, 60)
    said, unseen = assess(scorer, asked, marks), marks[:, 1] == OPEN
    assert (marks[:, 1] == YES).sum() >= 5  # Chance gives 1.2.
    true = unseen & (truth[:, 1] == YES)
    assert (said.probability[true, 1] > 0.5).mean() >= 0.9
    assert (said.decision[true, 1] == NO).mean() <= 0.1
    assert said.probability[unseen, 1].mean() == pytest.approx(truth[unseen, 1].mean(), abs=0.02)


def test_the_first_labels_cover_every_kind_of_answer():
    kinds = np.repeat(np.arange(5), [120, 40, 20, 10, 10])
    points = 2 * np.eye(5)[kinds] + np.random.default_rng(0).normal(0, 0.05, (200, 5))
    said = assess(process(points), question(200, 2), np.full((200, 2), OPEN))
    assert sorted(kinds[said.order[:5]]) == [0, 1, 2, 3, 4]
    assert (said.decision == OPEN).all()


@pytest.mark.parametrize("kept", [NO, YES, OPEN])
def test_an_option_without_both_kinds_of_label_is_deferred(kept):
    scorer, asked, truth = world(0)
    marks = first(truth, 100)
    marks[marks[:, 0] != kept, 0] = OPEN
    said, unseen = assess(scorer, asked, marks), marks[:, 0] == OPEN
    assert (said.decision[unseen, 0] == OPEN).all()
    assert (said.reason[unseen, 0] == Reason.FEW_LABELS).all()
    assert (said.decision[100:, 1] != OPEN).mean() > 0.5


@pytest.mark.parametrize("count", [1, 2, 9])
def test_a_handful_of_labels_decides_nothing(count):
    scorer, asked, truth = world(0, n=40)
    said = assess(scorer, asked, marks := first(truth, count))
    np.testing.assert_array_equal(said.decision, marks)
    assert ((said.probability[count:] > 0) & (said.probability[count:] < 1)).all()


def test_a_human_label_wins():
    scorer, asked, truth = world(0)
    marks = first(truth, 100)
    row = 100 + np.argmax(assess(scorer, asked, marks).decision[100:, 0] == YES)
    marks[row, 0] = NO
    said, given = assess(scorer, asked, marks), marks != OPEN
    assert truth[row, 0] == YES
    np.testing.assert_array_equal(said.decision[given], marks[given])
    np.testing.assert_array_equal(said.probability[given], marks[given])
    np.testing.assert_array_equal(assess(scorer, asked, truth).decision, truth)


def test_an_answer_unlike_any_labelled_one_is_deferred():
    points = np.random.default_rng(0).normal(0, 0.4, (200, 3))
    points[-1] = 9
    said = assess(process(points), question(200, 1), first(np.int8(points[:, :1] > 0), 80))
    assert said.reason[-1, 0] == Reason.UNFAMILIAR
    assert (said.reason == Reason.UNFAMILIAR).sum() < 5


def test_exclusive_options_are_never_both_true():
    scorer, asked, truth = world(0, shares=(0.4, 0.4), noise=0)
    marks, both = first(truth, 150), truth.all(1)
    marks[both] = OPEN
    marks[(row := np.argmax(both)), 0] = YES
    said = assess(scorer, asked, marks, exclusive=[(0, 1)])
    assert said.decision[row].tolist() == [YES, NO]
    assert said.probability.sum(1).max() <= 1 + 1e-6
    assert (said.reason[both] == Reason.CONFLICT).any()
    assert not (said.decision == YES).all(1).any()


def test_a_stricter_target_only_defers_more():
    scorer, asked, truth = world(0)
    marks = first(truth, 100)
    loose, strict, total = (
        assess(scorer, asked, marks, target_precision=t) for t in (0.8, 0.95, 1)
    )
    made = strict.decision != OPEN
    np.testing.assert_array_equal(loose.decision[made], strict.decision[made])
    np.testing.assert_array_equal(loose.probability, strict.probability)
    np.testing.assert_array_equal(strict.reason == Reason.NONE, made)
    np.testing.assert_array_equal(total.decision, marks)
    assert loose.workload[0.8] < loose.workload[0.95] == (~made).any(1).sum()


def test_the_order_has_each_offered_unfinished_answer_once():
    scorer, asked, truth = world(0)
    marks, offered = first(truth, 30), np.arange(400) % 2 == 0
    marks[4, 1] = OPEN
    order = assess(scorer, asked, marks, offered=offered).order
    assert sorted(order) == [4, *range(30, 400, 2)]
    np.testing.assert_array_equal(assess(scorer, asked, marks, offered=offered).order, order)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"marks": np.zeros((20, 2))}, "marks needs the shape"),
        ({"marks": np.full((20, 3), 2)}, "marks must hold"),
        ({"copies": np.zeros(20)}, "copies needs"),
        ({"offered": np.ones(3)}, "offered needs"),
        ({"exclusive": [(0, 3)]}, "not distinct columns"),
        ({"target_precision": np.nan}, "target_precision must"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    scorer, asked, truth = world(0, n=20)
    with pytest.raises(ValueError, match=message):
        assess(scorer, asked, **{"marks": truth} | arguments)


def test_the_kernel_model_grades_programs_without_reading_their_labels(tiny_roberta):
    asked = data.generate_course(students=120).questions["temperature"]
    truth = np.int8([[o.option_id in s.labels for o in asked.options] for s in asked.submissions])
    blank = asked._replace(submissions=[s._replace(labels=frozenset()) for s in asked.submissions])
    grader = pt.new_grader(pt.KernelSettings(encoder=str(tiny_roberta)))
    said, blind = (assess(grader, each, first(truth, 60)) for each in (asked, blank))
    np.testing.assert_array_equal(said.probability, blind.probability)
    brier = metrics.calibration_scores(truth[60:].ravel(), said.probability[60:].ravel())["brier"]
    assert brier < truth[60:].var(0).mean() / 2


def test_another_grader_is_asked_to_score():
    _, asked, truth = world(0, shares=(0.3, 0.1), n=200, noise=0)

    class Oracle(pt.Grader):
        def points(self, question):
            return np.float64(truth)

        def score(self, question, tasks):
            return [np.float64(truth[t.query, asked.options.index(t.option)]) for t in tasks]

    said = assess(Oracle(None, None), asked, first(truth, 80))
    np.testing.assert_array_equal(said.probability > 0.5, truth)
