"""Renaming, merging and deleting questions."""

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.store.results import read_results
from metalearn.feedback.store.submissions import read_original
from metalearn.feedback.workflow.release.releasing import release_question

FIRST = "id,text,slow\na,one,yes\nb,two,no\n"


def test_a_renamed_question_has_all_that_it_had(desk):
    desk.add(FIRST)
    desk.add(FIRST, "r.csv")
    release_question(desk.course, "q", None)
    before = desk.state()
    with pytest.raises(InputError, match="has 'r' already"):
        fb.rename_question(desk.course, "q", "r")
    fb.rename_question(desk.course, "q", " Week  1 ")
    assert (fb.question_ids(desk.course), desk.marks("Week 1")["a"]) == (["Week 1", "r"], [1])
    fb.rename_question(desk.course, "Week 1", "q")
    assert desk.state() == before


def test_a_deleted_question_leaves_nothing(desk):
    desk.add(FIRST)
    before = desk.state()
    desk.add("id,text,slow\na,three,yes\nc,four,\n", "r.csv")
    fb.label(desk.course, "r", "c", {"slow": True})
    fb.adjust(desk.course, "r", "c", points=1)
    release_question(desk.course, "r", None)
    revision = desk.book("r").rubric.revision
    with pytest.raises(InputError, match=r"would delete labels given here \(1\), adjustments"):
        fb.delete_question(desk.course, "r")
    fb.delete_question(desk.course, "r", force=True)
    assert desk.state() == before
    desk.add(FIRST, "r.csv")
    assert desk.book("r").rubric.revision > revision  # A server goes by it.


def test_late_work_is_merged_with_its_grading(desk):
    desk.add(FIRST)
    fb.edit_rubric(desk.course, "q", options=[fb.RubricOption("slow", "Too slow", points=-2)])
    desk.add({"b.txt": "better", "c.txt": "one", "d.pdf": "%PDF"}, "late.zip", options=["sluggish"])
    fb.label(desk.course, "late", "b", {"sluggish": True}, grader="second")
    fb.adjust(desk.course, "late", "b", points=-1)
    fb.import_results(desk.course, desk.file("r.csv", "id,t\nb,pass\n"), question="late")
    before, columns = desk.state(), {"sluggish": "Too slow"}
    tried = fb.merge_questions(desk.course, "late", "q", columns=columns, dry_run=True)
    assert (tried.new, tried.changed, tried.labels, desk.state()) == (2, 1, 1, before)
    assert tried.changes["Labels that change"] == ["b: Too slow to yes"]
    assert tried.changes["Deleted"] == ["the question late"]
    assert fb.merge_questions(desk.course, "late", "q", columns=columns) == tried
    assert (fb.question_ids(desk.course), desk.texts()["b"]) == (["q"], "better")
    assert [desk.scores()[key] for key in "abc"] == [-2, -3, -2]
    assert fb.label_history(desk.course, "q", "b")[-1].grader == "second"
    assert list(read_results(desk.course, "q")) == [desk.book().keys[1]]
    assert read_original(desk.course, int(desk.book().answers[3]), "d.pdf") == b"%PDF"
    assert desk.add(FIRST).changed == desk.add({"d.pdf": "%PDF"}).changed == 0


def test_a_merge_that_would_do_harm_is_refused(desk):
    desk.add("id,student id,text\n1,s1,one\n")
    desk.add("id,student id,text\n1,s2,two\n", "late.csv")
    with pytest.raises(InputError, match="'1' is by 's2' in 'late', and by 's1' in 'q'"):
        fb.merge_questions(desk.course, "late", "q")
    desk.add(FIRST, "r.csv")
    release_question(desk.course, "r", None)
    with pytest.raises(InputError, match="Withdraw it"):
        fb.merge_questions(desk.course, "r", "q")
