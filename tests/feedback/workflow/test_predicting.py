"""A course's labels, tests and references on their way to decisions."""

import numpy as np
import pytest

from metalearn import feedback as fb
from metalearn.feedback import DEFERRED, Reason
from metalearn.feedback.records.uploads import TestResult, Upload, Work
from metalearn.feedback.store import results
from metalearn.feedback.store.gradebook import stored_queue
from metalearn.feedback.workflow.intake.importing import add_uploads
from metalearn.prototransformer.kernel import model as kernel_model

from ..support import OPTIONS

RNG = np.random.default_rng(0)
WORDS = ["heat", "light", "water", "salt", "rock", "sand", "wind", "ice", "air", "soil", "leaf"]
PROSE = [" ".join(RNG.choice(WORDS, 6)) + f" {i}" for i in range(80)]
TRUTH = RNG.random((80, 2)) < 0.4  # Nothing in the texts shows it.


@pytest.fixture
def start(tmp_path, tiny_roberta):
    """Makes the question `q`, with the first answers marked by `truth`, and predicts it."""

    def start(texts, truth=(), language="text"):
        marks = [dict(zip("ab", map(bool, row), strict=True)) for row in truth] + [{}] * len(texts)
        work = tuple(Work(str(i), text, marks=marks[i]) for i, text in enumerate(texts))
        add_uploads(course, [Upload("q", work, OPTIONS, language=language)], "sheet")
        model = fb.load_model(course, tiny_roberta)
        return course, lambda **promises: fb.predict(course, model=model, **promises)[0]

    with fb.Course(tmp_path / "course", create=True) as course:
        yield start


def give_results(course, tests):
    keys = fb.read_gradebook(course, "q").keys.tolist()
    results.write_results(course, "a tool", {keys[row]: own for row, own in tests.items()})


@pytest.mark.parametrize(
    "result",
    [
        lambda name, true: TestResult(name, not true),
        lambda name, true: TestResult(name, None, 7.0 * true),
        lambda name, true: TestResult(name, False, None, f"{name} is {'off' if true else 'slow'}"),
    ],
    ids=["verdicts", "numbers", "output"],
)
def test_results_are_evidence(start, result):
    course, predict = start(PROSE, TRUTH[:40])
    assert (predict().decision[40:] == DEFERRED).mean() > 0.6
    give_results(course, {i: [*map(result, "xy", row.tolist())] for i, row in enumerate(TRUTH)})
    book = predict()
    decided = book.decision != DEFERRED
    assert decided[40:].mean() > 0.75
    assert (book.decision == TRUTH)[decided].all()


def test_a_reference_is_evidence(start):
    course, predict = start(PROSE, [("salt" in text, False) for text in PROSE[:12]])
    truth = np.array(["salt" in text for text in PROSE])
    before = abs(predict().probability[:, 0] - truth).mean()
    fb.edit_rubric(course, "q", references=["salt"])
    assert abs(predict().probability[:, 0] - truth).mean() < before


def test_a_tied_option_follows_its_test_unless_a_person_says_otherwise(start):
    course, predict = start(PROSE[:30], [(False, False)] * 20)
    fb.edit_rubric(course, "q", options=[OPTIONS[0]._replace(test="edge"), OPTIONS[1]])
    give_results(course, {i: [TestResult("edge", i % 2 == 0)] for i in range(29)})
    book = predict(max_wrong=0.5)
    assert book.decision[18:, 0].tolist() == [0, 0, *[0, 1] * 4, 0, DEFERRED]
    assert book.reason[29, 0] == Reason.NO_VERDICT
    assert 29 in book.order[: (book.decision == DEFERRED).any(1).sum()]
    fb.edit_rubric(course, "q", options=[OPTIONS[0]._replace(test="edge")])
    assert predict().order[0] == 29
    assert predict().forecast == 1


def test_an_option_whose_test_has_no_results_is_not_left_to_the_model(start):
    course, predict = start(PROSE[:30], [(False, False)] * 20)
    fb.edit_rubric(course, "q", options=[OPTIONS[0]._replace(test="edge"), OPTIONS[1]])
    assert (predict(max_wrong=0.5).reason[20:, 0] == Reason.NO_VERDICT).all()


