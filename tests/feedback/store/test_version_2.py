"""Every release opens a course of version 2 whole. The file in version_2/ never changes."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from metalearn import feedback as fb
from metalearn.feedback.store import tables
from metalearn.feedback.store.gradebook import outdate_earlier_predictions
from metalearn.feedback.store.live.access import sign_ins
from metalearn.feedback.store.releases import read_releases
from metalearn.feedback.store.samples import read_audits
from metalearn.feedback.web.app import create_app
from metalearn.feedback.workflow.release import disputes

from ..support import open_disputes

STORED = Path(__file__).with_name("version_2") / "course.sql"
REWRITTEN = {
    ("audits", "state"),
    ("predictions", "revision"),
    ("questions", "max_wrong"),
}


@pytest.fixture
def stored(tmp_path):
    with contextlib.closing(
        sqlite3.connect(tmp_path / "course.sqlite", isolation_level=None)
    ) as db:
        db.executescript(STORED.read_text("utf-8"))
        yield db


def test_every_row_keeps_its_number_and_its_values(stored, tmp_path):
    stored.backup(old := sqlite3.connect(":memory:"))
    with contextlib.closing(old), fb.Course(tmp_path) as course:
        compared = 0
        for table, columns in tables.schema(course).items():
            had = {row[1] for row in old.execute(f"PRAGMA table_info({table})")}
            if kept := [
                c.name for c in columns if c.name in had and (table, c.name) not in REWRITTEN
            ]:
                query = f"SELECT rowid, {', '.join(kept)} FROM {table} ORDER BY rowid"
                assert set(old.execute(query)) <= set(course.rows(query)), table
                compared += 1
    assert compared == 26


def test_the_number_of_a_deleted_page_is_not_used_again(stored, tmp_path):
    stored.execute("UPDATE sqlite_sequence SET seq = 70")
    with fb.Course(tmp_path) as course:
        assert dict(course.rows("SELECT * FROM sqlite_sequence")) == {
            "releases": 70,
            "messages": 70,
        }


def test_of_two_browsers_with_one_name_the_later_keeps_it(stored, tmp_path):
    stored.execute("DELETE FROM sign_ins")
    stored.executemany(
        "INSERT INTO sign_ins VALUES (?, ?, '2999')", enumerate(["Ann", "Bo", "ann"])
    )
    with fb.Course(tmp_path) as course:
        assert [each.grader for each in sign_ins(course)] == ["ann", "Bo", ""]


@pytest.mark.parametrize(("target", "max_wrong"), [(0, 0.05), (0.9, 0.05), (0.99, 0.01), (1, 0)])
def test_a_target_precision_becomes_the_promise(stored, tmp_path, target, max_wrong):
    stored.execute("UPDATE questions SET target_precision = ?, revision = 12", (target,))
    state = """{"time": "2026", "max_wrong": 0.05, "target_precision": 0.9, "points": {},
        "submissions": 9, "unlabelled": 1, "deferred": 0}"""
    stored.execute("UPDATE audits SET state = ?", (state,))
    with fb.Course(tmp_path) as course:
        book = fb.read_gradebook(course, "files")
        assert (book.rubric.max_wrong, book.current) == (max_wrong, not target)
        assert read_audits(course, "files")[0].state == ("2026", 0.05, {}, 9, 1, 0)


@pytest.mark.parametrize("step", ["serve", "release"])
def test_its_predictions_are_made_again_before_anyone_relies_on_them(
    stored, tmp_path, tiny_roberta, step
):
    stored.execute("UPDATE questions SET target_precision = 0")
    stored.execute("UPDATE predictions SET revision = 15")
    with fb.Course(tmp_path) as course:
        arrays = course.value("SELECT arrays FROM predictions")
        assert fb.read_gradebook(course, "files").current
        if step == "release":
            fb.release(course, question="files", model=tiny_roberta)
        else:
            site = create_app(course, model=tiny_roberta).extensions["site"]
            with contextlib.closing(site.worker):
                site.question("files")
                site.worker.wait()
                shown = site.question("files").book
                assert repr(shown) == repr(fb.read_gradebook(course, "files"))
        assert course.value("SELECT arrays FROM predictions") != arrays
        outdate_earlier_predictions(course)
        assert fb.read_gradebook(course, "files").current


def test_its_released_links_open_and_take_a_form_that_was_loaded_before(stored, tmp_path):
    with fb.Course(tmp_path) as course:
        app = create_app(course, use_model=False)
        with contextlib.closing(app.extensions["site"].worker):
            client, form = (
                app.test_client(),
                {"agrees:too-slow@7": "no", "comment:too-slow@7": "No"},
            )
            assert {client.get(f"/s/student-{n}").status_code for n in range(1, 10)} == {200}
            assert client.post("/s/student-7", data=form).status_code == 303
        assert open_disputes(course, "files") == [("e", "It is linear"), ("g", "No")]


def test_a_dispute_is_settled_without_an_edit_that_was_not_released(stored, tmp_path):
    edit = "UPDATE options SET feedback = 'New', points = -9 WHERE option_id = 'too-slow'"
    stored.execute(edit)
    stored.execute("UPDATE questions SET base_points = 20 WHERE question_id = 'files'")
    with fb.Course(tmp_path) as course:

        def settle(submission_id, mark):
            fb.label(course, "files", submission_id, {"too-slow": mark})
            thread = disputes.threads(course, "files", submission_id)[0]
            disputes.write(course, "files", submission_id, thread.last, "reply", "So", "me")
            return max(read_releases(course, "files")).content

        upheld, restored = settle("e", False), settle("e", True)
    assert (upheld["remarks"], upheld["score"]) == ([], 3)
    assert (restored["remarks"][0]["text"], restored["score"]) == ("Quadratic", 2)
