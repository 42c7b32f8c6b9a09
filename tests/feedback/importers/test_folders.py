import io
import json
import stat
import zipfile

import pytest

from metalearn import InputError
from metalearn._io import archives
from metalearn.feedback.importers import limits
from metalearn.feedback.records.rubrics import RubricOption
from metalearn.feedback.records.uploads import Person, Work

from .reading import read_uploads

LITTER = {"__MACOSX/._a.py": b"\0", ".DS_Store": b"\0"}
EVALUATIONS = """\
Assignment Submission ID,Question Submission ID,First Name,Last Name,SID,Email,Sections,Score,\
Submission Time,Correct,Loops: off by one,Comments,Adjustment,Comments,Grader,Tags
11,91,Student,A,007,a@example.org,Lab 1,5.0,noon,true,false,false,,,Grader,
12,92,Student,B,,b@example.org,,3.5,noon,false,TRUE,false,0.5,Close,Grader,
12,92,Student,C,009,c@example.org,,3.5,noon,false,TRUE,false,0.5,Close,Grader,
13,93,Student,D,010,d@example.org,,,noon,false,false,false,,,,

Point Values,,,,,,,,,0.0,{sign}2.0,{sign}0.5
Rubric Numbers,,,,,,,,,1,2,3
"""
METADATA = """\
---
submission_11:
  :submitters: &1
  - :name: Student A
    :sid: 007
    :email: a@example.org
  :created_at: 2020-01-02 03:04:05.000000000 Z
  :score: !ruby/object:BigDecimal 18:0.5e1
  :history:
  - :submitters: *1
    :results: {tests: [{name: one}]}
submission_12:
  :submitters:
  - {":name": Student B, ":sid": null}
  - {":name": Student C, ":sid": '009'}
submission_13:
  :submitters:
"""


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def read_zip(tmp_path):
    def read(files, **choices):
        (tmp_path / "hw.zip").write_bytes(zipped(files))
        return read_uploads(tmp_path / "hw.zip", **choices)

    return read


@pytest.fixture(params=["folder", "zip"])
def read(request, tmp_path, read_zip):
    def read_folder(files, **choices):
        for name, data in files.items():
            path = tmp_path / "hw" / name
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                path.write_bytes(data.encode() if isinstance(data, str) else data)
        return read_uploads(tmp_path / "hw", **choices)

    return read_folder if request.param == "folder" else read_zip


def plain(upload):
    """The work, without the fields that the tests of whole imports look at."""
    return tuple(Work(*work[:8]) for work in upload.work)


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": kind, "source": text} for kind, text in cells]})


def test_a_file_for_each_student(read):
    files = {
        "all/00123.py": "x = 1\r\n",
        "all/latin.py": "# coding: latin-1\ns = 'é'\n".encode("latin-1"),
        "all/undeclared.py": b"s = '\xe9'\n",
        "all/scan.pdf": "%PDF",
        "all/void.py": "",
    }
    [upload] = read(files | LITTER, options=["slow"])
    assert (upload.question_id, upload.language) == ("hw", "python")
    assert upload.options == (RubricOption("slow", "slow"),)
    assert plain(upload) == (
        Work("00123", "x = 1\n"),
        Work("latin", "# coding: latin-1\ns = 'é'\n"),
        Work("scan", "", notes=("unreadable: scan.pdf",)),
        Work("undeclared", "", notes=("unreadable: undeclared.py",)),
        Work("void", ""),
    )


def test_a_folder_for_each_student(read):
    files = {
        "a/main.c": "int a;",
        "a/lib/b.h": "int b;\n",
        "a/a.out": b"\x7fELF\0",
        "b/": "",
        "c/work.zip": zipped({"main.c": "int c;", "more.zip": zipped({"d.c": ""})} | LITTER),
        "d/work.zip": "not a zip",
    }
    [upload] = read(files, question="q1")
    assert (upload.question_id, upload.language) == ("q1", "c")
    assert [(w.submission_id, w.text, w.notes) for w in upload.work] == [
        ("a", "// lib/b.h\nint b;\n\n// main.c\nint a;\n", ("several files",)),
        ("b", "", ("no files",)),
        ("c", "int c;", ("unreadable: work.zip/more.zip",)),
        ("d", "", ("unreadable: work.zip",)),
    ]


def test_the_encoding_applies_to_files_that_declare_none(read_zip):
    [upload] = read_zip({"a.py": b"'\xe9'", "b.txt": b"\xe9"}, encoding="cp1252")
    assert [work.text for work in upload.work] == ["'é'", "é"]


def test_a_declared_encoding_wins_and_the_word_coding_declares_none(read_zip):
    declared, undeclared = "# coding: utf-8\ns = 'é'\n", "# My coding task\ns = 'é'\n"
    files = {"a.py": declared.encode(), "b.py": undeclared.encode("cp1252")}
    assert [w.text for w in read_zip(files, encoding="cp1252")[0].work] == [declared, undeclared]
    source = "def load(path, encoding=None):\n    pass\n"
    assert read_zip({"a.py": source})[0].work[0].text == source


