"""Importing, and putting an import right, on the pages."""

import inspect
import io

from metalearn import feedback as fb
from metalearn.cli.feedback import importing

from ..workflow.intake.support import zipped
from .support import OPTIONS, Q, hidden

SHEET = "id,name,text,slow\nlate,<img src=x>,x,yes\n"
NEW = ",".join(f"{option.option_id}=new" for option in OPTIONS)


def test_an_import_is_previewed_confirmed_and_undone(course, grader):
    page = grader.upload(SHEET.encode())
    assert ("This makes a new question" in page.text, fb.question_ids(course)) == (True, [Q])
    assert ("&lt;img" in page.text, "<img" in page.text) == (True, False)
    # The settings have changed, so it shows what they would do, and imports nothing yet.
    page = grader.post("import", hidden(page) | {"action": "import", "question": Q})
    assert (page.status_code, len(fb.read_gradebook(course, Q).keys)) == (400, 12)
    fields = hidden(page) | {"action": "import", "question": Q}
    page = grader.post("import", fields)
    assert ("1 new" in page.text, fb.question_ids(course)) == (True, [Q])
    assert list((course.path / "uploads").iterdir()) == []
    assert grader.post("import", fields).status_code == 404
    assert grader.post("import", {"ticket": ".."}).status_code == 404

    fb.label(course, Q, "late", {"slow": False})
    stale = {"seen": hidden(page)["seen"].replace("late.csv", "another.csv")}
    assert "no longer the last import" in grader.post("undo-import", stale).text
    refused = grader.post("undo-import", hidden(page))
    assert "use “Delete that work too”" in refused.text
    grader.post("undo-import", hidden(refused) | {"force": "1"})
    assert len(fb.read_gradebook(course, Q).keys) == 12


def test_an_error_names_a_field_which_puts_it_right(grader):
    page = grader.upload(b"id,text,w\n1,caf\xe9,1\n2,b,maybe\n")
    assert ("give “Encoding” a value" in page.text, "--" in page.text) == (True, False)
    page = grader.post("import", hidden(page) | {"encoding": "cp1252"})
    assert "with “Columns that are options”" in page.text
    assert "late.csv, row 3" in page.text


def test_every_choice_is_a_flag_an_argument_and_a_field(grader):
    page = grader.upload(SHEET.encode()).text
    for command, function in (
        (importing.import_work, fb.import_work),
        (importing.results, fb.import_results),
        (importing.roster, fb.import_roster),
    ):
        names = set(inspect.signature(function).parameters)
        assert names == {each.name for each in command.params}
        assert [n for n in names - {"course", "path", "dry_run"} if f'name="{n}"' not in page] == []


def test_the_importers_questions_are_answered_on_the_page(course, grader):
    page, fields = grader.upload(b"who,essay,mark,slow\n1,a b,A,y\n2,c d,B,y\n3,e f,,\n"), {}
    for label, answer in (
        ("Column of ids", {"id_column": "who"}),
        ("Column of answers", {"text_column": "essay", "score_column": "mark"}),
        ("Rows that you have graded", {"graded": "2", "points": "A=4, B=2.5"}),
    ):
        assert (page.status_code, f"“{label}”" in page.text) == (400, True)
        page = grader.post("import", hidden(page) | (fields := fields | answer))
    grader.confirm(page, **fields)
    assert fb.read_gradebook(course, "late").scores[:2].tolist() == [4, 2.5]
    assert "“Ids like 1, 2, 3 are” set to rows" in grader.upload(b"id,text\n1,new\n").text


def test_starter_code_is_a_second_upload(course, grader):
    files = {f"{n}/{name}.py": f"{name} = 1" for n in "ab" for name in ("given", n)}
    page = grader.upload(zipped(files), "project.zip")
    page = grader.post("import", hidden(page) | {"starter": (io.BytesIO(b"given = 1"), "x.py")})
    assert ("set aside" in page.text, "several files" in page.text) == (True, False)
    grader.confirm(page)
    assert (fb.question_ids(course)[-1], list(course.uploads_dir.iterdir())) == ("project", [])


def test_results_and_rosters_are_uploaded(grader):
    page = grader.upload(b"id,t\nnobody,1\n", kind="results")
    assert "with “Columns that are tests”" in page.text
    page = grader.post("import", hidden(page) | {"kind": "results", "tests": "t"})
    assert "Results that match no submission: 1" in page.text
    page = grader.upload(b"id,name\ns1,Student One\n", kind="roster")
    grader.post("import", hidden(page) | {"action": "import", "kind": "roster"})
    assert "listed first: 12 students" in grader.get("students").text
    assert "Student 1 " not in grader.get("students", words="T ONE").text
    assert "no student with the id" in grader.post("students", {"student": "x", "into": "s1"}).text


def test_a_question_is_merged_renamed_and_deleted(course, grader):
    grader.confirm(grader.upload(SHEET.encode()))
    assert "Merge into another" in grader.get("question").text
    assert "Merge into late" in grader.post("question", {"into": "late", "columns": NEW}).text
    assert fb.question_ids(course) == [Q, "late"]
    grader.post("question", {"into": "late", "columns": NEW, "action": "merge"})
    assert len(fb.read_gradebook(course, "late").keys) == 13
    fb.rename_question(course, "late", Q)
    assert "needs a name" in grader.post("question", {"action": "rename", "name": " "}).text
    fb.label(course, Q, "late", {"slow": False})
    assert grader.post("question", {"action": "delete"}).status_code == 400
    grader.post("question", {"action": "delete", "force": "1"})
    assert "The course is empty" in grader.get("").text
