"""An audit is a record of one state."""

import numpy as np
import pytest

from metalearn import feedback as fb
from metalearn.feedback.deciding.shares import share_of_class
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.workflow.checks.audits import all_findings

from ..support import SCORED_OPTIONS, add, queues, refit, say_yes


def grade(course, rows, a=(), b=()):
    for row in rows:
        fb.label(course, "q", str(row), {"a": row in a, "b": row in b})


def findings(course):
    return all_findings(course, fb.read_gradebook(course, "q"))


def test_an_audit_judges_the_decisions_as_they_were_when_it_was_drawn(decided):
    fb.label(decided, "q", "0", {"a": True, "b": False})
    assert fb.draw_audit(decided, "q", 5) + fb.draw_audit(decided, "q", 50) == 11
    assert queues(decided)["label"].tolist() == []
    for i in range(1, 12):
        fb.label(decided, "q", str(i), {"a": i in (1, 2, 4, 10), "b": False})
    report = fb.audit_report(decided, "q")
    assert (report.drawn, report.graded) == (11, 11)
    assert [s.value for s in report.options["a"]] == [2 / 3, 2 / 4, 1 / 4, 9 / 11]
    assert np.isnan(report.options["b"].precision.value)
    assert report.overall.decided.value == 20 / 22


def test_an_audit_after_a_review_judges_the_decisions_that_are_still_the_models(decided):
    for i in range(12):
        fb.label(decided, "q", str(i), {"a": True})
    assert fb.draw_audit(decided, "q", 50) == 12
    for i in range(12):
        fb.label(decided, "q", str(i), {"b": i == 0})
    report = fb.audit_report(decided, "q")
    assert report.options["a"].decided.cases == 0
    assert (report.overall.decided.cases, report.overall.missed.value) == (12, 1)


def test_it_reports_the_share_of_the_class_that_is_wrong_and_that_loses_points(decided):
    grade(decided, [10, 11])
    assert fb.draw_audit(decided, "q", 10) == 10
    # 0 has two wrong options, and lost a point by them. 4 gained two.
    grade(decided, range(10), a=(1, 2, 3, 4), b=(0,))
    wrong, underpaid = fb.audit_errors(decided, "q")
    assert wrong == pytest.approx((2 / 12, 2 / 12, 2 / 12, 10))
    assert underpaid.value == pytest.approx(1 / 12)
    assert sorted(findings(decided)[0].wrong_ids) == ["0", "4"]


def test_more_draws_judge_the_same_decisions_after_a_refit(decided):
    fb.draw_audit(decided, "q", 4, seed=0)
    grade(decided, queues(decided)["audit"], a=range(4))
    refit(decided, a="y" * 12)
    fb.draw_audit(decided, "q", 8)
    grade(decided, queues(decided)["audit"], a=range(4))
    assert fb.audit_errors(decided, "q").wrong == (0, 0, 0, 12)


def test_draws_under_another_promise_are_not_pooled(decided):
    fb.draw_audit(decided, "q", 4, seed=0)
    grade(decided, queues(decided)["audit"])
    fb.edit_rubric(decided, "q", max_wrong=0.1)
    fb.draw_audit(decided, "q", 3, seed=0)
    assert [(each.report.drawn, each.report.graded) for each in findings(decided)] == [
        (3, 0),
        (4, 4),
    ]


def test_too_large_a_draw_can_be_taken_back_and_keeps_what_was_graded(decided):
    assert fb.draw_audit(decided, "q", 3000, seed=0) == 12
    grade(decided, queues(decided)["audit"][:3])
    assert fb.cancel_audit(decided, "q") == 9
    assert fb.audit_report(decided, "q")[:2] == (3, 3)
    assert [len(queues(decided)[name]) for name in ("audit", "label")] == [0, 9]


def test_a_restart_judges_the_present_decisions(decided):
    fb.draw_audit(decided, "q", 3000)
    refit(decided, a="y" * 12)
    assert fb.draw_audit(decided, "q", 2, restart=True) == 2
    grade(decided, queues(decided)["audit"])
    assert (len(findings(decided)), fb.audit_errors(decided, "q").wrong.value) == (1, 1)


