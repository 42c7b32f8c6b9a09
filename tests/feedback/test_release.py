"""Audits, trials, what students see, and the exports."""

import csv
import json

import numpy as np
import pytest
from scipy import stats

from metalearn import feedback as fb
from metalearn.feedback import students
from metalearn.feedback.gradebook import store_assessment
from metalearn.feedback.intake import add_uploads
from metalearn.feedback.queues import read_queues
from metalearn.feedback.records import Assessment, Upload, Work
from metalearn.feedback.releases import release_question
from metalearn.feedback.shares import share

OPTIONS = (
    fb.RubricOption("a", "Off by one", "Loops", "Count again.", -2),
    fb.RubricOption("b", "No base case", points=-1),
)


@pytest.fixture
def course(tmp_path):
    """Twelve answers. The model says yes to "a" on 0 to 3, and defers it on 10 and 11."""
    work = [Work(str(i), f"x = {i}", groups={"section": "AB"[i % 2]}) for i in range(12)]
    with fb.Course(tmp_path / "course", create=True) as course:
        add_uploads(course, [Upload("q", tuple(work), OPTIONS, base_points=5)], "sheet")
        book = fb.read_gradebook(course, "q")
        decision = np.array([[1] * 4 + [0] * 6 + [-1] * 2, [0] * 12], np.int8).T
        said = Assessment(0.1 + 0.8 * (decision == 1), decision, -decision, np.arange(12), {})
        store_assessment(course, book.rubric, book.answers, book.marks, said)
        yield course


def token(course, student):
    return course.rows("SELECT token FROM students WHERE student_id = ?", str(student))[0][0]


def seen(course, student):
    return students.student_feedback(course, token(course, student))[1]


@pytest.mark.parametrize(("hits", "cases"), [(0, 5), (3, 7), (40, 40)])
def test_shares_have_wilsons_interval(hits, cases):
    expected = stats.binomtest(hits, cases).proportion_ci(method="wilson")
    np.testing.assert_allclose(share(hits, cases)[1:3], expected, atol=1e-6)


def test_an_audit_judges_the_decisions_as_they_were_when_it_was_drawn(course):
    fb.label(course, "q", "0", {"a": True, "b": False})
    assert fb.draw_audit(course, "q", 5) + fb.draw_audit(course, "q", 50) == 11
    assert read_queues(course, fb.read_gradebook(course, "q"))["label"].tolist() == []
    for i in range(1, 12):
        fb.label(course, "q", str(i), {"a": i in (1, 2, 4, 10), "b": False})
    report = fb.audit_report(course, "q")
    assert (report.drawn, report.graded) == (11, 11)
    assert [s.value for s in report.options["a"]] == [2 / 3, 2 / 4, 1 / 4, 9 / 11]
    assert np.isnan(report.options["b"].precision.value)
    assert report.overall.decided.value == 20 / 22


def test_an_audit_after_a_review_judges_the_decisions_that_are_still_the_models(course):
    for i in range(12):
        fb.label(course, "q", str(i), {"a": True})
    assert fb.draw_audit(course, "q", 50) == 12
    for i in range(12):
        fb.label(course, "q", str(i), {"b": i == 0})
    report = fb.audit_report(course, "q")
    assert report.options["a"].decided.cases == 0
    assert (report.overall.decided.cases, report.overall.missed.value) == (12, 1)


def test_a_deferred_option_holds_back_a_score_only_if_it_has_points(course):
    free = OPTIONS[0]._replace(points=0)
    fb.edit_rubric(course, "q", options=[free, OPTIONS[1]])
    assert release_question(course, "q", None).deferred == 2
    assert (seen(course, 11)[0].score, seen(course, 11)[0].pending) == (5, ["Off by one"])
    fb.edit_rubric(course, "q", options=[free])
    assert np.isnan(fb.read_gradebook(course, "q").scores[11])


def test_no_question_is_released_if_one_cannot_be(course):
    add_uploads(course, [Upload("later", (Work("0", "y"),))], "sheet")
    with pytest.raises(ValueError, match="'later' has no options"):
        fb.release(course)
    assert not students.released_students(course)


