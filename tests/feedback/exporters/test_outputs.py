"""An export harms no course and no input, and is written whole or not at all."""

import contextlib
import shutil
import sqlite3

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.workflow.outputs import replace_folder
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import refit


def files_of(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("format", ["csv", "gradescope"])
@pytest.mark.parametrize(
    "name",
    ["course.sqlite", "COURSE.sqlite-wal", "embeddings", "uploads/a", "../link/course.sqlite"],
)
def test_no_part_of_this_course_or_another_is_overwritten(decided, tmp_path, format, name):
    with fb.Course(tmp_path / "other", create=True) as other:
        (tmp_path / "link").symlink_to(other.path)
        for course in (decided, other):
            with pytest.raises(InputError, match="part of a course"):
                fb.export(decided, course.path / name, format=format)
    fb.export(decided, decided.path / "beside", format=format)


def test_a_backup_and_what_she_imported_are_not_overwritten(decided, tmp_path):
    (sheet := tmp_path / "late.csv").write_text("id,text\nlate,x = 0\n")
    (folder := tmp_path / "work").mkdir()
    (folder / "s99.py").write_text("x = 1")
    for path in (sheet, folder):
        fb.import_work(decided, path, question="another")
    with contextlib.closing(sqlite3.connect(tmp_path / "backup")) as backup:
        backup.execute("CREATE TABLE kept (x)")
    for path in (sheet, folder / "s99.py", tmp_path / "backup"):
        with pytest.raises(InputError, match="would overwrite"):
            fb.export(decided, path)
    for _ in range(2):
        fb.export(decided, folder / "decisions.csv")


@pytest.mark.parametrize(
    ("format", "name"), [("gradescope", "0/results.json"), ("pages", "0.html"), ("pages", "a.txt")]
)
def test_a_folder_with_her_own_files_is_not_replaced(decided, tmp_path, format, name):
    release_question(decided, "q", None)
    (hers := tmp_path / "out" / name).parent.mkdir(parents=True)
    hers.write_text('{"score": 1}')
    with pytest.raises(InputError, match="not from such an export"):
        fb.export(decided, tmp_path / "out", format=format)
    assert list(files_of(tmp_path / "out").values()) == [b'{"score": 1}']


def test_a_folder_has_all_of_the_old_export_or_all_of_the_new(decided, tmp_path):
    def interrupted():
        yield "0/results.json", b"new"
        assert files_of(out) == old
        shutil.copytree(out.parent, tmp_path / "killed")
        raise KeyboardInterrupt

    fb.export(decided, out := tmp_path / "exports" / "out", format="gradescope")
    (out / ".DS_Store").touch()
    old = files_of(out)
    with pytest.raises(KeyboardInterrupt):
        replace_folder(out, interrupted())
    assert (files_of(out), list(out.parent.iterdir())) == (old, [out])

    refit(decided, a="?" * 11 + "n")
    fb.export(decided, out := tmp_path / "killed" / "out", format="gradescope")
    assert (list(out.parent.iterdir()), list(out.iterdir())) == ([out], [out / "11"])


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM answers WHERE answer = 3",
        # The index of submissions by student then lacks their rows.
        """PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, '(student_id)', '(team)')
        WHERE name = 'submissions_by_student'""",
    ],
)
def test_a_damaged_course_is_neither_exported_nor_released(decided, tmp_path, damage):
    decided.close()
    with contextlib.closing(sqlite3.connect(decided.path / "course.sqlite")) as db:
        db.executescript(damage)
    for action in (
        lambda: fb.export(decided, tmp_path / "out"),
        lambda: fb.release(decided),
        lambda: release_question(decided, "q", None),
    ):
        with pytest.raises(OSError, match=r"is damaged.*backup"):
            action()
    assert not (tmp_path / "out").exists()
