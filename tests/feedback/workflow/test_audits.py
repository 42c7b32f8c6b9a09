"""An audit is a record of one state."""

import numpy as np
import pytest

from metalearn import feedback as fb
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.workflow.checks.audits import all_findings

from ..support import SCORED_OPTIONS, add, queues, refit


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
