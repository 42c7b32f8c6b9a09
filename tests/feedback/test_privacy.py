"""Anything about students is its owner's alone, and what is removed leaves no trace."""

import contextlib
import io
import os
import sqlite3
import sys
import zipfile

import pytest

from metalearn import feedback as fb
from metalearn._io.cache.folders import owner_digits
from metalearn.feedback.exporters import FORMATS
from metalearn.feedback.web.app import create_app
from metalearn.feedback.workflow import erasing
from metalearn.feedback.workflow.intake import staging
from metalearn.feedback.workflow.release.releasing import release_question

from .support import refit
from .web.support import Grader

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")


@pytest.fixture(autouse=True)
def widest_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_others(root):
    return [path for path in (root, *root.rglob("*")) if path.stat().st_mode & 0o077]


def sheet(word, count=12):
    """The first text fills several of the database's pages."""
    texts = [f"{word} {'said so ' * (1500 if n == 0 else 1)}{word} {n}" for n in range(count)]
    rows = (f"{word}{n},{text},{n % 2 if n < 10 else ''}" for n, text in enumerate(texts))
    return "\n".join(["id,text,slow", *rows]).encode()


def bring(course, question, word):
    (path := course.path.parent / f"{word}.csv").write_bytes(sheet(word))
    fb.import_work(course, path, question=question)
    return [text for (text,) in course.rows("SELECT text FROM answers") if word in text]


def traces(course, word, texts=()):
    """The files that hold `word`, or are the cache's for one of `texts`."""
    owners = [owner_digits(text) for text in texts]
    return [
        path.name
        for path in course.path.rglob("*")
        if path.is_file() and not path.name.endswith("-shm")  # Reading that would drop its locks.
        if word.encode() in path.read_bytes() or any(each in path.name for each in owners)
    ]


@pytest.fixture
def two(tmp_path):
    with fb.Course(tmp_path / "course", create=True) as course:
        bring(course, "kept", "heron")
        yield course


def test_a_course_and_all_in_it_are_private(two, tiny_roberta):
    fb.predict(two, model=tiny_roberta)
    staging.stage(two, "late.csv", io.BytesIO(b"id,text"))
    kinds = {path.suffix for path in two.path.rglob("*")}
    assert kinds >= {".sqlite", ".sqlite-wal", ".sqlite-shm", ".mlcache", ".csv"}
    assert open_to_others(two.path) == []


def test_opening_a_course_closes_what_others_could_read(two):
    two.close()
    for name in ("embeddings/embeddings-v1-0.sqlite", "embeddings/a.npz", "uploads/0/late.csv"):
        (two.path / name).parent.mkdir(parents=True, exist_ok=True)
        (two.path / name).write_bytes(b"")
    two.path.chmod(0o755)
    (two.path / "course.sqlite").chmod(0o644)
    with fb.Course(two.path) as course:
        assert fb.question_ids(course) == ["kept"]
        assert open_to_others(course.path) == []


def test_a_course_among_other_files_leaves_them_as_they_are(tmp_path):
    (folder := tmp_path / "shared").mkdir()
    (folder / "syllabus.txt").write_text("Week 1")
    with fb.Course(folder, create=True):
        assert open_to_others(folder) == [folder, folder / "syllabus.txt"]


@pytest.mark.parametrize(
    "format", ["csv", "gradebook", "links", "pages", "gradescope", "autograder"]
)
def test_an_export_is_private_and_keeps_the_mode_that_she_gives_it(decided, tmp_path, format):
    refit(decided, a="yyyynnnnnnnn")
    release_question(decided, "q", None)
    output = tmp_path / "made" / "out" if FORMATS[format].folder else tmp_path / "made"
    fb.export(decided, output, format=format, base_url="https://example.edu")
    assert open_to_others(tmp_path / "made") == []
    file = next(path for path in (output, *output.rglob("*")) if path.is_file())
    for mode in (0o640, 0o600):
        file.chmod(mode)
        fb.export(decided, output, format=format, base_url="https://example.edu")
        assert file.stat().st_mode & 0o777 == mode
    if format == "autograder":
        with zipfile.ZipFile(output) as archive:
            assert {each.external_attr >> 16 & 0o077 for each in archive.infolist()} == {0}


