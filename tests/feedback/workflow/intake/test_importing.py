"""Adding submissions and marks to a course."""

import sqlite3
from contextlib import closing

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.records.uploads import Upload, Work
from metalearn.feedback.workflow.intake.importing import add_uploads

from ...support import OPTIONS, add, marks


def test_every_submission_is_accounted_for(course):
    work = Work("e", " \n"), Work("p", "def ("), Work("l", "x\n" * 130_000, notes=("late",))
    report = add(course, *work, Work("m", None), Work("n", None), Work("8", "y = 3"))
    assert (report.new, report.changed, report.unchanged) == (5, 1, 0)
    assert report.noted == {
        "duplicate": ["9"],
        "empty": ["e"],
        "does not parse": ["p"],
        "too long": ["l"],
        "late": ["l"],
        "no text": ["m", "n"],
    }


def test_imported_duplicates_keep_their_own_marks(course):
    add(course, Work("007", None, marks={"a": True}), Work("9", None, marks={"a": False}))
    assert marks(course) == [[1, -1], [-1, -1], [0, -1]]


def test_a_repeated_import_undoes_nothing(course):
    work = Work("8", "y = 2", marks={"a": True, "b": True})
    assert add(course, work).labels == 2
    fb.label(course, "q", "8", {"a": False})
    revision = fb.edit_rubric(course, "q", options=[OPTIONS[0]._replace(name="Edited")]).revision
    report = add(course, work)
    assert (report.unchanged, report.labels) == (1, 0)
    book = fb.read_gradebook(course, "q")
    assert (book.marks[1], book.rubric.options[0].name) == ([0], "Edited")
    assert book.rubric.revision == revision


def test_marks_may_come_before_the_text_and_do_not_outlast_it(course):
    add(course, Work("new", None, marks={"a": True}))
    add(course, Work("new", "z = 3\r\n"))
    assert marks(course)[3] == [1, -1]
    assert add(course, Work("new", "z = 3\n")).unchanged == 1
    add(course, Work("new", "z = 4"))
    assert marks(course)[3] == [-1, -1]
    assert len(fb.label_history(course, "q", "new")) == 1


def test_a_column_is_the_option_of_its_name_unless_two_have_it(course, tmp_path):
    names = {"slug": "Off by one", "x": "Twice", "y": "Twice"}
    fb.edit_rubric(course, "q", options=[fb.RubricOption(*pair) for pair in names.items()])
    (sheet := tmp_path / "q.csv").write_text("id,text,OFF BY ONE,twice\nnew,z,yes,no\n")
    with pytest.raises(InputError, match="'twice' could be any of the options 'x', 'y'"):
        fb.import_work(course, sheet)
    reports = [fb.import_work(course, sheet, columns={"twice": "y"})[0] for _ in range(2)]
    assert [report.labels for report in reports] == [2, 0]
    assert fb.read_gradebook(course, "q").marks[-1].tolist() == [1, -1, 0]


def test_a_failed_import_changes_nothing(course):
    with closing(sqlite3.connect(course.path / "course.sqlite")) as db:
        before = list(db.iterdump())
        good, bad = Upload("r", (Work("1", "x"),), OPTIONS), Upload("s", (), OPTIONS * 2)
        with pytest.raises(InputError, match="Two options have the id 'a'"):
            add_uploads(course, [good, bad], "sheet")
        assert list(db.iterdump()) == before
