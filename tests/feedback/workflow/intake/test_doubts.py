"""Files that look like an ordinary form, and mean something else."""

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.store import submissions
from metalearn.feedback.workflow.intake import answers


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id", "R{}"),
        ("id", "response_{}"),
        ("id,name", "{},Anonymous"),
        ("id,email", "{},anonymous"),
    ],
)
def test_a_row_number_in_disguise_is_no_student(desk, header, row):
    def sheet(word):
        return f"{header},text\n" + "".join(f"{row.format(n)},{word} {n}\n" for n in (1, 2))

    desk.add(sheet("first"))
    with pytest.raises(InputError, match="--ids=rows"):
        desk.add(sheet("other"), "r.csv")
    desk.add(sheet("other"), "r.csv", ids="rows")
    assert len(desk.students()) == 4


@pytest.mark.parametrize(
    "sheet",
    [
        "id,code,answer\na,K7F,It loops\nb,P2Q,It stops\n",
        "id,text,response\na,What does it do?,It loops\nb,What does it do?,It stops\n",
        "id,name,Result\na,Ann,42\nb,Bo,41\n",
    ],
)
def test_the_column_of_answers_is_not_guessed(desk, sheet):
    with pytest.raises(InputError, match="--text_column"):
        desk.add(sheet, question="q")


def test_a_model_solution_and_an_unused_text_are_no_doubt(desk):
    desk.add("id,code,solution\na,x = 1,x = 3\nb,x = 2,x = 3\n")
    desk.add("id,text,essay\na,,It loops\nb,,It stops\n", "r.csv", text_column="essay")
    assert (desk.texts(), desk.book("r").rubric.options) == ({"a": "x = 1", "b": "x = 2"}, ())


def test_a_minus_can_be_a_grade(desk):
    desk.add("id,text,grade\na,1,+\nb,2,-\nc,3,\n", score_column="grade", points={"+": 2, "-": 1})
    desk.add("id,text,grade\na,1,+\nb,2,-\nc,3,\n", "r.csv", score_column="grade")
    assert desk.marks() == desk.marks("r") == {"a": [1, 0], "b": [0, 1], "c": [-1, -1]}


def test_a_late_level_joins_its_scale_in_any_letter_case(desk):
    desk.add("id,text,Grade\na,1,A\nb,2,B\n", score_column="grade", points={"A": 4, "B": 3})
    late = "id,text,GRADE\nc,3,C\n"
    with pytest.raises(InputError, match="--points"):
        desk.add(late, score_column="grade")
    desk.add(late, score_column="grade", points={"C": 2})
    assert desk.scores() == {"a": 4, "b": 3, "c": 2}


def test_the_first_number_of_graded_rows_is_refused_once_the_sheet_is_sorted(desk):
    header = "id,text,slow,decided by,grade next,filled in\n"
    hers, left = "a,1,yes,person,,\nb,2,no,person,,\n", "c,3,,deferred,1,\n"
    with pytest.raises(InputError, match="has been sorted"):
        desk.add(header + left + hers, graded=2)
    desk.add(header + hers + left, graded=2)
    desk.add(header + left + hers, "r.csv", graded=1)
    assert (desk.marks()["c"], desk.marks("r")["c"]) == ([-1], [0])


@pytest.mark.parametrize(
    "sheet",
    [
        "id,q1,age\na,1,19\nb,0,44\nAverage,0.5,31.5\nMax,1,44\n",
        "file,q1,percent_correct,age\npoints-per-question,1,1,\na.py,1,1,19\nb.py,0,0,44\n",
    ],
)
def test_an_age_is_no_test_beside_statistics_or_in_otters_sheet(desk, sheet):
    desk.add("id,text\na,1\nb,2\n")
    with pytest.raises(InputError, match="--tests"):
        fb.import_results(desk.course, desk.file("r.csv", sheet), question="q")


def test_blackboard_in_another_language(desk):
    name, receipt = "Lab 1_{}_poging_2026-01-02-03-04-05", "Naam: Pupil {0} ({0})\n\nVeld:\n{1}\n"
    files = {f"{name.format(k)}.txt": receipt.format(k, v) for k, v in [("a", ""), ("b", "typed")]}
    desk.add(files | {f"{name.format('a')}_a.py": "x = 1\n"})
    assert desk.texts() == {"a": "x = 1\n", "b": "Veld:\ntyped\n"}


def test_brightspace_with_the_schools_id_before_the_name(desk):
    desk.add(
        {
            "7-45 - N0123456 - Bo Kim- 12 March 2019 1130 - a.py": "x = 1\n",
            "8-45 - 20123456 - Cy Do - Mar 12, 2019 1130 AM - a.py": "x = 2\n",
        }
    )
    assert [each.name for each in desk.students().values()] == ["Bo Kim", "Cy Do"]


def test_a_large_import_leaves_the_syntax_to_the_card(desk, monkeypatch):
    monkeypatch.setattr(answers, "_PARSED_ANSWERS", 1)
    monkeypatch.setattr(answers, "_PARSED_CHARACTERS", 1)
    report = desk.add({"a.py": "x = (", "b.py": "y = (", "c.py": "z = 1"})
    assert report.noted == {"does not parse": ["a"], submissions.UNPARSED: ["b", "c"]}
    notes = [submissions.read_submission(desk.course, "q", key).notes for key in "bc"]
    assert notes == [("does not parse",), ()]


def test_starter_code_that_was_not_named_is_pointed_out(desk):
    files = {f"s{n}/{name}": f"x = {n}" for n in range(3) for name in ("own.py", "lib.py")}
    report = desk.add(files | {f"s{n}/lib.py": "y = 0" for n in range(3)})
    assert [note for note in report.notes if "--starter" in note and "own.py" not in note]


@pytest.mark.parametrize("words", [("FALSE", "TRUE"), ("FALSCH", "WAHR")])
def test_an_empty_checkbox_is_no_label_in_a_row_that_she_has_not_read(desk, words):
    def sheet(read):
        rows = (f"s{n},text {n},{words[n < read and n % 2]}\n" for n in range(200))
        return "id,text,wrong\n" + "".join(rows)

    with pytest.raises(InputError, match="no tick after number 100 of 200"):
        desk.add(sheet(100))
    desk.add(sheet(100), graded=100)
    assert desk.book().marks[:, 0].tolist() == [0, 1] * 50 + [-1] * 100
    assert desk.add(sheet(200), "r.csv").labels == 200


def test_a_case_whose_name_is_a_space_has_not_passed(desk):
    desk.add("id,text\na,1\n")
    path = desk.file("r.zip", {"a.xml": '<testsuite><testcase name=" "/></testsuite>'})
    assert fb.import_results(desk.course, path, question="q").tests == ["The autograder ran"]