def test_what_grade_leaves_is_private(tmp_path, tiny_roberta):
    (tmp_path / "quiz.csv").write_bytes(sheet("heron"))
    output, cache = tmp_path / "out.csv", tmp_path / "cache"
    fb.grade(tmp_path / "quiz.csv", output, model=tiny_roberta, cache_dir=cache)
    assert any(cache.iterdir())
    assert open_to_others(output) == open_to_others(cache) == []


@pytest.mark.parametrize("question", ["kept", "other"])
def test_undoing_an_import_leaves_nothing_of_it(two, tiny_roberta, question):
    kept, texts = bring(two, "kept", "heron"), bring(two, question, "zebra")
    fb.release(two, model=tiny_roberta)
    assert len(traces(two, "zebra", texts)) > len(texts)
    fb.undo_import(two, force=True)
    assert traces(two, "zebra", [*texts, question]) == []
    assert len(traces(two, "heron", kept)) > len(kept)


def test_deleting_leaves_nothing_in_pages_that_were_freed_earlier(two, tiny_roberta):
    texts = bring(two, "other", "zebra")
    fb.edit_rubric(two, "other", references=["A zebra's reference"])
    fb.release(two, model=tiny_roberta)
    with contextlib.closing(sqlite3.connect(two.path / "course.sqlite")) as db:
        db.execute("PRAGMA secure_delete = OFF")  # As most builds of SQLite have it.
        db.executescript("CREATE TABLE copy AS SELECT text FROM answers; DROP TABLE copy")
    fb.delete_question(two, "other", force=True)
    assert traces(two, "zebra", [*texts, "other", "A zebra's reference"]) == []
    assert traces(two, "no word", ["kept"])


def test_a_renamed_question_leaves_nothing_to_the_next_of_its_name(two, tiny_roberta):
    texts = bring(two, "other", "zebra")
    fb.predict(two, model=tiny_roberta)
    fb.rename_question(two, "other", "renamed")
    assert len(traces(two, "no word", texts)) >= len(texts)
    bring(two, "other", "okapi")
    fb.delete_question(two, "renamed")
    assert traces(two, "zebra", [*texts, "other"]) == []


def test_merging_leaves_nothing_of_what_it_drops(two, tiny_roberta):
    texts = bring(two, "other", "zebra")
    fb.edit_rubric(two, "other", prompt="Describe an okapi")
    fb.edit_rubric(two, "kept", prompt="Describe a bird")
    fb.predict(two, model=tiny_roberta)
    fb.merge_questions(two, "other", "kept")
    assert traces(two, "okapi", ["other", "Describe an okapi"]) == []
    assert len(traces(two, "zebra", texts)) > len(texts)


def test_the_servers_previews_and_replies_go_too(two):
    app = create_app(two, use_model=False)
    with contextlib.closing(app.extensions["site"].worker):
        grader = Grader(app)
        grader.upload(sheet("zebra"), write="1")
        grader.confirm(grader.upload(sheet("zebra"), write="2"), write="3")
        assert "late.csv" in traces(two, "zebra")
        fb.delete_question(two, "late")
    assert traces(two, "zebra") == []


def test_what_is_embedded_during_a_deletion_goes_too(two, tiny_roberta):
    texts, model = bring(two, "other", "zebra"), fb.load_model(two, tiny_roberta)
    with erasing.reading_texts(two):
        fb.delete_question(two, "other")
        model.model.read_ahead(texts, two.cache_dir)
        assert traces(two, "zebra", texts)
    assert traces(two, "zebra", texts) == []


def test_a_refused_deletion_erases_nothing(two):
    fb.label(two, "kept", "heron11", {"slow": True})
    waiting = staging.stage(two, "late.csv", io.BytesIO(b"id,text"))
    with pytest.raises(ValueError, match="--force"):
        fb.delete_question(two, "kept")
    assert (waiting.exists(), fb.undo_import(two, force=True)) == (True, "import of heron.csv")
