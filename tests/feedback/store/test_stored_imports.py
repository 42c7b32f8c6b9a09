"""Stored courses in which every table has rows. The samples never change."""

import contextlib
import re
import sqlite3
from pathlib import Path

import pytest

from metalearn import feedback as fb
from metalearn.feedback.store import migration
from metalearn.feedback.store.releases import student_feedback
from metalearn.feedback.store.results import read_results
from metalearn.feedback.store.submissions import read_original

from ..support import open_disputes
from ..workflow.intake.support import Desk, evaluations, export

HERE = Path(__file__).parent
FIRST, SECOND = HERE / "version_1" / "imports.sql", HERE / "version_2" / "course.sql"
FILES = {
    **{"a.pdf": "%PDF a", "b.docx": "PK b", "c.py": "", "d.py": "", "e.py": "x = 1"},
    **{"f.py": "x = 1\n", "g/a.py": "x = 2", "g/why.pdf": "%PDF g", "h.py": "x = 3"},
}
MARKS = dict(zip("abcdefghi", ([0], [-1], [0], [0], [1], [0], [1], [-1], [0]), strict=True))


@pytest.fixture
def desk(request, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "course.sqlite")) as db:
        db.executescript(getattr(request, "param", FIRST).read_text("utf-8"))
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        assert [n for (n,) in names if not db.execute(f"SELECT 1 FROM {n}").fetchone()] == []
    with fb.Course(tmp_path) as course:
        yield Desk(course, tmp_path)


def definitions(course):
    """Every table and index, with its types, defaults and constraints, but without its layout."""
    stored = course.rows("SELECT name, coalesce(sql, '') FROM sqlite_master")
    return {name: re.sub(r"--.*|\s", "", statement) for name, statement in stored}


@pytest.mark.parametrize("desk", [FIRST, SECOND], indirect=True, ids=["1", "2"])
def test_it_has_the_schema_of_a_new_course_and_all_its_work(desk, tmp_path):
    with fb.Course(tmp_path / "new", create=True) as new:
        assert definitions(desk.course) == definitions(new)
    assert desk.course.value("PRAGMA user_version") == migration.VERSION
    assert desk.course.rows("PRAGMA foreign_key_check") == []
    assert fb.question_ids(desk.course) == ["files", "team", "moodle", "floats"]
    assert desk.marks("files") == MARKS  # The label of a's PDF was never one of b's document.
    pages = [student_feedback(desk.course, f"student-{n}")[1][0] for n in range(1, 10)]
    points = [page.base_points + sum(remark.points for remark in page.remarks) for page in pages]
    assert points == [3, 3, 3, 3, 2, 3, 2, 2, 3]  # They are a trial's, and so show no score.
    assert [text for _, text in open_disputes(desk.course, "files")] == ["It is linear"]
    assert fb.read_rubric(desk.course, "moodle").language == "cpp"


def test_empty_and_unreadable_work_no_longer_shares_labels(desk):
    fb.label(desk.course, "files", "c", {"too-slow": True})
    assert desk.marks("files") == MARKS | {"c": [1]}


def test_importing_its_files_again_keeps_its_labels(desk):
    report = desk.add(FILES, "files.zip")
    assert (report.unchanged, list(report.changes.values())) == (8, [["h"]])
    assert desk.marks("files") == MARKS
    assert read_original(desk.course, int(desk.book("files").answers[0]), "a.pdf") == b"%PDF a"
    desk.add("id,Too slow\nb,yes\n", "files.csv")  # Only the option's id has its first name.
    assert desk.marks("files") == MARKS | {"b": [1]}
    assert desk.add("id,text\n1234.0,Because.\n", "floats.csv").changes == {}


def test_importing_again_puts_right_its_groups_and_its_points(desk):
    desk.add(export((101, [1, 2], "x = 1")), "team.zip")
    desk.add(evaluations("Result", [(101, 1, 4, "1"), (101, 2, 4, "1")], "4,4"), "team.csv")
    fb.label(desk.course, "team", "101", {"Result": False})
    assert desk.scores("team") == {"s1": 0, "s2": 0}
    desk.add({"Student One_21_assignsubmission_file/a.py": "x"}, "next.zip")
    assert desk.owners("next") == {"21": "11"}


@pytest.mark.parametrize("desk", [SECOND], indirect=True, ids=["2"])
def test_version_2_has_its_results_files_and_last_import(desk):
    book = desk.book("files")
    assert read_results(desk.course, "files") == {book.keys[4]: (("sums", False, 0, ""),)}
    assert read_original(desk.course, int(book.answers[0]), "a.pdf") == b"%PDF a"
    assert (desk.scores("team"), desk.book("team").comments) == ({"s1": 3, "s2": 3}, ["Late"] * 2)
    assert desk.students()["s9"].aliases["moodle"] == ("11",)
    assert fb.undo_import(desk.course) == "import of class.csv"
    assert desk.owners("moodle") == {"11": "11"}
