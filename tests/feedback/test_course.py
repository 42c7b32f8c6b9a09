"""The store: importing, labelling, and what survives."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from metalearn import feedback as fb
from metalearn.feedback.gradebook import store_assessment
from metalearn.feedback.intake import add_uploads
from metalearn.feedback.queues import claim_next, read_queues
from metalearn.feedback.records import Assessment, Reason, Upload, Work

OPTIONS = fb.RubricOption("a", "Off by one", points=-2), fb.RubricOption("b", "No base case")


def add(course, *work, options=OPTIONS):
    return add_uploads(course, [Upload("q", work, options, language="python")], "sheet")[0]


def marks(course):
    return fb.read_gradebook(course, "q").marks.tolist()


def say_yes(course):
    """Stores an assessment that decides yes everywhere."""
    book = fb.read_gradebook(course, "q")
    answers, rows = np.unique(book.answers, return_index=True)
    ones = np.ones((len(rows), 2), np.int8)
    said = Assessment(ones * 0.95, ones, ones * 0, np.arange(len(rows))[::-1], {0.9: 0})
    store_assessment(course, book.rubric, answers, book.marks[rows], said)


@pytest.fixture
def course(tmp_path):
    with fb.Course(tmp_path / "course", create=True) as course:
        add(course, Work("007", "x = 1"), Work("8", "y = 2"), Work("9", "x = 1"))
        yield course


def test_every_submission_is_accounted_for(course):
    work = Work("e", " \n"), Work("p", "def ("), Work("l", "x\n" * 20_000, notes=("late",))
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


def test_duplicates_are_graded_once_and_undone_together(course):
    fb.label(course, "q", "007", {"a": True, "b": False})
    assert marks(course) == [[1, 0], [-1, -1], [1, 0]]
    fb.label(course, "q", "9", {"a": None}, grader="second")
    assert marks(course) == [[-1, 0], [-1, -1], [-1, 0]]
    assert fb.undo(course, "q", grader="second") == "9"
    assert fb.undo(course, "q", grader="second") is None
    assert marks(course) == [[1, 0], [-1, -1], [1, 0]]
    history = fb.label_history(course, "q", "9")
    assert [(h.grader, h.value, h.undone) for h in history if h.option_id == "a"] == [
        ("instructor", True, False),
        *[("second", None, True)] * 2,
    ]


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
    assert [fb.import_work(course, sheet)[0].labels for _ in range(2)] == [2, 0]
    assert fb.read_gradebook(course, "q").marks[-1].tolist() == [1, -1, -1, 0]


def test_a_failed_import_changes_nothing(course):
    with closing(sqlite3.connect(course.path / "course.sqlite")) as db:
        before = list(db.iterdump())
        good, bad = Upload("r", (Work("1", "x"),), OPTIONS), Upload("s", (), OPTIONS * 2)
        with pytest.raises(ValueError, match="Two options have the id 'a'"):
            add_uploads(course, [good, bad], "sheet")
        assert list(db.iterdump()) == before


def test_an_edited_rubric_keeps_its_labels(course):
    fb.label(course, "q", "8", {"a": True, "b": False})
    fb.edit_rubric(course, "q", options=[OPTIONS[1]._replace(name="Renamed")])
    assert marks(course)[1] == [0]
    fb.edit_rubric(course, "q", options=OPTIONS[::-1])
    assert marks(course)[1] == [0, 1]


def test_exclusive_options(course):
    fb.edit_rubric(course, "q", options=[o._replace(exclusive=True) for o in OPTIONS])
    assert fb.label(course, "q", "8", {"b": True}) == {"a": False, "b": True}
    with pytest.raises(ValueError, match="exclude each other"):
        fb.label(course, "q", "8", {"a": True, "b": True})
    say_yes(course)
    add(course, Work("007", None, marks={"a": True}))
    assert fb.read_gradebook(course, "q").decision[0].tolist() == [1, 0]


def test_a_human_label_wins_and_a_cleared_one_is_no_decision(course):
    fb.label(course, "q", "8", {"a": True})
    say_yes(course)
    assert fb.read_gradebook(course, "q").current
    fb.label(course, "q", "8", {"a": None, "b": False})
    add(course, Work("late", "z"))
    book = fb.read_gradebook(course, "q")
    assert not book.current
    assert book.decision.tolist() == [[1, 1], [-1, 0], [1, 1], [-1, -1]]
    assert book.reason[3].tolist() == [Reason.UNREAD] * 2
    np.testing.assert_array_equal(book.scores, [-2, np.nan, -2, np.nan])
    assert book.order.tolist() == [1, 0, 3]


def test_two_graders_get_different_answers(course):
    book = fb.read_gradebook(course, "q")
    rows = read_queues(course, book)["label"]
    claimed = [claim_next(course, book, rows, who) for who in ("one", "two", "one", "three")]
    assert claimed == [0, 1, 0, None]


def test_threads_lose_no_label(course):
    add(course, *(Work(f"s{i}", f"x = {i + 10}") for i in range(24)))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: fb.label(course, "q", f"s{i}", {"a": bool(i % 2)}), range(24)))
    assert [row[0] for row in marks(course)[3:]] == [0, 1] * 12


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("r", "8", {}), LookupError, "no question 'r'. It has: q"),
        (("q", "7", {}), LookupError, "no submission '7'"),
        (("q", "8", {"c": True}), LookupError, "no option 'c'"),
        (("q", "8", {"a": "no"}), ValueError, "not 'no'"),
    ],
)
def test_bad_labels_are_refused(course, arguments, error, message):
    with pytest.raises(error, match=message):
        fb.label(course, *arguments)


def test_other_files_are_refused(course, tmp_path):
    with pytest.raises(FileNotFoundError, match="no course in"):
        fb.Course(tmp_path / "none")
    course.rows("PRAGMA user_version = 2")
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        fb.Course(course.path)
    with closing(sqlite3.connect(tmp_path / "course.sqlite")) as db:
        db.execute("CREATE TABLE other (x)")
    with pytest.raises(ValueError, match="not the database of a course"):
        fb.Course(tmp_path)
    (tmp_path / "course.sqlite").write_bytes(b"nonsense" * 100)
    with pytest.raises(OSError, match="cannot be used"):
        fb.Course(tmp_path)


def test_a_full_disk_is_explained_and_loses_nothing(course):
    fb.label(course, "q", "8", {"a": True})
    course.rows("PRAGMA max_page_count = 1")
    with pytest.raises(OSError, match="disk is full"):
        add(course, Work("big", "x" * 100_000))
    assert marks(course) == [[-1, -1], [1, -1], [-1, -1]]


def test_what_is_assumed_of_sqlite(course):
    query = "SELECT submission_id, submission FROM submissions ORDER BY submission_id DESC"
    assert course.columns(2, query) == [["9", "8", "007"], [3, 2, 1]]
    settings = {"journal_mode": "wal", "synchronous": 2, "fullfsync": 1, "foreign_keys": 1}
    assert {name: course.rows(f"PRAGMA {name}")[0][0] for name in settings} == settings


# One process forks a victim for each step, since importing the package takes seconds.
_KILLED = """
import os, signal, sys
import numpy as np
from metalearn import feedback as fb
from metalearn.feedback import gradebook, intake, records, releases, students

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def importing(course):
    def work():
        yield from (records.Work(f"k{i}", f"#{i}" * 20_000) for i in range(100))
        die()
    intake.add_uploads(course, [records.Upload("q", work())], "sheet")

def labelling(course):
    fb.label(course, "q", "8", {"a": True, "b": False})
    with course.writing():
        fb.label(course, "q", "007", {"a": True})
        die()

def predicting(course):
    book, ones = fb.read_gradebook(course, "q"), np.ones((2, 2), np.int8)
    said = records.Assessment(ones, ones, ones, np.arange(2), {})
    with course.writing():
        gradebook.store_assessment(course, book.rubric, book.answers[:2], -ones, said)
        die()

def responding(course):
    releases.release_question(course, "q", None)
    students.respond(course, students.released_students(course)[1].token, "q", "8", "a", False)
    die()

for step in importing, labelling, predicting, responding:
    if not os.fork():
        step(fb.Course(sys.argv[1]))
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_kill_loses_nothing_that_was_acknowledged(course):
    course.close()
    command = [sys.executable, "-c", _KILLED, str(course.path)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.split() == [str(-signal.SIGKILL)] * 4
    with fb.Course(course.path) as reopened:
        assert reopened.rows("PRAGMA integrity_check") == [("ok",)]
        book = fb.read_gradebook(reopened, "q")
        assert book.decision.tolist() == [[-1, -1], [1, 0], [-1, -1]]
        assert read_queues(reopened, book)["disputes"].tolist() == [1]
