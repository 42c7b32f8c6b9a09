"""Every release opens a course of version 1 whole. The files in version_1/ never change."""

import contextlib
import csv
import sqlite3
from pathlib import Path

import pytest

from metalearn import feedback as fb
from metalearn.feedback.store.releases import student_feedback

from ..support import open_disputes, responses_to

STORED = Path(__file__).with_name("version_1")


@pytest.fixture
def course(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "course.sqlite")) as db:
        db.executescript((STORED / "course.sql").read_text("utf-8"))
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
    with fb.Course(tmp_path) as course:
        yield course


def rows(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


def test_it_exports_the_same_rows_and_links(course, tmp_path):
    fb.export(course, out := tmp_path / "out.csv")
    assert rows(out) == rows(STORED / "decisions.csv")
    fb.export(course, out, format="links", base_url="https://example.edu")
    assert rows(out)[1] == ["001", "Student É", "", "https://example.edu/s/student-0"]
    assert (len(rows(out)), course.token) == (7, "instructor")


def test_it_has_its_rubric_and_who_labelled_what(course):
    rubric = fb.read_rubric(course, "q")
    assert (rubric.prompt, rubric.language, rubric.max_wrong) == ("Set y to x.", "python", 0.05)
    assert rubric.options[0] == fb.RubricOption("prints", "Prints", "Result", "Assign it.", -2)
    history = [x for key in ("005", "006") for x in fb.label_history(course, "q", key)]
    assert [(x.grader, x.option_id, x.value, x.undone) for x in history] == [
        ("first", "sign", False, True),
        ("first", "prints", False, False),
        ("first", "sign", True, False),
        ("second", "prints", True, False),
        ("second", "sign", False, False),
    ]
    assert history[0].time == "2026-12-26T07:00:44+00:00"


def test_it_has_its_release_and_responses(course):
    (work,) = student_feedback(course, "student-3")[1]
    assert (work.text, work.pending, work.score) == ("print(-x)", [], None)  # It is a trial's.
    assert [(r.text, r.points, r.lines, r.source) for r in work.remarks] == [
        ("Assign it.", -2, [1], None)
    ]
    assert responses_to(work) == {"prints": (False, "It was meant", True, "See the task")}
    assert open_disputes(course, "q") == [("006", "Why?")]
    assert student_feedback(course, "student-5")[1][0].rating == 2


def test_it_has_its_audit_and_trial(course):
    audit, trial = fb.audit_report(course, "q"), fb.trial_report(course, "q", by="section")
    assert (audit.graded, audit.overall.precision.value, audit.overall.decided.value) == (1, 1, 0.5)
    verdicts = {source: (v.agreement.value, v.rating.mean) for source, v in trial.everyone.items()}
    assert verdicts == {"human": (0, 2), "model": (0.5, 5)}
    assert (trial.blind, list(trial.groups)) == (True, ["A", "B"])


def test_it_takes_more_work(course, tmp_path):
    (sheet := tmp_path / "q.csv").write_text("id,code\n007,print(-x)\n")
    fb.import_work(course, sheet)
    fb.label(course, "q", "004", {"prints": True, "sign": True})
    assert fb.read_gradebook(course, "q").scores[[3, 6]].tolist() == [1.5, 1.5]
