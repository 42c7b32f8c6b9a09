"""A sheet as an instructor keeps it: ticks, scores, comments, and names of her own."""

import csv
import io
import math

import openpyxl
import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.workflow import grading

from ...support import refit

TICKS = "id,text,slow,wrong,done\na,1,{0},,y\nb,2,,,y\nc,3,{0},{0},y\nd,4,,,\n"
OPTIONS = ["slow", "wrong"]


@pytest.mark.parametrize("tick", ["yes", "1", "✓", "x"])
@pytest.mark.parametrize(
    ("graded", "second", "last"),
    [(3, 0, -1), ("3", 0, -1), ("Done", 0, -1), ("all", 0, 0), ("marked", -1, -1)],
)
def test_what_a_blank_means_is_asked(desk, tick, graded, second, last):
    with pytest.raises(InputError, match="--graded"):
        desk.add(TICKS.format(tick), options=OPTIONS)
    desk.add(TICKS.format(tick), options=OPTIONS, graded=graded)
    assert desk.marks() == {"a": [1, 0], "b": [second] * 2, "c": [1, 1], "d": [last] * 2}


def test_a_blank_need_not_mean_no(desk):
    desk.add(TICKS.format("yes"), options=OPTIONS, graded="none")
    assert desk.marks() == {"a": [1, -1], "b": [-1, -1], "c": [1, 1], "d": [-1, -1]}
    desk.add("id,text,slow,wrong\na,1,yes,no\nb,2,yes,yes\nc,3,,\n", "r.csv")
    assert desk.marks("r")["c"] == [-1, -1]


@pytest.mark.parametrize(
    ("header", "cells", "points", "scores", "out_of"),
    [
        ("Score", ["2", "0,5", "2.0"], None, [2, 0.5, 2], None),
        ("Mark (out of 5)", ["2", "-1", "2 pts"], None, [2, -1, 2], 5),
        ("grade", ["8/10", "0 / 10", "8/10"], None, [8, 0, 8], 10),
        ("grade", ["80%", "5%", "80 %"], None, [80, 5, 80], 100),
        ("Letter", ["A", "A-", "a"], {"a": 4, "A-": 3.7}, [4, 3.7, 4], None),
        ("verdict", ["Correct", "wrong", " correct"], None, [0, 0, 0], None),
    ],
)
def test_a_column_of_grades_is_one_item(desk, header, cells, points, scores, out_of):
    rows = zip("abcd", [*cells, ""], ["Neat", "", "", ""], strict=True)
    sheet = f"Who;Essay;{header};My comments;later\n"
    sheet += "".join(f"{key};text {key};{cell};{said};\n" for key, cell, said in rows)
    desk.add(sheet, id_column="who", text_column="essay", score_column=header, points=points)
    book = desk.book()
    assert (book.rubric.exclusive, book.rubric.out_of) == ([[0, 1]], out_of)
    assert book.marks.tolist() == [[1, 0], [0, 1], [1, 0], [-1, -1]]
    assert (book.scores[:3].tolist(), math.isnan(book.scores[3])) == (scores, True)
    assert (book.comments, desk.texts()["a"]) == (["Neat", "", "", ""], "text a")


def test_a_later_sheet_changes_a_score_and_adds_a_level(desk):
    desk.add("id,text,score,feedback\na,1,2,Good\nb,2,0,\n", score_column="score")
    fb.adjust(desk.course, "q", "a", points=0.25)
    desk.add("id,text,score,feedback\na,1,1,Fair\nc,3,0,\n", score_column="score")
    assert (desk.scores(), desk.book().comments[0]) == ({"a": 1.25, "b": 0, "c": 0}, "Fair")
    with pytest.raises(InputError, match="no option 'mark: 2'"):
        desk.add("id,mark\nb,2\n", score_column="mark")


def test_letters_can_get_their_points_later_and_a_new_one_is_not_worth_nothing(desk):
    desk.add(sheet := "id,text,grade\na,1,A\nb,2,B\n", score_column="grade")
    desk.add(sheet, score_column="grade", points={"A": 4, "B": 3})
    assert desk.scores() == {"a": 4, "b": 3}
    with pytest.raises(InputError, match="'C' is a new level"):
        desk.add("id,text,grade\nc,3,C\n", score_column="grade")


