"""What a student's files come to."""

import json

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.store.submissions import read_original

from .support import zipped

ROSTER = "id,name,email\ns01,Student One,s01@example.edu\ns02,Student Two,s02@example.edu\n"


def notebook(*cells, language="python"):
    def cell(each):
        kind, source, metadata = ("code", each, {}) if isinstance(each, str) else each
        return {"cell_type": kind, "source": source.splitlines(True), "metadata": metadata}

    kernel = {"kernelspec": {"language": language}}
    return json.dumps({"cells": list(map(cell, cells)), "metadata": kernel})


def test_what_cannot_be_read_shares_nothing_and_is_kept(desk):
    files = {
        "1.pdf": "%PDF a",
        "2.pdf": "%PDF a",
        "3.py": "",
        "4.py": "\n",
        "5.py": "x",
        "6.py": "x",
    }
    files |= {"7/a.py": "x", "7/why.docx": "PK", "8/work.zip": zipped({"scan.png": "P"})}
    report = desk.add(files, options=["right"])
    assert [report.noted[note] for note in ("duplicate", "empty")] == [["6"], ["3", "4"]]
    assert report.noted["unreadable"] == ["1", "2", "7", "8"]
    desk.add("id,right\n1,yes\n3,no\n5,yes\n")
    assert [mark for (mark,) in desk.marks().values()] == [1, -1, 0, -1, 1, 1, -1, -1]
    answers = desk.book().answers.tolist()
    assert read_original(desk.course, answers[1], "2.pdf") == b"%PDF a"
    assert read_original(desk.course, answers[7], "work.zip/scan.png") == b"P"
    assert desk.add(files).unchanged == 8
    again = desk.add(files | {"1.pdf": "%PDF b"}, ids="students")
    assert again.changes["Submissions that lose labels"] == ["1"]


def test_the_instructor_can_name_the_files_that_count(desk):
    files = {f"{n}/{name}": f"x = {n}" for n in "ab" for name in ("sum.py", "report.pdf")}
    assert "name those that do with --files" in str(desk.add(files, dry_run=True))
    assert desk.add(files, files=["*.PY"]).noted == {}
    with pytest.raises(InputError, match=r"No student's file fits --files.*'report.pdf'"):
        desk.add(files, files=["*.c"])


@pytest.mark.parametrize("suffix", [".py", ".txt", ".c"])
def test_no_encoding_garbles_another(desk, suffix):
    line, encodings = 'print("café")', ["utf-8", "cp1252", "utf-16", "utf-8-sig"]
    files = {f"{name}{suffix}": line.encode(name) for name in encodings}
    assert desk.add(files, dry_run=True).noted["unreadable"] == ["cp1252"]
    desk.add(files, encoding="cp1252")
    assert desk.texts() == dict.fromkeys(encodings, line)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("for n in (1, 2):\n    %time print(n)", "for n in (1, 2):\n    print(n)"),
        ("if x:\n    !ls", "if x:\n    pass  # !ls"),
        ("names = !ls\nt = %timeit -o -n 10 f(1)", "names = None  # !ls\nt = f(1)"),
        ("%%bash\nfor f in *; do echo $f; done", "# %%bash\n# for f in *; do echo $f; done"),
        ("%%time\nx = 1", "# %%time\nx = 1"),
        ("len?\n??np.load\npip install numpy", "# len?\n# ??np.load\n# pip install numpy"),
        ("!wget \\\n  address\nx = 1", "# !wget \\\n#   address\nx = 1"),
        ("x = (7\n%n)\ny = 7 \\\n    %n", None),
        ("s = '''\n!not a command?\n'''\nok = a != b  # why?", None),
        ("x = '(' # (\n%who", "x = '(' # (\n# %who"),
    ],
)
def test_a_notebook_parses_without_its_magics(desk, cell, expected):
    report = desk.add({"a.ipynb": notebook(cell), "b.ipynb": notebook("%who\ndef f(:")})
    assert (desk.texts()["a"], report.noted) == (f"{expected or cell}\n", {"does not parse": ["b"]})


def test_nbgraders_answers_have_their_prose_and_kernel_and_no_data(desk):
    def files(student, why):
        written = "markdown", why, {"nbgrader": {"solution": True}}
        return {
            f"submitted/{student}/q/q.ipynb": notebook(("markdown", "Add.", {}), "x = 1", written),
            f"submitted/{student}/q/wind.csv": "a,b\n" * 20_000,
            f"submitted/{student}/q/{student}.png": "P",
            f"submitted/{student}/r/r.ipynb": notebook(f"{student} <- x %in% y", language="R"),
        }

    first = desk.add(files("a", "It adds.\n\nOnce.") | files("b", "It's not so."))
    assert (desk.texts()["a"], first.noted) == ("x = 1\n\n# It adds.\n\n# Once.\n", {})
    assert "wind.csv" in str(first)
    assert (desk.book("r").rubric.language, desk.texts("r")["a"]) == ("r", "a <- x %in% y\n")


def test_notebooks_that_differ_only_in_unmarked_prose_are_not_one(desk):
    def cells(code, why):
        return notebook(("markdown", "Why?", {}), code, ("markdown", why, {}))

    files = {
        "a.ipynb": cells("x", "Heat."),
        "b.ipynb": cells("x", "Cold."),
        "c.ipynb": cells("y", "No."),
    }
    desk.add(files)
    assert desk.texts() == {"a": "x\n\n# Heat.\n", "b": "x\n\n# Cold.\n", "c": "y\n"}


def test_data_and_what_was_handed_out_are_no_part_of_a_program(desk):
    files = {f"{n}/sum.py": f"x = '{n}'" for n in "abc"} | {f"{n}/words.txt": "a b" for n in "abc"}
    assert desk.add(files | {"a/out.csv": "1,2", "b/sum.pyc": "\0"}).noted == {}


