import csv
import io
import json
import zipfile

import openpyxl
import pytest

from metalearn import InputError
from metalearn._io import archives
from metalearn.feedback.importers import limits, uploads as upload_module
from metalearn.feedback.records.rubrics import RubricOption
from metalearn.feedback.records.uploads import Work

from .reading import read_uploads

CODE = '    def f(x):\n\treturn x, "é;"\n'
ROWS = [
    ["id", "Name", "code", "off by one", "No return", "section", "Score"],
    ["00123", "Student A", CODE, "1", "no", "1", "1"],
    ["00124", "Student B", "print(x)", "FALSE", " Y ", "0", "0"],
    ["7", "", "", "", "", "", ""],
]
WORK = (
    Work(
        "00123",
        CODE,
        "",
        "Student A",
        "",
        {"off by one": True, "No return": False},
        {"section": "1"},
    ),
    Work(
        "00124",
        "print(x)",
        "",
        "Student B",
        "",
        {"off by one": False, "No return": True},
        {"section": "0"},
    ),
    Work("7", ""),
)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.fixture
def read(tmp_path):
    def read(content, **choices):
        path = tmp_path / "quiz.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_uploads(path, **choices)

    return read


def option_ids(upload):
    return [option.option_id for option in upload.options]


def test_a_clean_sheet(read):
    [upload] = read(as_csv(ROWS))
    assert (upload.question_id, upload.language, upload.work) == ("quiz", "python", WORK)
    assert upload.options == tuple(RubricOption(name, name) for name in ROWS[0][3:5])
    assert upload.notes == (
        "Options: 'off by one', 'No return'.",
        "Ids are from 'id'. Answers are from 'code'.",
        "Students' details: 'Name'.",
        "Not options, and kept as groups: 'section'.",
        "Left out as scores, unless --score_column names one: 'Score'.",
    )


@pytest.mark.parametrize(
    "content",
    [
        as_csv(ROWS, delimiter=";"),
        as_csv(ROWS, delimiter="\t"),
        as_csv(ROWS, quoting=csv.QUOTE_ALL),
        as_csv(ROWS, lineterminator="\n").replace("\n", "\r"),
        "sep=;\n" + as_csv(ROWS, delimiter=";"),
        "\ufeff" + as_csv(ROWS),
        as_csv([["Quiz 3, by id", ""], [], *ROWS]),
        as_csv([ROWS[0], [], ROWS[1], [""] * 7, *ROWS[2:], [" "]]),
        as_csv([[" ID ", "NAME", "Text", *ROWS[0][3:]], *ROWS[1:]]),
        as_csv([[str(i or ""), *row, ""] for i, row in enumerate(ROWS)]),
        as_csv([*ROWS[:2], ROWS[0], *ROWS[2:], ["Total:", "", "", "14", "2"]]),
        as_csv([*ROWS[:3], ["7", "", ""]]),
    ],
    ids=list(range(12)),
)
def test_untidy_sheets_read_like_the_clean_one(read, content):
    assert read(content)[0].work == WORK


def test_spaces_after_commas(read):
    [upload] = read('id, text, wrong\na, "one, two", yes\n')
    assert upload.work == (Work("a", "one, two", marks={"wrong": True}),)


def test_spellings_of_marks(read):
    cells = ["1.0", "1E+00", "True", "WAHR", "✔️", "0,00", "n", "✗", "NA", ""]
    [upload] = read(as_csv([["id", "wrong"], *enumerate(cells)]))
    assert [w.marks.get("wrong") for w in upload.work] == [True] * 5 + [False] * 3 + [None] * 2


def test_a_large_text_leaves_the_csv_module_as_it_was(read):
    before, text = csv.field_size_limit(), "x = 1\n" * 50_000
    assert read(as_csv([["id", "text"], ["a", text]]))[0].work[0].text == text
    assert csv.field_size_limit() == before


def test_blank_columns_are_options_unless_their_name_says_otherwise(read):
    [upload] = read("id,text,wrong,slow,Comments,Points (of 5),email\na,Heat rises.,yes,,,,\n")
    assert (option_ids(upload), upload.language) == (["wrong", "slow"], "text")
    assert "Wholly blank, and taken as options not yet graded: 'slow'." in upload.notes
    assert "Never marked no, so the model will not say yes: 'wrong'." in upload.notes


def test_choices_override_the_guesses(read):
    [upload] = read(as_csv(ROWS), options=["score", "no_return"], question="q", language="C")
    assert (upload.question_id, upload.language) == ("q", "c")
    assert upload.work[0].marks == {"Score": True, "No return": False}
    assert upload.work[0].groups == {"off by one": "1", "section": "1"}
    with pytest.raises(InputError, match="no column 'slow' for --options; it has 'id', 'Name'"):
        read(as_csv(ROWS), options=["slow"])
    with pytest.raises(InputError, match="'code' cannot be a rubric option"):
        read(as_csv(ROWS), options=["code"])


def test_a_roster_has_no_text(read):
    [upload] = read("id,SID,First Name,Last Name,E-mail,lab\ns1,007,Student,A,a@example.org,Tue\n")
    assert upload.work == (
        Work("s1", None, "007", "Student A", "a@example.org", {}, {"lab": "Tue"}),
    )
    assert (upload.options, upload.language) == ((), "")