@pytest.mark.parametrize(
    ("sheet", "choices", "message"),
    [
        ("id,text,s\na,1,2\nb,2,EX\n", {"score_column": "s"}, "row 3: 'EX' .* has no points"),
        ("id,text,s\na,1,2/4\nb,2,2/5\n", {"score_column": "s"}, "out of 4 and out of 5"),
        ("id,text,s,comment,feedback\na,1,2,Hm,Oh\n", {"score_column": "s"}, "--comment_column"),
        ("id,text\na,1\n", {"score_column": "s"}, "no column 's' for --score_column"),
        ("id,text\na,1\n", {"points": {"A": 1}}, "name it with --score_column"),
        ("who,text\na,1\n", {}, "--id_column"),
        ("id,program,slow\na,x = 1,no\nb,x = 2,\n", {}, "such as 'program', name that with --text"),
        ("id,name,why\na,Ann,Heat\nb,Bo,Cold\n", {}, "such as 'why'"),
        ("id,text,why\na,,Heat\nb,,Cold\n", {}, "such as 'why'"),
        ("id,result\na,42\nb,42\n", {}, "such as 'result'"),
        ({"a.py": "x"}, {"score_column": "s"}, "is for a sheet of your own"),
    ],
)
def test_what_is_unclear_is_refused_with_the_way_out(desk, sheet, choices, message):
    with pytest.raises(InputError, match=message):
        desk.add(sheet, **choices)
    assert fb.question_ids(desk.course) == []


def test_a_sheet_may_have_no_answers(desk):
    desk.add("id,phone,slow\na,x1,yes\nb,x2,no\n", text_column="none")
    assert desk.marks() == {"a": [1], "b": [0]}


@pytest.fixture
def grade(monkeypatch, tmp_path):
    """`grade` on a file, with a model that decides as it is told. It returns the labels read."""

    def grade(name, filled, said, **choices):
        def predict(course, **_):
            refit(course, **said)
            return [fb.read_gradebook(course, "q")]

        monkeypatch.setattr(grading, "predict", predict)
        (book,) = fb.grade(tmp_path / name, filled=tmp_path / filled, question="q", **choices)
        return book.marks.tolist()

    return grade


def test_her_sheet_comes_back_and_the_models_cells_never_become_labels(grade, tmp_path):
    sheet = "id;text;slow;note\na;=one;TRUE;-1\nb;two;FALSE;\nc;three;;\nd;four;;\ne;five;;\n"
    (tmp_path / "q.csv").write_text(sheet)
    grade("q.csv", "back.csv", {"slow": "ynyn?"})
    text = (tmp_path / "back.csv").read_text()
    assert list(csv.reader(io.StringIO(text), delimiter=";")) == [
        ["id", "text", "slow", "note", "decided by", "grade next", "filled in"],
        ["a", "'=one", "TRUE", "-1", "person", "", ""],
        ["b", "two", "FALSE", "", "person", "", ""],
        ["c", "three", "TRUE", "", "model", "", "slow=yes"],
        ["d", "four", "FALSE", "", "model", "", "slow=no"],
        ["e", "five", "", "", "deferred", "1", ""],
    ]
    (tmp_path / "back.csv").write_text(
        text.replace("four;FALSE", "four;y").replace("ive;", "ive;n")
    )
    assert grade("back.csv", "again.csv", {"slow": "yn?yn"}) == [[1], [0], [-1], [1], [0]]
    lines = (tmp_path / "again.csv").read_text().splitlines()
    assert lines[1::2] == [
        "a;'=one;TRUE;-1;person;;",
        "c;three;;;deferred;1;",
        "e;five;n;;person;;",
    ]
    (tmp_path / "back.csv").write_text(text.replace("text;slow", "text;quick"))
    assert grade("back.csv", "again.csv", {}) == [[1], [0], [-1], [-1], [-1]]


def test_her_workbook_comes_back_with_its_scores(grade, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Quiz"], ["id", "text", "score"], ["a", "x", 2], ["b", "y", 0.5], ["c", "z"]):
        book.active.append(row)
    book.create_sheet("Sums")["A1"] = "=SUM(Sheet!C:C)"
    book.save(tmp_path / "q.xlsx")
    said, choices = {"score: 2": "ynn", "score: 0.5": "nyy"}, {"score_column": "score"}
    with pytest.raises(InputError, match=r"end its name with \.xlsx"):
        grade("q.xlsx", "back.csv", said, **choices)
    with pytest.raises(InputError, match="--score_column"):
        grade("q.xlsx", "back.xlsx", said)
    grade("q.xlsx", "back.xlsx", said, **choices)
    back = openpyxl.load_workbook(tmp_path / "back.xlsx")
    assert list(back.active.values)[-1] == ("c", "z", 0.5, "model", None, "score=0.5")
    assert (back.active["D2"].value, back["Sums"]["A1"].value) == ("decided by", "=SUM(Sheet!C:C)")
    assert grade("back.xlsx", "again.xlsx", said, **choices) == [[1, 0], [0, 1], [-1, -1]]
