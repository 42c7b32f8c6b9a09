"""Work of many files, and the starter code in it."""

import pytest

from metalearn import InputError, feedback as fb

from .test_files import notebook

STARTER = {"given/util.py": "def helper():\n    pass\n", "given/main.py": "pass\n"}


def projects(**mains):
    files = {f"{key}/util.py": "def helper():\r\n    pass" for key in mains}
    return files | {f"{key}/main.py": text for key, text in mains.items()}


@pytest.mark.parametrize(("name", "choices"), [("b.py", {"files": ["a.py"]}), ("b.json", {})])
def test_labels_are_shared_only_if_all_the_work_is_the_same(desk, name, choices):
    files = {f"{key}/a.py": "x = 1" for key in "pqr"} | {"p/a.pyc": "\0"}
    files |= {f"p/{name}": "1", f"q/{name}": "2", f"r/{name}": "1\n"}
    assert desk.add(files, options=["slow"], **choices).noted == {"duplicate": ["r"]}
    fb.label(desk.course, "q", "p", {"slow": True})
    before = desk.state()
    assert (desk.add(files, **choices).unchanged, desk.state()) == (3, before)
    desk.add("id,text\nz,other\n", "r.csv")
    fb.merge_questions(desk.course, "q", "r")
    assert desk.marks("r") == {"z": [-1], "p": [1], "q": [-1], "r": [1]}


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".html", '<p class="{}">Hello</p>'.format),
        (".ipynb", lambda why: notebook("x = 1", ("markdown", why, {}))),
    ],
)
def test_late_work_is_no_copy_if_it_differs_beside_its_text(desk, suffix, content):
    for key, part in zip("abc", ("heat", "cold", "heat"), strict=True):
        report = desk.add({key + suffix: content(part)})
    assert report.noted == {"duplicate": ["c"]}


def test_importing_again_parts_what_a_stored_course_took_for_copies(desk):
    desk.add({"p/a.py": "x = 1", "q/a.py": "x = 1"}, options=["slow"])
    fb.label(desk.course, "q", "q", {"slow": True})
    files = {
        f"{key}/{name}": text for key in "pq" for name, text in [("a.py", "x = 1"), ("b.py", key)]
    }
    report = desk.add(files, files=["a.py"])
    assert (desk.marks(), report.changes["Submissions that lose labels"]) == (
        {"p": [-1], "q": [1]},
        ["p"],
    )


def test_starter_code_is_set_aside_even_after_grading(desk):
    files = projects(a="x = 1", b="x = 2", c="pass", d="pass")
    desk.add(files, options=["slow"])
    fb.label(desk.course, "q", "a", {"slow": True})
    report = desk.add(files, starter=desk.file("starter.zip", STARTER))
    assert desk.texts() == {"a": "x = 1", "b": "x = 2", "c": "", "d": ""}
    assert (report.noted["only starter code"], desk.marks()["a"]) == (["c", "d"], [1])
    fb.label(desk.course, "q", "c", {"slow": True})
    assert desk.marks()["d"] == [-1]
    with pytest.raises(InputError, match="--starter is for students' own files"):
        desk.add("id,text\na,x\n", starter=desk.folder / "starter.zip")


def test_twenty_files_of_80_kb_are_read(desk):
    files = {f"{key}/m{n}.py": f"{key} = 1\n" * 700 for key in "ab" for n in range(20)}
    assert desk.add(files).noted == {"several files": ["a", "b"]}
    assert len(desk.texts()["a"]) > 80_000