def test_a_sheet_that_ticks_only_what_applies_flags_nobody_else(start):
    course, predict = start(PROSE)
    work = tuple(Work(str(i), PROSE[i], marks={"a": True, "b": True}) for i in range(60))
    add_uploads(course, [Upload("q", work, OPTIONS)], "sheet")
    assert (predict(max_wrong=0.9).reason[60:] == Reason.FEW_LABELS).all()


def test_the_answers_that_it_asked_for_are_told_from_those_that_she_chose(start):
    course, predict = start(PROSE, TRUTH[:10])
    book, expected = predict(), set()
    for _ in range(2):
        wanted, chosen = book.order[[0, 1, 3]], book.order[[20, 40]]
        for row in [*wanted, *chosen]:
            fb.label(course, "q", str(row), {"a": True, "b": False})
        expected |= {*book.answers[wanted]}
        book = predict()
        assert {*stored_queue(course, "q")[1]} == expected


def test_it_says_when_it_cannot_help(start):
    course, predict = start(PROSE, TRUTH[:40])
    assert predict().cannot_help
    assert not predict(max_wrong=0).cannot_help
    give_results(course, {i: [*map(TestResult, "xy", row.tolist())] for i, row in enumerate(TRUTH)})
    assert not predict(max_wrong=0.05).cannot_help


def test_copies_that_are_marked_differently_are_deferred_until_one_is_labelled(start):
    course, predict = start(["42"] * 6, [(True, False)] * 3 + [(False, False)])
    book = predict()
    assert book.decision.tolist() == [[1, 0]] * 3 + [[0, 0]] + [[DEFERRED, 0]] * 2
    assert (book.reason[4, 0], book.order.tolist()) == (Reason.COPIES_DIFFER, [4])
    assert book.conflicts.tolist() == [[True, False]] * 6
    fb.label(course, "q", "4", {"a": True})
    assert predict().decision.tolist() == [[1, 0]] * 6


def test_options_made_exclusive_after_labelling_are_never_both_deducted(start):
    course, predict = start(PROSE[:3], [(True, True), (True, False), (False, False)])
    fb.edit_rubric(course, "q", options=[option._replace(exclusive=True) for option in OPTIONS])
    for book in (fb.read_gradebook(course, "q"), predict()):
        np.testing.assert_array_equal(book.scores, [np.nan, -2, 0])
        assert (book.reason[0].tolist(), book.order.tolist()) == ([Reason.CONFLICT] * 2, [0])
    fb.label(course, "q", "0", {"b": True})
    assert predict().decision[0].tolist() == [0, 1]


def test_the_forecast_falls_with_each_label_before_the_next_fit(start):
    course, predict = start(PROSE, TRUTH[:30])
    book = predict()
    fb.label(course, "q", book.submission_ids[book.order[0]], {"a": True, "b": False})
    after = fb.read_gradebook(course, "q").forecasts[0.05]
    assert after == tuple(count - 1 for count in book.forecasts[0.05])


def test_empty_answers_share_no_label_and_go_to_a_person(start):
    course, predict = start([*PROSE[:30], "", "", " "], [(False, False)] * 31)
    assert (predict(max_wrong=0.9).decision[31:] == DEFERRED).all()
    fb.label(course, "q", "31", {"a": True, "b": False})
    assert predict().decision[30:, 0].tolist() == [0, 1, DEFERRED]


def test_programs_that_differ_in_names_and_layout_are_a_group_unless_tests_part_them(start):
    texts = ["a = 1\nprint(a)", "b=1  # one\nprint( b )", "a = 2\nprint(a)", "c = 1\nprint(c)"]
    course, predict = start(texts, language="python")
    assert np.unique(predict().alike, return_inverse=True)[1].tolist() == [0, 0, 1, 0]
    give_results(course, {i: [TestResult("name", i != 3)] for i in range(4)})
    assert np.unique(predict().alike, return_inverse=True)[1].tolist() == [0, 0, 1, 2]


def test_another_process_reuses_the_features_and_mends_a_damaged_file(start, monkeypatch):
    course, predict = start(PROSE, TRUTH[:30])
    expected = predict().probability
    (file,) = course.cache_dir.glob("features-*")
    file.write_bytes(file.read_bytes()[:-99])
    np.testing.assert_allclose(fb.predict(course)[0].probability, expected, atol=1e-4)
    monkeypatch.delattr(kernel_model, "describe")
    np.testing.assert_allclose(fb.predict(course)[0].probability, expected, atol=1e-4)