def test_students_see_only_what_was_released(course):
    assert seen(course, 0) == []
    fb.label(course, "q", "0", {"b": True})
    assert release_question(course, "q", None) == ("q", 12, 2)
    fb.label(course, "q", "0", {"a": False})
    (own,) = seen(course, 0)
    assert (own.text, own.score, own.source) == ("x = 0", 2, "model")
    remarks = [(r.text, r.source) for r in own.remarks]
    assert remarks == [("Count again.", "model"), ("No base case", "human")]
    (deferred,) = seen(course, 11)
    assert (deferred.remarks, deferred.pending, deferred.score) == ([], ["Off by one"], None)
    with pytest.raises(LookupError):
        students.respond(course, token(course, 1), "q", "0", "a", False)
    with pytest.raises(LookupError):
        students.student_feedback(course, course.token)
    fb.withdraw(course, question="q")
    assert seen(course, 0) == []


def test_a_disagreement_waits_until_it_is_resolved_or_taken_back(course):
    release_question(course, "q", None)
    for i in "012":
        students.respond(course, token(course, i), "q", i, "a", False, "It is right")
    students.respond(course, token(course, 1), "q", "1", "a", True)
    students.resolve_disputes(course, "q", "2", reply="Try n = 0.")
    students.respond(course, token(course, 2), "q", "2", "a", False, "It is right")
    assert [d.submission_id for d in students.open_disputes(course, "q")] == ["0"]
    assert seen(course, 2)[0].responses == {"a": (False, "It is right", True, "Try n = 0.")}


def test_a_blind_trial(course):
    assert fb.start_trial(course, "q", 0.5, seed=0) == 6
    with pytest.raises(ValueError, match="still has 6 answers"):
        release_question(course, "q", None)
    human = read_queues(course, fb.read_gradebook(course, "q"))["trial"].tolist()
    for i in human:
        fb.label(course, "q", str(i), {"a": True, "b": False})
    release_question(course, "q", None)
    for i in range(12):
        (own,) = seen(course, i)
        assert {own.source, *(remark.source for remark in own.remarks)} == {None}
        students.respond(course, token(course, i), "q", str(i), "", i in human or i % 2 == 0)
        students.rate(course, token(course, i), "q", str(i), 5 if i in human else 3)
    report = fb.trial_report(course, "q", by="section")
    even = sum(i not in human for i in range(0, 12, 2)) / 6
    assert [(v.agreement.value, v.rating.mean) for v in report.everyone.values()] == [
        (1, 5),
        (even, 3),
    ]
    assert [report.groups[g]["model"].agreement.value for g in "AB"] == [1, 0]
    assert report.difference[1] < report.difference[0] == even - 1 < report.difference[2]


def test_the_csv_has_every_decision_and_no_formula(course, tmp_path):
    add_uploads(course, [Upload("q", (Work("=1+1", "y", marks={"a": True, "b": True}),))], "sheet")
    fb.export(course, tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (
        " ".join(header) == "question_id submission_id option_id probability decision source score"
    )
    assert len(rows) == 26
    assert rows[0] == ["q", "0", "a", "0.9", "yes", "model", "3"]
    assert rows[22] == ["q", "11", "a", "0.1", "deferred", "model", ""]
    assert rows[25] == ["q", "'=1+1", "b", "1", "yes", "human", "2"]


def test_gradescope_results_stay_in_their_folder_and_give_no_unchecked_credit(course, tmp_path):
    add_uploads(course, [Upload("q", (Work("../up", "y"),))], "sheet")
    fb.export(course, tmp_path / "out", format="gradescope")
    results = {p.parent.name: json.loads(p.read_text()) for p in tmp_path.glob("out/*/*.json")}
    assert len(results) == 13
    assert results["0"]["score"] == results["0"]["tests"][0]["score"] == 3
    assert results["0"]["tests"][0]["output"] == "Count again. (-2) [suggested by a model]"
    assert results["11"]["score"] == 0
    assert "incomplete" in results["11"]["output"]


def test_links_exist_once_feedback_is_released(course, tmp_path):
    arguments = {"format": "links", "base_url": "https://example.org/cs1/"}
    with pytest.raises(ValueError, match="No feedback is released"):
        fb.export(course, tmp_path / "links.csv", **arguments)
    release_question(course, "q", None)
    fb.export(course, tmp_path / "links.csv", **arguments)
    with pytest.raises(ValueError, match="base_url must be"):
        fb.export(course, tmp_path / "links.csv", format="links", base_url="example.org")
    rows = list(csv.DictReader((tmp_path / "links.csv").read_text().splitlines()))
    assert rows[3]["link"] == f"https://example.org/cs1/s/{token(course, 3)}"
