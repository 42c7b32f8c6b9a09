"""The command, from a sheet to decisions, a release and a model."""

import csv
from pathlib import Path

import jax
import pytest

from metalearn import data
from metalearn import feedback as fb
from metalearn import prototransformer as pt
from metalearn.feedback import students
from metalearn.feedback.command import main
from metalearn.feedback.training import labelled_questions

GRADED = 90


def run(*arguments):
    main(["feedback", *map(str, arguments)])


@pytest.fixture(scope="module")
def question():
    return next(iter(data.generate_course(students=160).questions.values()))


@pytest.fixture
def sheet(question, tmp_path):
    ids = [option.option_id for option in question.options]
    with (path := tmp_path / "quiz.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "code", *ids])
        for row, each in enumerate(question.submissions):
            marks = [int(key in each.labels) if row < GRADED else "" for key in ids]
            writer.writerow([f"{row:05}", each.text, *marks])
    return path


def test_grade_decides_most_of_a_sheet_rightly(question, sheet, tiny_roberta, tmp_path, capsys):
    run("grade", sheet, f"--output={tmp_path / 'out.csv'}", f"--model={tiny_roberta}")
    assert question.options[0].option_id in capsys.readouterr().out
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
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
    folder, model = tmp_path / "course", tmp_path / "model.msgpack"
    run("import", folder, sheet, "--prompt=Convert it.")
    run("predict", folder, f"--model={tiny_roberta}", "--target_precision=0.8")
    run("release", folder)
    run("train", folder, f"--output={model}", "--steps=2")
    with fb.Course(folder) as course:
        book = fb.read_gradebook(course, "quiz")
        assert (book.current, book.rubric.target_precision) == (True, 0.8)
        found = []
        for student, each in zip(
            students.released_students(course), question.submissions, strict=True
        ):
            (own,) = students.student_feedback(course, student.token)[1]
            found += [bool({*r.lines} & {*each.fault_lines}) for r in own.remarks]
        assert sum(found) > 0.6 * len(found)
        (taught,) = labelled_questions(course)
        texts = {each.text: each.labels for each in question.submissions[:GRADED]}
        assert {each.text: each.labels for each in taught.submissions} == texts
        assert any(leaf.any() for leaf in jax.tree.leaves(pt.load_grader(model).params))
        fb.load_model(course, model)
        assert not fb.read_gradebook(course, "quiz").current


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grade {sheet} --output={sheet}", "would overwrite"),
        ("grade {sheet} --output={tmp}/no/out.csv", "folder .* is missing"),
        ("grade {sheet} --output={tmp}/out.csv --target_precision=90", "from 0.5 to 1"),
        ("grade {sheet} --output={tmp}/out.csv --model={tmp}/no.msgpack", "no.msgpack"),
        ("import {tmp}/course {tmp}/none.csv", "none.csv"),
        ("import {tmp}/course {two} --prompt=Why?", "2 questions"),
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


def test_the_public_names_have_docstrings_and_are_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/courses.md").read_text("utf-8")
    assert [name for name in fb.__all__ if not getattr(fb, name).__doc__] == []
    assert [name for name in fb.__all__ if f"`{name}`" not in manual] == []