def test_it_outlasts_edits_of_the_rubric_and_imports(decided):
    fb.draw_audit(decided, "q", 12)
    grade(decided, range(12), a=(1, 2, 3))
    before = repr((fb.audit_report(decided, "q"), fb.audit_errors(decided, "q")))
    add(decided, Work("0", "again = 1"), Work("late", "late = 1"), options=SCORED_OPTIONS)
    fb.edit_rubric(decided, "q", options=[SCORED_OPTIONS[1], fb.RubricOption("c", "Prints")])
    assert repr((fb.audit_report(decided, "q"), fb.audit_errors(decided, "q"))) == before
    assert not len(queues(decided)["audit"])


def result(course):
    return repr((fb.audit_report(course, "q"), fb.audit_errors(course, "q")))


@pytest.mark.parametrize("read_first", [False, True])
def test_no_later_label_changes_a_finished_audit(decided, read_first):
    fb.draw_audit(decided, "q", 12)
    grade(decided, range(12))
    if read_first:
        result(decided)
        fb.undo(decided, "q")
    grade(decided, range(12), a=range(4))
    add(decided, Work("0", None, marks={"a": True}), options=SCORED_OPTIONS)
    assert fb.audit_errors(decided, "q").wrong == (4 / 12, 4 / 12, 4 / 12, 12)


def test_an_undo_before_any_result_is_seen_asks_for_the_grade_again(decided):
    fb.draw_audit(decided, "q", 12)
    grade(decided, range(11, -1, -1))
    fb.undo(decided, "q")
    assert queues(decided)["audit"].tolist() == [0]
    grade(decided, [0], a=[0])
    assert sorted(findings(decided)[0].wrong_ids) == ["1", "2", "3"]


def test_more_draws_pass_over_what_was_labelled_outside_the_audit(decided):
    fb.draw_audit(decided, "q", 3, seed=0)
    grade(decided, drawn := queues(decided)["audit"].tolist())
    before, rest = result(decided), sorted({*range(12)} - {*drawn})
    grade(decided, rest[:6], a=range(4))
    assert (result(decided), findings(decided)[0].left) == (before, 3)
    assert fb.draw_audit(decided, "q", 9) == 3
    assert sorted(queues(decided)["audit"]) == rest[6:]
    grade(decided, range(12), a=range(4))
    assert fb.audit_report(decided, "q")[:2] == (6, 6)


def test_imported_marks_are_no_blind_grade(decided):
    fb.draw_audit(decided, "q", 12)
    add(decided, Work("0", None, marks={"a": True, "b": False}), options=SCORED_OPTIONS)
    grade(decided, range(12))
    assert (fb.audit_report(decided, "q")[:2], findings(decided)[0].passed_over) == ((11, 11), 1)


def test_cancelling_keeps_what_was_graded_after_a_skip_and_a_skip_cannot_flatter(decided):
    fb.draw_audit(decided, "q", 12, seed=0)
    first, *graded, last = queues(decided)["audit"].tolist()
    grade(decided, graded, a=range(4))
    assert fb.cancel_audit(decided, "q") == 2
    assert (fb.audit_report(decided, "q")[:2], len(queues(decided)["audit"])) == ((10, 10), 0)
    assert fb.audit_errors(decided, "q").wrong.high == share_of_class(1, 11, 12, 12).high
    assert fb.draw_audit(decided, "q", 5) == 2
    assert queues(decided)["audit"].tolist() == [first, last]
    grade(decided, [first, last], a=range(4))
    assert fb.audit_errors(decided, "q").wrong == (0, 0, 0, 12)


def test_a_copy_counts_with_its_texts_blind_grade_when_its_turn_comes(course):
    say_yes(course)
    fb.draw_audit(course, "q", 1, seed=1)
    assert queues(course)["audit"].tolist() in ([0], [2])
    grade(course, ["9"])
    grade(course, ["9"], a=["9"], b=["9"])
    assert fb.draw_audit(course, "q", 5) == 2
    grade(course, ["8"], a=["8"], b=["8"])
    assert sorted(findings(course)[0].wrong_ids) == ["007", "9"]