def test_a_question_column_splits_the_sheet(read):
    content = "question,id,text,prompt,a,b\nq1,s,int n = 0;,Count.,1,\nq2,s,Because.,,,0\n"
    assert [(u.question_id, option_ids(u), u.prompt, u.language) for u in read(content)] == [
        ("q1", ["a"], "Count.", "c"),
        ("q2", ["b"], "", "text"),
    ]
    assert read(content, question="q2") == read(content)[1:]
    with pytest.raises(InputError, match="no question 'q3'; it has 'q1', 'q2'"):
        read(content, question="q3")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,text\na,"x\ny"\nb,z\na,z\n', r"row 4 \(line 5\): the id 'a' is repeated from row 2"),
        ("Quiz\nid,text,w\na,x,1\nb,x,maybe\nc,x,0\n", "row 4: 'maybe' in the column 'w' is not"),
        ("id,text,w\na,t,x\nb,t,\n", "row 2: 'x' in the column 'w' is not a mark"),
        ("id,text\n,x\n", "row 2: the 'id' cell is empty"),
        ("id,text\na,f(x, y)\n", r"row 2: ' y\)' stands past the header's 2 columns"),
        ("id,text\na,if x:\n    pass\n", "row 3: the row ends before its 'text' cell"),
        ('id,text\na,"x\nb,y\n', "row 2: a quoted cell does not end"),
        ("id,text,w,W\na,x,1,0\n", "two columns named 'W'"),
        ("who,text\na,x\n", "has no header"),
        ("", "has no header"),
        ("id,text\n\n", "has no rows"),
        (b"id,text\na,caf\xe9\n", "line 2: not UTF-8 text; save it as CSV UTF-8, or give --enc"),
        (b"PK\x03\x04 cut short", "not a complete zip"),
        (b"\xd0\xcf\x11\xe0", "old or protected workbook"),
    ],
)
def test_errors_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"quiz.csv.*{message}"):
        read(content)


def test_encodings(read):
    for encoding in ("cp1252", "utf-16"):
        assert read(as_csv(ROWS).encode(encoding), encoding=encoding)[0].work == WORK
    with pytest.raises(InputError, match="unknown encoding 'ansi-ish'"):
        read("", encoding="ansi-ish")


@pytest.mark.parametrize(
    ("limit", "what"),
    [("ROWS", "rows"), ("CELLS", "cells"), ("OPTIONS", "options"), ("SHEET_BYTES", "bytes")],
)
def test_limits(read, monkeypatch, limit, what):
    monkeypatch.setattr(upload_module if limit == "SHEET_BYTES" else limits, f"MAX_{limit}", 1)
    with pytest.raises(InputError, match=f"more {what} than the limit of 1"):
        read(as_csv(ROWS))


def test_a_workbook_shows_its_cells_as_typed(tmp_path):
    path = tmp_path / "quiz.xlsx"
    rows = [
        ["Quiz 3"],
        ROWS[0],
        [123, "Student A", CODE.replace("\n", "_x000D_\n"), True, "no", 1, 1],
        [],
        ["00124", "Student B", "print(x)", 0.0, 1, 0, 0],
        [7.0],
    ]
    book = as_workbook(path, Notes=[["Read me"]], Marks=rows, Roster=[["id", "name"], [1, "A"]])
    book["Marks"]["A3"].number_format = "00000"
    book.save(path)
    [upload] = read_uploads(path)
    assert (upload.question_id, upload.work) == ("quiz", WORK)
    assert upload.notes[-1] == "Sheets left out: 'Roster'."


def test_worksheets_are_questions(tmp_path):
    path, other = tmp_path / "exam.xlsx", [["id", "text", "slow"], ["a", "x", 1]]
    as_workbook(path, Q1=ROWS, Q2=other)
    uploads = read_uploads(path, options=["slow", "No return"])
    assert {u.question_id: option_ids(u) for u in uploads} == {"Q1": ["No return"], "Q2": ["slow"]}
    as_workbook(path, Q1=ROWS, Q2=[*other, other[1]])
    with pytest.raises(InputError, match="sheet 'Q2', row 3: the id 'a' is repeated from row 2"):
        read_uploads(path)


def test_damaged_and_inflated_workbooks(tmp_path, monkeypatch):
    path = tmp_path / "quiz.xlsx"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(1 << 20))
    with pytest.raises(InputError, match="not a readable xlsx workbook"):
        read_uploads(path)
    monkeypatch.setattr(archives, "RATIO_FROM_BYTES", 1 << 19)
    with pytest.raises(InputError, match="times its size; the limit is 200"):
        read_uploads(path)


def test_the_json_lines_layout(tmp_path):
    options = [{"option_id": key, "item": "Loops", "name": key.upper()} for key in "ab"]
    question = {"exam": "e", "prompt": "Add.", "language": "Python", "options": options}
    answer = {"question_id": "q", "student_id": "s", "text": "pass"}

    def write(name, *records):
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))

    write("questions.jsonl", question | {"question_id": "q"}, question | {"question_id": "r"})
    with pytest.raises(FileNotFoundError, match=r"has no submissions\.jsonl"):
        read_uploads(tmp_path)
    answers = answer | {"submission_id": "01", "labels": ["b"]}, answer | {"submission_id": 2}
    write("submissions.jsonl", *answers)
    [upload] = read_uploads(tmp_path)
    assert upload.work == (
        Work("01", "pass", "s", marks={"a": False, "b": True}),
        Work("2", "pass", "s"),
    )
    assert upload.options[0] == RubricOption("a", "A", "Loops")
    assert (upload.question_id, upload.prompt, upload.language) == ("q", "Add.", "python")
    assert upload.notes == ("Left out for having no submissions: 'r'.",)
    assert read_uploads(tmp_path / "submissions.jsonl", options=["b"])[0].work[0].marks == {
        "b": True
    }
    write("submissions.jsonl", answer | {"submission_id": 1, "labels": ["z"]})
    with pytest.raises(InputError, match="line 1: the rubric of 'q' has no option 'z'"):
        read_uploads(tmp_path)