@pytest.mark.parametrize(
    "installed",
    [
        ["env 3/pyvenv.cfg", "env 3/bin/activate", "env 3/lib/python3.12/site-packages/a.py"],
        ["pyvenv.cfg", "Scripts/pip.exe", "Lib/site-packages/a.py"],
        ["old/bin/activate", "old/lib/python2.7/site-packages/a.py"],
        ["conda/conda-meta/history", "conda/ssl/cert.pem"],
    ],
)
def test_an_environment_is_skipped_under_any_name(desk, installed):
    own = {"main.py": "x = 1"} | dict.fromkeys(installed, "not = = Python")
    files = {"a/main.py": "x = 1", "c/all.zip": zipped(own), "d/venv/mine.py": "y = 2"}
    desk.add(files | {f"b/{name}": text for name, text in own.items()})
    assert desk.texts() == dict.fromkeys("abc", "x = 1") | {"d": "y = 2"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("hw/roster.csv", ROSTER),
        ("hw/export 3.csv", ROSTER),
        ("cs1.csv", ROSTER),
        ("hw/index.tsv", "s01.py\t5\ns02.py\t4\n"),
        ("hw/who.txt", "s01\ns02\n"),
    ],
)
def test_a_list_of_the_class_is_not_a_student(desk, name, content):
    files = {"hw/s01.py": "x", "hw/s02.py": "y", "hw/s03.csv": "name,email\nA,a@example.org\n"}
    report = desk.add(files | {"hw/s04.txt": "Because.", name: content})
    assert list(desk.texts()) == ["s01", "s02", "s03", "s04"]
    assert name.removeprefix("hw/") in str(report)


def test_one_late_students_folder_is_not_taken_for_a_wrapper(desk):
    desk.add({"a/main.py": "x", "b/main.py": "y"})
    desk.add({"b/main.py": "z"})
    assert desk.texts() == {"a": "x", "b": "z"}


@pytest.mark.parametrize(
    "names",
    [
        ["one_student101_question_70_9001_a.py", "two_student102_question_70_9002_a.py"],
        ["one101_question_70_9001_sum.py", "two102_question_70_9002_add.py"],
        ["red_1_101_9004_sum.py", "blue_1_102_9005_sum.py"],
        ["team_1_LATE_101_9004_sum.py", "team_2_102_text.html"],
        ["fall_2024_101_9004_a.py", "spring_2024_102_9005_a.py"],
        ["onestudent_101_9001_20240105_a.py", "twostudent_102_9002_1_a.py"],
    ],
)
def test_canvas_keeps_students_apart(desk, names):
    desk.add(dict(zip(names, "xy", strict=True)))
    assert desk.texts() == {"101": "x", "102": "y"}


def test_canvas_joins_a_quizs_files_and_refuses_one_number_with_two_names(desk):
    desk.add({f"one_student101_question_7{n}_900{n}_a.py": f"x = {n}" for n in (0, 1)})
    assert desk.texts() == {"101": "# a.py\nx = 0\n\n# a.py\nx = 1\n"}
    with pytest.raises(InputError, match=r"'one_101_9001_a.py' and 'two_101_9002_b.py'"):
        desk.add({"one_101_9001_a.py": "x", "two_101_9002_b.py": "y"})


@pytest.mark.parametrize("column", ["id", "student id"])
@pytest.mark.parametrize("order", [1, -1])
def test_ids_that_pandas_wrote_as_floats(desk, column, order):
    sheets = [f"{column},code\n1234,a\n1235,b\n", f"{column},right\n1234.0,yes\n1235.0,no\n"]
    for sheet in sheets[::order]:
        desk.add(sheet)
    assert (desk.marks(), list(desk.students())) == ({"1234": [1], "1235": [0]}, ["1234", "1235"])


def test_other_ids_stay_as_typed(desk):
    ids = ["00123", "123", "1.10", "1.1", "2.0"]
    desk.add("id,code\n" + "".join(f"{key},x\n" for key in ids))
    assert list(desk.owners()) == ids
    with pytest.raises(InputError, match=r"row 2: a spreadsheet has rounded the id '1.23457E\+11'"):
        desk.add("id,code\n1.23457E+11,x\n")


@pytest.mark.parametrize(
    ("language", "name", "code"),
    [
        ("java", "A.java", "class A {\n  public int f(int x) {\n    return x;\n  }\n}"),
        ("cpp", "a.cc", "#include <iostream>\nint main() {\n  std::cout << 1;\n}"),
        ("javascript", "a.js", "function f(x) {\n  const y = [x];\n  return y;\n}"),
        ("c", "a.c", "#include <stdio.h>\nint main() {\n  const int x = 1;\n}"),
    ],
)
def test_a_language_is_known_by_its_suffix_or_its_look_and_is_parsed(desk, language, name, code):
    header = {"a/a.h": "int f();", "a/b.h": "int g();"} if language == "cpp" else {}
    report = desk.add({f"a/{name}": code, f"b/{name}": code + "\n}{("} | header)
    desk.add(f'id,code\na,"{code}"\n', "r.csv")
    assert [fb.read_rubric(desk.course, key).language for key in "qr"] == [language] * 2
    assert report.noted["does not parse"] == ["b"]


def test_a_language_has_other_names(desk):
    desk.add("id,code\na,x\n", language="C++")
    assert desk.book().rubric.language == "cpp"


def test_a_long_program_is_noted_only_if_it_does_not_parse(desk):
    program = "größe = '学生😀'\n" * 200
    said = desk.add({"s1.py": program, "s2.py": program + "def ("})
    assert said.noted == {"does not parse": ["s2"]}
