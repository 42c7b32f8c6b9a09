"""What students see, and what they say back."""

import re

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.pages.rendering import standalone
from metalearn.feedback.records.uploads import Upload, Work
from metalearn.feedback.store.releases import (
    changed_since_release,
    released_students,
    student_feedback,
)
from metalearn.feedback.workflow.intake.importing import add_uploads
from metalearn.feedback.workflow.release import disputes
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import open_disputes, respond, responses_to, seen, token


def test_no_question_is_released_if_one_cannot_be(decided):
    add_uploads(decided, [Upload("later", (Work("0", "y"),))], "sheet")
    with pytest.raises(InputError, match="'later' has no options"):
        fb.release(decided)
    assert not released_students(decided)


def test_students_see_only_what_was_released(decided):
    assert seen(decided, 0) == []
    fb.label(decided, "q", "0", {"b": True})
    assert release_question(decided, "q", None) == ("q", 12, 2)
    fb.label(decided, "q", "0", {"a": False})
    (own,) = seen(decided, 0)
    assert (own.text, own.score, own.source) == ("x = 0", 2, "model")
    remarks = [(r.text, r.source) for r in own.remarks]
    assert remarks == [("Count again.", "model"), ("No base case", "human")]
    (deferred,) = seen(decided, 11)
    assert (deferred.remarks, deferred.pending, deferred.score) == ([], ["Off by one"], None)
    with pytest.raises(LookupError):
        respond(decided, 1, "0", "a", False)
    with pytest.raises(LookupError):
        student_feedback(decided, decided.token)
    fb.withdraw(decided, question="q")
    assert seen(decided, 0) == []


def test_a_disagreement_waits_until_it_is_resolved_or_taken_back(decided):
    release_question(decided, "q", None)
    for i in "012":
        respond(decided, i, i, "a", False, "It is right")
    respond(decided, 1, "1", "a", True)
    (thread,) = disputes.threads(decided, "q", "2")
    disputes.write(decided, "q", "2", thread.last, "reply", "Try n = 0.", "me")
    assert [key for key, _ in open_disputes(decided, "q")] == ["0"]
    assert responses_to(seen(decided, 2)[0]) == {"a": (False, "It is right", True, "Try n = 0.")}


def test_a_release_is_out_of_date_after_a_label_or_an_edit(half_labelled):
    for change in (
        lambda: fb.label(half_labelled, "q", "0", {"a": False}),
        lambda: fb.edit_rubric(half_labelled, "q", base_points=3),
    ):
        release_question(half_labelled, "q", None)
        assert not changed_since_release(half_labelled, fb.read_rubric(half_labelled, "q"))
        change()
        assert changed_since_release(half_labelled, fb.read_rubric(half_labelled, "q"))


def test_in_prose_a_page_marks_the_sentence_that_matters_and_never_the_whole(course):
    reasons = "Heavy things always sink.", "It is less dense than water."
    texts = [f"I tried block {n}. {reasons[n % 2]} That is my answer." for n in range(20)]
    work = (
        Work(str(n), text, marks={"a": n % 2 == 0}) for n, text in enumerate([*texts, reasons[0]])
    )
    upload = Upload("prose", tuple(work), (fb.RubricOption("a", "By weight"),), language="text")
    add_uploads(course, [upload], "sheet")
    release_question(course, "prose", None)

    def marked(key):
        student, works = student_feedback(course, token(course, key))
        return re.findall(
            "<mark>(.*?)</mark>", standalone("student.html", student=student, works=works)
        )

    assert (set(marked(0)), marked(1), marked(20)) == ({reasons[0]}, [], [])
