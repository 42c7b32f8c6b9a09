"""The files that leave a course."""

import csv
import json
import unicodedata

import numpy as np
import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.records.uploads import TestResult, Upload, Work
from metalearn.feedback.store.gradebook import store_assessment
from metalearn.feedback.store.releases import student_feedback
from metalearn.feedback.store.results import write_results
from metalearn.feedback.workflow import exporting
from metalearn.feedback.workflow.adjusting import adjust
from metalearn.feedback.workflow.checks.trials import waiting_rows
from metalearn.feedback.workflow.intake.importing import add_uploads
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import SCORED_OPTIONS, refit, seen, token
from .checkers import Canvas, Gradescope, User, parsed
from .conftest import hand_in, work


def test_the_csv_has_every_decision_and_no_formula(decided, tmp_path):
    add_uploads(decided, [Upload("q", (Work("=1+1", "y", marks={"a": True, "b": True}),))], "sheet")
    refit(decided, {"y": 0.9, "n": 0.1, "?": 0.1}, a="yyyynnnnnn??y")
    fb.export(decided, tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (
        " ".join(header) == "question_id submission_id option_id probability decision source score"
    )
    assert len(rows) == 26
    assert rows[0] == ["q", "0", "a", "0.9", "yes", "model", "3"]
    assert rows[22] == ["q", "11", "a", "0.1", "deferred", "model", ""]
    assert rows[25] == ["q", "'=1+1", "b", "1", "yes", "human", "2"]


def test_gradescope_results_stay_in_their_folder_and_give_no_unchecked_credit(decided, tmp_path):
    add_uploads(decided, [Upload("q", (Work("../up", "y"),))], "sheet")
    refit(decided, a="yyyynnnnnn??n")
    exported = fb.export(decided, tmp_path / "out", format="gradescope")
    results = {p.parent.name: json.loads(p.read_text()) for p in tmp_path.glob("out/*/*.json")}
    assert len(results) == 11
    assert results["0"]["score"] == results["0"]["tests"][0]["score"] == 3
    assert results["0"]["tests"][0]["output"] == "Count again. (-2) [suggested by a model]"
    assert exported.warnings[-1].endswith("must have a score (2): 10; 11")


def test_links_exist_once_feedback_is_released(decided, tmp_path):
    arguments = {"format": "links", "base_url": "https://example.org/cs1/"}
    with pytest.raises(InputError, match="No feedback is released"):
        fb.export(decided, tmp_path / "links.csv", **arguments)
    release_question(decided, "q", None)
    fb.export(decided, tmp_path / "links.csv", **arguments)
    with pytest.raises(InputError, match="base_url must be"):
        fb.export(decided, tmp_path / "links.csv", format="links", base_url="example.org")
    rows = list(csv.DictReader((tmp_path / "links.csv").read_text().splitlines()))
    assert rows[3]["link"] == f"https://example.org/cs1/s/{token(decided, 3)}"


def test_the_gradebook_has_a_row_a_student_and_no_zero_for_what_is_unfinished(lab, export):
    hand_in(lab, "total", work("00501", 4), work("00503", 2), work("-x", 2, name="=1+1"))
    fb.edit_rubric(lab, "total", floor=1, ceiling=4.5)
    adjust(lab, "total", "00501", points=2)
    adjust(lab, "total", "-x", points=-2)
    content, warnings = export(lab, "gradebook")
    assert parsed(content, "utf-8-sig") == [
        ["student_id", "name", "email", "Lab 1", "total (question)", "total"],
        ["00501", "Student One", "s01@example.edu", "3", "4.5", "7.5"],
        ["00502", "Élève Two", "s02@example.edu", "5", "", "5"],
        ["00503", "Student Three", "s03@example.edu", "", "2", ""],
        ["'-x", "'=1+1", "", "", "1", "1"],
    ]
    assert "Lab 1: unfinished, and so without a score (1): Student Three" in warnings
    assert "total: no submission, which adds 0 to the total (1): Élève Two" in warnings


def test_a_question_without_points_or_a_rubric_has_no_score(empty, export):
    options = (fb.RubricOption("a", "Off by one"),)
    add_uploads(empty, [Upload("words", (Work("1", "x", marks={"a": True}),), options)], "a test")
    add_uploads(empty, [Upload("unread", (Work("1", "x"),), base_points=5)], "a test")
    content, warnings = export(empty, "gradebook")
    assert parsed(content, "utf-8")[1] == ["1", "", "", "", "", ""]
    assert "gives no points (1): words" in warnings
    fb.edit_rubric(empty, "words", max_points=10)
    assert parsed(export(empty, "csv", question="words")[0], "utf-8")[1][-3:] == [
        "yes",
        "human",
        "",
    ]
    for format in ("autograder", "gradescope"):
        with pytest.raises(InputError, match="'words' gives no points"):
            fb.export(empty, empty.path / format, format=format, question="words")


def test_starting_points_alone_are_a_score_on_the_page_too(empty, export):
    work = (Work("1", "x", marks={"a": True}),)
    add_uploads(
        empty, [Upload("q", work, (fb.RubricOption("a", "Late"),), base_points=2)], "a test"
    )
    release_question(empty, "q", None)
    (page,) = seen(empty, 1)
    assert (page.has_points, page.score) == (True, 2)
    assert parsed(export(empty, "gradebook")[0], "utf-8")[1][-1] == "2"


def test_every_file_has_the_released_page_and_none_of_her_later_changes(decided, export, tmp_path):
    def files():
        fb.export(decided, tmp_path / "results", format="gradescope")
        results = {path: path.read_bytes() for path in tmp_path.glob("results/*/*")}
        decisions = [row[:3] + row[4:] for row in parsed(export(decided, "csv")[0], "utf-8")]
        return results, decisions, export(decided, "gradebook")[0]

    release_question(decided, "q", None)
    released = files()
    fb.label(decided, "q", "0", {"a": False})
    fb.label(decided, "q", "10", {"a": True})
    adjust(decided, "q", "5", comment="Copied?")
    fb.edit_rubric(decided, "q", options=[o._replace(feedback="New") for o in SCORED_OPTIONS])
    assert files() == released
    warnings = export(decided, "gradebook")[1]
    assert "(2): 0 from 3 to 5; 10 from no score to 3" in warnings
    assert "remarks or comment (4): 1; 2; 3; 5" in warnings


def test_outdated_predictions_are_never_written(decided, export, tiny_roberta):
    adjust(decided, "q", "5", points=-1)
    assert b"q,5,a,0.1,no,model,4" in exporting.download(decided, exporting.Order("csv"))[0]
    fb.label(decided, "q", "0", {"a": False})
    with pytest.raises(InputError, match="changed since the model decided"):
        exporting.download(decided, exporting.Order("csv"))
    rows = parsed(export(decided, "csv", model=tiny_roberta)[0], "utf-8")
    assert (fb.read_gradebook(decided, "q").current, rows[3][4]) == (True, "deferred")


def test_two_attempts_are_not_added_up(empty, export):
    hand_in(empty, "q", work("1", 3, student_id="s01"), work("2", 4, student_id="s01"))
    content, warnings = export(empty, "gradebook")
    assert parsed(content, "utf-8")[1:] == [["s01", "", "", "4", "4"]]
    assert "the last imported counts (1): s01" in warnings


def test_the_autograder_serves_each_submitter_their_own_result(lab, export, tmp_path):
    hand_in(lab, "Lab 2", work("00503", 4), work("00504", 4))
    adjust(lab, "Lab 1", "00501", points=-0.5, comment="<b>Late</b>")
    with pytest.raises(InputError, match=r"no score \(1\): Student Three"):
        export(lab, "autograder")
    fb.label(lab, "Lab 1", "00503", {"a": False, "b": False})
    release_question(lab, "Lab 1", None)
    content, warnings = export(lab, "autograder")
    gradescope = Gradescope(tmp_path / "autograder", content)
    one, two, three = ({"email": f"S0{n}@example.edu", "id": n, "name": ""} for n in (1, 2, 3))

    results = gradescope.run(one)
    [test] = results["tests"]
    assert (results["score"], test["score"], test["max_score"]) == (2.5, 2.5, 5)
    assert (test["status"], test["visibility"]) == ("failed", "visible")
    assert test["output"].splitlines()[1:] == ["Adjustment: -0.5", "<b>Late</b>"]
    assert gradescope.run(two)["tests"][0]["status"] == "passed"

    assert gradescope.run(three)["score"] == 9

    unreleased = gradescope.run({"email": "s04@example.edu", "sid": "00504"})
    assert (unreleased["score"], unreleased["visibility"]) == (4, "after_published")
    assert "those who have none (1): 00504" in warnings

    stranger = {"email": "", "id": "00501", "name": "Student One"}
    assert gradescope.run(stranger)["tests"] == gradescope.run(one, two)["tests"] == []
    assert gradescope.run(stranger, one) == results


def test_in_a_trial_no_file_tells_who_graded_whom(empty, export, tmp_path):
    hand_in(empty, "q", *(work(f"s{n}", None) for n in range(6)))
    fb.start_trial(empty, "q", 0.5)
    book = fb.read_gradebook(empty, "q")
    for row in waiting_rows(empty, book):
        fb.label(empty, "q", book.submission_ids[row], {"a": False, "b": False})
        adjust(empty, "q", book.submission_ids[row], points=1, comment="Neat.")

    content, warnings = export(empty, "csv")
    assert {tuple(row[3:]) for row in parsed(content, "utf-8")[1:]} == {("", "", "", "")}
    assert "until the trial ends" in warnings
    assert {row[3] for row in parsed(export(empty, "gradebook")[0], "utf-8")[1:]} == {""}
    release_question(empty, "q", None)
    with pytest.raises(InputError, match="end the trial"):
        export(empty, "autograder")

    fb.end_trial(empty, "q")
    assert {row[5] for row in parsed(export(empty, "csv")[0], "utf-8")[1:]} == {"human", "model"}
    assert {row[3] for row in parsed(export(empty, "gradebook")[0], "utf-8")[1:]} == {""}
    with pytest.raises(InputError, match=r"from no score to 6\. Release again"):
        export(empty, "autograder")
    release_question(empty, "q", None)
    assert {row[3] for row in parsed(export(empty, "gradebook")[0], "utf-8")[1:]} == {"", "6"}


def test_a_remark_that_a_test_decided_is_not_credited_to_the_model(decided, tmp_path):
    fb.edit_rubric(decided, "q", options=[SCORED_OPTIONS[0]._replace(test="loop")])
    key = int(fb.read_gradebook(decided, "q").keys[5])
    with decided.writing():
        write_results(decided, "junit", {key: (TestResult("loop", False),)})
    release_question(decided, "q", None)
    fb.export(decided, tmp_path / "out", format="gradescope")
    [test] = json.loads((tmp_path / "out/5/results.json").read_text())["tests"]
    assert test["output"] == "Count again. (-2) [an automatic test failed]"


@pytest.mark.parametrize("format", ["gradescope", "pages"])
def test_every_student_has_a_file_of_their_own_on_any_system(empty, tmp_path, format):
    long = "学" * 100
    ids = ["ab", "AB", "e\u0301", "\u00e9", f"{long}1", f"{long}2", "学生", "nul", "..", "a:b ?"]
    hand_in(empty, "q", *(work(str(n), 5, student_id=key) for n, key in enumerate(ids)))
    release_question(empty, "q", None)
    fb.export(empty, tmp_path / "out", format=format)
    names = [path.name.removesuffix(".html") for path in (tmp_path / "out").iterdir()]
    assert len({unicodedata.normalize("NFD", name).lower() for name in names}) == len(ids)
    assert max(len(name.encode()) for name in names) < 140
    assert {"学生", "%6Eul", "%2E%2E", "a%3Ab%20%3F"} < set(names)


def test_an_argument_that_a_format_would_ignore_is_refused(lab, export):
    with pytest.raises(InputError, match="takes no template"):
        export(lab, "gradebook", b"id,name")
    with pytest.raises(InputError, match="no column to name"):
        export(lab, "csv", column="Lab 1")
    with pytest.raises(InputError, match="no question 'Lab 9'"):
        export(lab, "gradebook", question="Lab 9")


def test_no_refit_moves_a_released_score_in_any_file(decided, export, tmp_path):
    release_question(decided, "q", None)
    book = fb.read_gradebook(decided, "q")
    opposite = np.where(book.decision == fb.DEFERRED, fb.DEFERRED, 1 - book.decision)
    refit = fb.Assessment(book.probability, opposite.astype(np.int8), book.reason, book.order)
    store_assessment(decided, book.rubric, book.answers, book.marks, refit)
    lms = Canvas([User(f"10{n}", str(n), f"s{n}", "", "") for n in range(12)], {"501": ("q", 5)})

    def scores_of(key):
        lms.load(export(decided, "canvas", lms.download())[0])
        fb.export(decided, tmp_path / "results", format="gradescope")
        return {
            student_feedback(decided, token(decided, key))[1][0].score,
            float(lms.grades[f"s{key}", "501"]),
            float(parsed(export(decided, "gradebook")[0], "utf-8")[1 + key][-1]),
            float(parsed(export(decided, "csv")[0], "utf-8")[1 + 2 * key][-1]),
            json.loads((tmp_path / f"results/{key}/results.json").read_text())["score"],
        }

    assert (scores_of(0), scores_of(4)) == ({3}, {5})
    fb.accept_changes(decided, [c for c in fb.pending_changes(decided) if c.submission_id == "4"])
    assert (scores_of(0), scores_of(4)) == ({3}, {2})

    fb.label(decided, "q", "0", {"a": False})
    with pytest.raises(InputError, match=r"\(1\): 0 from 3 to 5\. Release again"):
        export(decided, "autograder")
    release_question(decided, "q", None)
    assert scores_of(0) == {5}
