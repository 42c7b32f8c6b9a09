"""The database: what it refuses, and what survives."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.records.uploads import Work

from ..support import add, marks, queues


def test_threads_lose_no_label(course):
    add(course, *(Work(f"s{i}", f"x = {i + 10}") for i in range(24)))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: fb.label(course, "q", f"s{i}", {"a": bool(i % 2)}), range(24)))
    assert [row[0] for row in marks(course)[3:]] == [0, 1] * 12


def test_other_files_are_refused(course, tmp_path):
    with pytest.raises(FileNotFoundError, match="no course in"):
        fb.Course(tmp_path / "none")
    course.rows("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        fb.Course(course.path)
    with closing(sqlite3.connect(tmp_path / "course.sqlite")) as db:
        db.execute("CREATE TABLE other (x)")
    with pytest.raises(InputError, match="not the database of a course"):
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


def test_columns_are_the_rows_in_their_order(half_labelled):
    fb.label(half_labelled, "q", "39", {"a": True}, grader='é "\\ [1]\n')
    query = "SELECT grader, undone, action / 4.0 FROM actions WHERE action > ? ORDER BY action DESC"
    assert [*zip(*half_labelled.columns(3, query, 0), strict=True)] == half_labelled.rows(query, 0)
    assert half_labelled.columns(3, query, 9) == [[], [], []]


def test_text_that_cannot_be_stored_is_bad_input(course):
    with pytest.raises(InputError, match="not valid Unicode"):
        fb.edit_rubric(course, "q", prompt="\ud800")


# One process forks a victim for each step, since importing the package takes seconds.
_KILLED = """
import os, signal, sys
import numpy as np
from metalearn import feedback as fb
from metalearn.feedback.records.uploads import Upload, Work
from metalearn.feedback.store import gradebook, releases
from metalearn.feedback.workflow.release import releasing
from metalearn.feedback.workflow.release import responses
from metalearn.feedback.workflow.intake.importing import add_uploads

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def importing(course):
    def work():
        yield from (Work(f"k{i}", f"#{i}" * 20_000) for i in range(100))
        die()
    add_uploads(course, [Upload("q", work())], "sheet")

def labelling(course):
    fb.label(course, "q", "8", {"a": True, "b": False})
    with course.writing():
        fb.label(course, "q", "007", {"a": True})
        die()

def predicting(course):
    book, ones = fb.read_gradebook(course, "q"), np.ones((2, 2), np.int8)
    said = fb.Assessment(ones, ones, ones, np.arange(2))
    with course.writing():
        gradebook.store_assessment(course, book.rubric, book.answers[:2], -ones, said)
        die()

def responding(course):
    releasing.release_question(course, "q", None)
    token = releases.released_students(course)[1].token
    responses.record_form(course, token, {"agrees:a@2": "no"})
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
        assert queues(reopened)["disputes"].tolist() == [1]
