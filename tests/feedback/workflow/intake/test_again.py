"""Importing again, seeing it first, and taking it back."""

import pytest

from metalearn import InputError, feedback as fb

FIRST = "id,name,text,slow,wrong\na,Student A,one,yes,no\nb,Student B,two,no,no\n"
LATE = "id,email,text,slow,long\nb,b@example.edu,three,,\na,,one,no,\nc,,four,yes,yes\n"
NEW = {"columns": {"long": "new"}}


def rename(desk, **names):
    options = [o._replace(name=names.get(o.option_id, o.name)) for o in desk.book().rubric.options]
    fb.edit_rubric(desk.course, "q", options=options)


def test_a_column_finds_its_option_by_any_name_that_it_has_had(desk):
    desk.add("id,text\na,one\n")
    fb.edit_rubric(desk.course, "q", options=[fb.RubricOption("o1", "Too slow", points=-2)])
    rename(desk, o1="Quadratic")
    rename(desk, o1="Inefficient")
    for key, column in zip("bcde", ("too slow", "Quadratic", "INEFFICIENT", "O1"), strict=True):
        desk.add(f"id,text,{column}\n{key},{key},yes\n")
    assert list(desk.scores().values())[1:] == [-2] * 4
    with pytest.raises(InputError, match="'Too slow' and 'Quadratic' are both the option"):
        desk.add("id,Too slow,Quadratic\na,yes,no\n")


def test_a_removed_options_column_makes_no_twin(desk):
    desk.add("id,text\na,one\n")
    options = [fb.RubricOption("o1", "Too slow"), fb.RubricOption("o2", "Wrong")]
    fb.edit_rubric(desk.course, "q", options=options)
    fb.edit_rubric(desk.course, "q", options=options[1:])
    report = desk.add("id,Too slow\na,yes\n")
    assert report.changes == {"Removed options, whose marks do not count": ["Too slow"]}
    assert desk.marks() == {"a": [-1]}
    fb.edit_rubric(desk.course, "q", options=options)
    assert desk.marks() == {"a": [1, -1]}


def test_a_name_that_has_gone_to_another_option_is_asked_about(desk):
    desk.add(FIRST)
    rename(desk, slow="quadratic", wrong="slow")
    with pytest.raises(InputError, match=r"'slow' could be any of .* Say which with --columns"):
        desk.add("id,slow\nb,yes\n")
    desk.add("id,slow\nb,yes\n", columns={"slow": "quadratic"})
    assert desk.marks()["b"] == [1, 0]
    with pytest.raises(InputError, match="has no option 'fast' for --columns"):
        desk.add("id,slow\nb,yes\n", columns={"fast": "quadratic"})


def test_signs_tell_options_apart(desk):
    desk.add("id,text,x < 0\na,one,yes\n")
    desk.add("id,x > 0\na,no\n", columns={"x > 0": "new"})
    assert desk.marks() == {"a": [1, 0]}


@pytest.mark.parametrize("cell", ["yes", ""])
def test_a_new_column_reopens_no_answer_unless_she_says_so(desk, cell):
    desk.add(FIRST)
    before, late = desk.state(), f"id,text,slow,Late\nc,three,no,{cell}\n"
    with pytest.raises(InputError, match=r"no option 'Late'.* 'Late=new' adds it, 'Late=none'"):
        desk.add(late)
    assert desk.state() == before
    desk.add(late, "late.csv")
    with pytest.raises(InputError, match="no option 'Late'"):
        fb.merge_questions(desk.course, "late", "q")
    fb.merge_questions(desk.course, "late", "q", columns={"Late": "none"})
    desk.add(late, columns={"late": "none"})
    assert desk.marks() == {"a": [1, 0], "b": [0, 0], "c": [0, -1]}
    desk.add(late, options=["slow", "Late"])
    assert desk.marks()["c"] == [0, -1, 1 if cell else -1]


def test_the_first_sheet_does_not_put_a_resubmission_back(desk):
    desk.add(FIRST)
    desk.add("id,text\nb,better\n")
    fb.label(desk.course, "q", "b", {"slow": True})
    before = desk.state()
    for again in (FIRST, "id,slow,wrong\nb,no,no\n", "id,text\nb,\n"):
        assert list(desk.add(again).changes.values()) == [["b"]]
    assert desk.state() == before
    desk.add(FIRST, revert=True)
    assert (desk.texts()["b"], desk.marks()["b"]) == ("two", [0, 0])


@pytest.mark.parametrize("end", ["\n", "\r\n", " \n\n"])
def test_a_final_newline_is_no_change(desk, end):
    desk.add(FIRST)
    assert desk.add({"a.txt": "one" + end, "b.txt": "two"}).unchanged == 2
    assert desk.marks()["a"] == [1, 0]


def test_a_dry_run_names_what_the_import_then_does(desk):
    desk.add(FIRST)
    before, tried = desk.state(), desk.add(LATE, **NEW, dry_run=True)
    assert desk.state() == before
    assert tried.changes == {
        "New submissions": ["c"],
        "Submissions with another text": ["b"],
        "Submissions that lose labels": ["b"],
        "Labels that change": ["a: slow to no"],
        "New options": ["long [+0]"],
        "Students with new details": ["b (Student B) is now b (Student B, b@example.edu)"],
        "New students": ["c"],
    }
    assert desk.add(LATE, **NEW) == tried


def test_a_dry_run_makes_no_course(desk):
    (report,) = fb.import_work(desk.folder / "new", desk.file("q.csv", FIRST), dry_run=True)
    assert (report.new, (desk.folder / "new").exists()) == (2, False)


@pytest.mark.parametrize("name", ["q.csv", "late.csv"])
def test_undo_restores_every_row(desk, name):
    desk.add(FIRST)
    fb.label(desk.course, "q", "b", {"wrong": True})
    before = desk.state()
    desk.add(LATE, name, prompt="Count.", **NEW)
    desk.add(LATE, name)  # A repeat changes nothing, and so is not the last import.
    assert fb.undo_import(desk.course) == f"import of {name}"
    assert desk.state() == before
    with pytest.raises(InputError, match="no import to undo"):
        fb.undo_import(desk.course)


def test_undo_keeps_later_work_or_asks(desk):
    desk.add(FIRST)
    desk.add(LATE, **NEW)
    numbers = set(desk.book().answers.tolist())
    fb.label(desk.course, "q", "a", {"wrong": True})
    rename(desk, slow="quadratic")
    fb.label(desk.course, "q", "c", {"wrong": True})
    with pytest.raises(InputError, match=r"would delete work done since: labels given here \(1\)"):
        fb.undo_import(desk.course)
    assert "c" in desk.marks()
    fb.undo_import(desk.course, force=True)
    assert desk.marks() == {"a": [1, 1], "b": [0, 0]}
    assert [option.name for option in desk.book().rubric.options] == ["quadratic", "wrong"]
    desk.add("id,text\nd,five\n")
    assert desk.book().answers[-1] > max(numbers)  # An old prediction cannot be taken for its.


def test_undo_does_not_bring_back_a_replaced_link(desk):
    desk.add("id,text\na,one\n")
    desk.add("id,text\nb,two\n", "r.csv")
    link = desk.students()["a"].token
    fb.merge_students(desk.course, "a", "b")
    fb.revoke(desk.course, student="b")
    fb.undo_import(desk.course)
    assert (desk.owners(), desk.students()["a"].token != link) == ({"a": "a"}, True)
