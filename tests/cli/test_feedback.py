"""The command, from a sheet to decisions, a release and a model."""

import csv
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from metalearn import data, feedback as fb, prototransformer as pt
from metalearn.cli import main
from metalearn.feedback.store import releases
from metalearn.feedback.workflow.training import labelled_questions

GRADED = 90


def run(*arguments):
    main(["feedback", *map(str, arguments)], standalone_mode=False)


@pytest.fixture(scope="module")
def question():
    return next(iter(data.generate_course(students=160).questions.values()))


def write_sheet(path, question, graded):
    ids = [option.option_id for option in question.options]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "code", *ids])
        for row, each in enumerate(question.submissions):
            marks = [int(key in each.labels) if row in graded else "" for key in ids]
            writer.writerow([f"{row:05}", each.text, *marks])
    return path


@pytest.fixture
def sheet(question, tmp_path):
    return write_sheet(tmp_path / "quiz.csv", question, range(GRADED))


def test_grade_decides_most_of_a_sheet_rightly(question, sheet, tiny_roberta, tmp_path, capsys):
    """She may have picked the easy ones, so it first asks for a few more, as random checks."""
    out, filled, graded = tmp_path / "out.csv", tmp_path / "filled.csv", set(range(GRADED))
    for _ in range(6):
        write_sheet(sheet, question, graded)
        run("grade", sheet, f"--output={out}", f"--filled={filled}", f"--model={tiny_roberta}")
        places = [row["grade next"] for row in csv.DictReader(filled.read_text().splitlines(True))]
        if not any(places):
            break
        graded |= {row for row, place in enumerate(places) if place and int(place) <= 10}
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert question.options[0].option_id in capsys.readouterr().out
    assert len(rows) == len(question.submissions) * len(question.options)
    assert rows[0]["submission_id"] == "00000"
    right = {"human": [], "model": []}
    for row in (row for row in rows if row["decision"] != "deferred"):
        true = row["option_id"] in question.submissions[int(row["submission_id"])].labels
        right[row["source"]].append(true == (row["decision"] == "yes"))
    assert right["human"].count(True) >= GRADED * len(question.options)
    assert all(right["human"])
    assert sum(right["model"]) > 0.95 * len(right["model"]) > len(rows) / 8


def test_a_course_is_predicted_released_and_trained_on(question, sheet, tiny_roberta, tmp_path):
    folder, model, links = (tmp_path / name for name in ("course", "model.msgpack", "links.csv"))
    run("import", folder, sheet, "--prompt=Convert it.")
    run("predict", folder, f"--model={tiny_roberta}", "--max_wrong=0.1")
    run("release", folder)
    run("export", folder, "--format=links", "--base_url=https://example.edu", f"--output={links}")
    assert links.read_text().count("https://example.edu/s/") == len(question.submissions)
    run("train", folder, f"--output={model}", "--steps=2")
    assert model.stat().st_mode & 0o777 == 0o600
    with fb.Course(folder) as course:
        book = fb.read_gradebook(course, "quiz")
        assert (book.current, book.rubric.max_wrong) == (True, 0.1)
        found = []
        for student, each in zip(
            releases.released_students(course), question.submissions, strict=True
        ):
            (own,) = releases.student_feedback(course, student.token)[1]
            found += [bool({*r.lines} & {*each.fault_lines}) for r in own.remarks]
        assert sum(found) > 0.6 * len(found)
        (taught,) = labelled_questions(course)
        texts = {each.text: each.labels for each in question.submissions[:GRADED]}
        assert {each.text: each.labels for each in taught.submissions} == texts
        start, trained = fb.load_model(course).params, pt.load_detector(model).params
        assert (trained["weights"][0] != start["weights"][0]).all()
        for name in start:  # The course has only code, so the prior for prose is kept.
            np.testing.assert_allclose(trained[name][1], start[name][1], atol=1e-7)
        fb.load_model(course, model)
        assert not fb.read_gradebook(course, "quiz").current


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grade {sheet} --output={sheet}", "would overwrite"),
        ("grade {sheet} --output={tmp}/no/out.csv", "folder .* is missing"),
        ("grade {sheet} --output={tmp}/out.csv --max_wrong=5", "such as 0.05"),
        ("grade {sheet} --output={tmp}/out.csv --model={tmp}/no.msgpack", "no.msgpack"),
        ("import {tmp}/course {tmp}/none.csv", "none.csv"),
        ("import {tmp}/course {two} --prompt=Why?", "2 questions"),
        ("import {tmp}/course {two} --encoding=klingon", "unknown encoding"),
        ("import {tmp}/course {two} --encoding undefined", "unknown encoding"),
        ("import {tmp}/course {sheet} --options=other", "no column 'other'"),
        ("grade {two} --output={tmp}/out.csv --question=a", "no marks to learn from"),
        ("grade {sheet} --output={tmp}/out.csv --model={two}", "two.csv is"),
        ("grade {sheet} --output={tmp}/out.csv --model={tmp}", "no config.json"),
        ("predict {tmp}/course", "no course in"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(arguments, message, sheet, tmp_path):
    before = sheet.read_bytes()
    (two := tmp_path / "two.csv").write_text("id,question,text\n1,a,x\n1,b,y\n")
    with pytest.raises(SystemExit, match=message):
        run(*arguments.format(sheet=sheet, two=two, tmp=tmp_path).split())
    assert set(tmp_path.iterdir()) == {sheet, two}
    assert sheet.read_bytes() == before


def test_training_on_too_few_labels_is_explained(tiny_roberta, tmp_path):
    (few := tmp_path / "few.csv").write_text("id,text,wrong\n1,a,yes\n2,b,no\n")
    run("import", tmp_path / "course", few)
    with pytest.raises(SystemExit, match="No option has 4 students with it"):
        run("train", tmp_path / "course", f"--output={tmp_path / 'out'}", f"--model={tiny_roberta}")


def test_a_missing_library_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with zipfile.ZipFile(book := tmp_path / "quiz.xlsx", "w") as archive:
        archive.writestr("a", "")
    with pytest.raises(SystemExit, match="Install the `feedback` extra"):
        run("import", tmp_path / "course", book)


def test_a_bug_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr(fb, "predict", lambda course, **flags: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        run("predict", "course")


def test_the_public_names_have_docstrings_and_are_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/instructors/courses.md").read_text("utf-8")
    # A record without a docstring is given its signature for one.
    docs = {name: getattr(fb, name).__doc__ or f"{name}(" for name in fb.__all__}
    assert [name for name, doc in docs.items() if doc.startswith(f"{name}(")] == []
    assert [name for name in fb.__all__ if f"`{name}`" not in manual] == []