def test_an_argument_named_encoding_declares_none(read_zip):
    plain, accented = "file = open(f, encoding=enc)\n", "open(f, encoding=enc)\ns = 'é\ufffd'\n"
    files = {"a.py": plain.encode(), "b.py": accented.encode()}
    assert [w.text for w in read_zip(files, encoding="cp1252")[0].work] == [plain, accented]


def test_a_program_that_is_not_in_the_given_encoding_is_unreadable(read_zip):
    [upload] = read_zip({"a.py": b"s = '\x81'\n", "b.py": b"s = 1\n"}, encoding="cp1252")
    assert [(w.text, w.notes) for w in upload.work] == [
        ("", ("unreadable: a.py",)),
        ("s = 1\n", ()),
    ]
    assert upload.notes[-1].endswith("give --encoding a value such as cp1252: 'a.py'.")


def test_canvas(read):
    page = (
        "<html><head><title>Sum: Student B</title><style>p {}</style></head><body>\n"
        "<h1>Sum: Student B</h1><p>if a &lt; <b>b</b>:<br>&nbsp;&nbsp;pass</p>\n"
        "<pre>def f():\n    pass</pre></body></html>"
    )
    files = {
        "astudent_LATE_101_9001_sum_1_2.py": "a",
        "astudent_LATE_101_9002_util.py": "b",
        "bstudent_102_text.html": page,
        "LATE_anon_x7Yz1_9003_sum.py": "c",
        "anon_12345_9004_not_LATE_sum.py": "d",
        "other.txt": "e",
    }
    [upload] = read(files)
    assert {w.submission_id: (w.text, w.name, w.notes) for w in upload.work} == {
        "101": ("# sum_1_2.py\na\n\n# util.py\nb\n", "astudent", ("late", "several files")),
        "102": ("if a < b:\n  pass\ndef f():\n    pass", "bstudent", ()),
        "anon_x7Yz1": ("c", "", ("late",)),
        "anon_12345": ("d", "", ()),
    }
    assert upload.notes == ("Read as Canvas's submissions.", "Left out: 'other.txt'.")


def test_numbered_files_are_not_taken_for_canvas(read_zip):
    [upload] = read_zip({f"hw_1_{i}_sum.py": "x" for i in range(3)})
    assert [work.submission_id for work in upload.work] == [f"hw_1_{i}_sum" for i in range(3)]


def test_moodle(read):
    files = {
        "Student Á_31_assignsubmission_file_/sum.py": "a",
        "Student B_32_assignsubmission_file/sum.py": "b",
        "Student C_33_assignsubmission_file_my_sum.pdf": "c",
        "Student D_34_assignsubmission_onlinetext/onlinetext.html": "<p>One.</p><p>Two.</p>",
    }
    assert plain(*read(files)) == (
        Work("32", "b", name="Student B"),
        Work("33", "", name="Student C", notes=("unreadable: my_sum.pdf",)),
        Work("34", "One.\nTwo.", name="Student D"),
        Work("31", "a", name="Student Á"),
    )


@pytest.mark.parametrize("beside", [{}, {"source/ps1/p.ipynb": "{}"}])
def test_nbgrader(read, beside):
    cells = ("markdown", "Add."), ("code", ["%time\n", "x = 1"]), ("code", "y = 2")
    files = {
        "submitted/s1/ps1/p.ipynb": notebook(*cells),
        "submitted/s1/ps1/timestamp.txt": "noon",
        "submitted/s1/ps1/.ipynb_checkpoints/p.ipynb": notebook(),
        "submitted/s1/ps2/p.ipynb": "[1]",
        "submitted/s2/ps1/": "",
    }
    first, second = read(files | beside)
    assert (first.question_id, first.language, second.question_id) == ("ps1", "python", "ps2")
    assert plain(first) == (
        Work("s1", "# %time\nx = 1\n\ny = 2\n", "s1"),
        Work("s2", "", "s2", notes=("no files",)),
    )
    assert second.work[0].notes == ("unreadable: p.ipynb",)


def test_gradescope_submissions(read):
    files = {"submission_metadata.yml": METADATA} | {f"submission_{i}/a.py": "x" for i in (11, 12)}
    [upload] = read({f"assignment_5_export/{name}": text for name, text in files.items()} | LITTER)
    assert plain(upload) == (
        Work("11", "x", "007", "Student A", "a@example.org"),
        Work("12", "x", "", "Student B"),
        Work("13", "", notes=("no files",)),
    )
    assert upload.work[1].partners == (Person("009", "Student C"),)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ("a:\n  b: [\n", "line 3: malformed YAML"),
        ("- a\n", "does not list submissions"),
        ("a: " + "[" * 500 + "]" * 500, "more levels of nesting"),
    ],
    ids=["malformed", "list", "deep"],
)
def test_bad_metadata(read_zip, metadata, message):
    with pytest.raises(InputError, match=f"submission_metadata.yml.*{message}"):
        read_zip({"submission_metadata.yml": metadata, "submission_1/a.py": "x"})


