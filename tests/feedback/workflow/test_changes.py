"""A released score changes only through a label on its answer, or a change that is accepted."""

import csv

import pytest

from metalearn import InputError, feedback as fb
from metalearn.cli import main
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.workflow.release.changes import doubts
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import SCORED_OPTIONS, add, queues, refit, seen

RELEASED = [3] * 4 + [5] * 8


@pytest.fixture
def released(decided):
    """Submissions 0 to 3 have lost two points for "a", and nothing is deferred."""
    refit(decided, a="yyyynnnnnnnn")
    release_question(decided, "q", None)
    return decided


def scores(course):
    return fb.read_gradebook(course, "q").scores.tolist()


def pages(course):
    return [seen(course, key)[0].score for key in range(12)]


def listed(course):
    return [(c.submission_id, c.cause, c.before, c.after) for c in fb.pending_changes(course)]


def test_upholding_a_dispute_moves_no_other_score(released, tmp_path):
    fb.label(released, "q", "0", {"a": False})
    refit(released, a="nn?yy?nnnnnn")
    expected = [5, *RELEASED[1:]]
    assert (scores(released), pages(released)) == (expected, RELEASED)
    assert listed(released) == [("0", "label", 3, 5), ("1", "model", 3, 5), ("4", "model", 5, 3)]

    release_question(released, "q", None)
    assert pages(released) == expected
    fb.export(released, out := tmp_path / "out.csv")
    rows = csv.DictReader(out.read_text("utf-8-sig").splitlines())
    assert [float(row["score"]) for row in rows if row["option_id"] == "a"] == expected


def test_an_accepted_change_reaches_its_page_and_the_gradebook_and_stays(released):
    refit(released, a="ynyyynnnnnnn")
    gain, loss = fb.pending_changes(released)
    assert (gain.removed, loss.added) == (("Off by one",), ("Off by one",))
    assert fb.accept_changes(released, [gain]) == 1
    assert fb.pending_changes(released) == [loss]
    refit(released, a="yyyynnnnnnnn")
    assert scores(released) == pages(released) == [3, 5, *RELEASED[2:]]


def test_nothing_is_accepted_from_a_list_that_is_out_of_date(released):
    refit(released, a="nnyynnnnnnnn")
    earlier = fb.pending_changes(released)
    refit(released, a="nnyynnnnnnnn", b="nynnnnnnnnnn")
    with pytest.raises(InputError, match="'1' is no longer as it was listed"):
        fb.accept_changes(released, earlier)
    assert scores(released) == pages(released) == RELEASED


def test_her_own_changes_are_listed_with_their_causes(released):
    fb.adjust(released, "q", "5", points=0.5)
    add(released, Work("6", "another = 1"), options=SCORED_OPTIONS)
    cheaper = SCORED_OPTIONS[0]._replace(points=-1)
    fb.edit_rubric(released, "q", options=[cheaper, SCORED_OPTIONS[1]])
    assert listed(released) == [
        *((key, "rubric", 3, 4) for key in "0123"),
        ("5", "adjustment", 5, 5.5),
        ("6", "submission", 5, None),
    ]
    assert pages(released) == RELEASED
    assert queues(released)["label"][0] == 6


def test_a_score_that_was_not_final_is_left_to_the_model(decided):
    release_question(decided, "q", None)
    refit(decided, a="yyyynnnnnnyn")
    assert listed(decided) == [("10", "unfinished", None, 3), ("11", "unfinished", None, 5)]


def test_a_new_option_costs_nobody_points_until_she_accepts(released):
    options = [*SCORED_OPTIONS, fb.RubricOption("c", "Prints", points=-3)]
    fb.edit_rubric(released, "q", options=options)
    assert scores(released) == RELEASED
    refit(released, a="yyyynnnnnnnn", c="nnnnnnnnnnny")
    assert (scores(released), listed(released)) == (RELEASED, [("11", "model", 5, 2)])


def test_a_label_overrules_a_released_option_that_it_excludes(released):
    exclusive = [option._replace(item="One", exclusive=True) for option in SCORED_OPTIONS]
    fb.edit_rubric(released, "q", options=exclusive)
    fb.label(released, "q", "0", {"b": True})
    assert scores(released) == [4, *RELEASED[1:]]


def test_what_the_model_has_come_to_doubt_is_named_and_counted(released):
    refit(released, a="??yy?nnnnnnn", chances={"?": 0.25, "y": 1, "n": 0})
    book = fb.read_gradebook(released, "q")
    assert (doubts(released, book), listed(released)) == (["0", "1", "4"], [])
    assert (book.expected_wrong, book.expected_underpaid) == (1.75, 1.5)


def test_after_a_withdrawal_the_scores_that_would_move_are_listed(released, capsys):
    released.write("UPDATE students SET name = 'Ada One' WHERE student_id = '1'")
    fb.label(released, "q", "5", {"b": True})
    refit(released, a="yn?ynnnnnnnn")
    fb.withdraw(released)
    moved = [("5", "label", 5, 4), ("1", "model", 3, 5), ("2", "model", 3, None)]
    assert (scores(released)[1], listed(released)) == (5, moved)
    with pytest.raises(InputError, match="is withdrawn"):
        fb.accept_changes(released, fb.pending_changes(released))
    main(["feedback", "release", str(released.path)], standalone_mode=False)
    assert "q, Ada One (1): 3 -> 5; - Off by one (model)" in capsys.readouterr().out
    assert (pages(released)[:6], listed(released)) == ([3, 5, None, 3, 5, 4], [])


def test_accepting_the_models_change_shows_no_unreleased_edit(released):
    fb.edit_rubric(released, "q", base_points=4)
    refit(released, a="ynyynnnnnnnn")
    with pytest.raises(InputError, match="an edit that these students have not been shown"):
        fb.accept_changes(released, [c for c in fb.pending_changes(released) if c.cause == "model"])
    assert pages(released) == RELEASED


def test_the_command_lists_changes_and_accepts_those_named(released, capsys):
    def run(*flags):
        main(["feedback", "changes", str(released.path), *flags], standalone_mode=False)
        return capsys.readouterr().out

    refit(released, a="nnyynnnnnnnn")
    assert "q, 1: 3 -> 5; - Off by one (model)" in run()
    assert pages(released) == RELEASED
    run("--accept=1")
    assert pages(released)[:3] == [3, 5, 3]
    run("--accept_all")
    assert (pages(released)[:3], run()) == ([5, 5, 3], "Nothing would change.\n")