def test_aliases_in_metadata_do_not_multiply(read_zip):
    levels = "".join(f"  k{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
    metadata = f"submission_1:\n  k0: &a0 x\n{levels}  :submitters: *a60\n"
    [upload] = read_zip({"submission_metadata.yml": metadata, "submission_1/a.py": "x"})
    assert plain(upload) == (Work("1", "x"),)


@pytest.mark.parametrize("sign", ["", "-"])
def test_gradescope_evaluations(read_zip, tmp_path, sign):
    table = EVALUATIONS.format(sign=sign)
    files = {"Quiz/1_Sum.csv": table, "Quiz/2_Max.csv": table} | LITTER
    first, second = read_zip(files)
    assert (first.question_id, second.question_id, first.base_points) == ("1_Sum", "2_Max", 5)
    assert first.options == (
        RubricOption("Correct", "Correct"),
        RubricOption("Loops: off by one", "off by one", "Loops", points=-2),
        RubricOption("Comments", "Comments", points=-0.5),
    )
    assert [(*w[:4], list(w.marks.values()), w.groups) for w in first.work] == [
        ("11", None, "007", "Student A", [True, False, False], {"Sections": "Lab 1"}),
        ("12", None, "", "Student B", [False, True, False], {}),
        ("13", None, "010", "Student D", [], {}),
    ]
    (tmp_path / "1_Sum.csv").write_text(table)
    assert read_uploads(tmp_path / "1_Sum.csv") == read_zip(files, question="1_Sum") == [first]


def test_older_evaluations(read_zip):
    table = "Assignment Submission ID,Name,SID,Score,Slow,Slow,Grader\n5,Student A,1,2,true,{},G\n"
    [upload] = read_zip({"1_Sum.csv": table.format("false")})
    assert plain(upload) == (
        Work("5", None, "1", "Student A", marks={"Slow": True, "Slow (2)": False}),
    )
    assert upload.base_points is None
    with pytest.raises(InputError, match=r"1_Sum\.csv, row 2: 'half' in the column 'Slow'"):
        read_zip({"1_Sum.csv": table.format("half")})


def test_paths_and_links_lead_nowhere(tmp_path, read_zip):
    (tmp_path / "outside.txt").write_text("private")
    link = zipfile.ZipInfo("c.py")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    [upload] = read_zip({"../../a.py": "a", "/b.py": "b", link: "outside.txt"})
    unreadable = Work("c", "", notes=("unreadable: c.py",))
    assert plain(upload) == (Work("a", "a"), Work("b", "b"), unreadable)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hw.zip", "outside.txt"]
    (tmp_path / "hw").mkdir()
    (tmp_path / "hw/c.py").symlink_to(tmp_path / "outside.txt")
    (tmp_path / "hw/loop").symlink_to(tmp_path)
    looped = Work("loop", "", notes=("unreadable: loop",))
    assert plain(*read_uploads(tmp_path / "hw")) == (unreadable, looped)


@pytest.mark.parametrize(
    ("limit", "what"),
    [
        ("MEMBERS", "files"),
        ("DEPTH", "levels"),
        ("UNPACKED_BYTES", "unpacked"),
        ("TEXT_CHARACTERS", "char"),
    ],
)
def test_limits(read, monkeypatch, limit, what):
    monkeypatch.setattr(limits if limit == "TEXT_CHARACTERS" else archives, f"MAX_{limit}", 1)
    with pytest.raises(InputError, match=f"hw.* has more {what}.* than the limit of 1"):
        read({"a/a.py": "x", "b/b.py": "y"})


def test_one_large_file_does_not_stop_the_import(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 3)
    [upload] = read({"a.py": "x", "b.py": "x = 1"})
    assert plain(upload) == (Work("a", "x"), Work("b", "", notes=("unreadable: b.py",)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("hw.zip", zipped({"a.py": "x"})[:-9], "not a complete zip"),
        ("hw.zip", zipped(LITTER), "has no files"),
        ("hw.zip", zipped({"a.py": "x"}, zipfile.ZIP_BZIP2), "unusual compression"),
        ("hw.zip", zipped({"questions.jsonl": "", "submissions.jsonl": ""}), "unpacked folder"),
        ("hw.tar.gz", b"\x1f\x8b", "not a zip archive; unpack it"),
    ],
    ids=list(range(5)),
)
def test_archives_that_cannot_be_read(tmp_path, name, content, message):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        read_uploads(tmp_path / name)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_uploads(tmp_path / name)
