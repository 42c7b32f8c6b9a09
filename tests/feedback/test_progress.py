"""What tells the instructor where a question stands."""

import json

import numpy as np
import pytest

from metalearn import feedback as fb
from metalearn.feedback.exports import gradescope_files
from metalearn.feedback.gradebook import store_assessment
from metalearn.feedback.intake import add_uploads
from metalearn.feedback.records import NO, OPEN, Assessment, Upload, Work
from metalearn.feedback.releases import changed_since_release, release_question
from metalearn.feedback.web.home import Progress, progress


@pytest.fixture
def course(tmp_path):
    """Forty answers, of which thirty are labelled, and nobody has the second option."""
    options = fb.RubricOption("a", "Common"), fb.RubricOption("b", "Rare")
    work = (
        Work(str(n), f"answer {n}", marks={"a": n % 2 == 0, "b": False} if n < 30 else {})
        for n in range(40)
    )
    with fb.Course(tmp_path, create=True) as course:
        add_uploads(course, [Upload("q", tuple(work), options)], "a test")
        yield course


def test_an_option_that_nobody_has_is_named_for_holding_back_the_rest(course):
    book = fb.read_gradebook(course, "q")
    decision = np.tile([NO, OPEN], (40, 1))
    said = Assessment(0.0 * decision, decision, -decision, book.order, {})
    store_assessment(course, book.rubric, book.answers, book.marks, said)
    assert progress(fb.read_gradebook(course, "q")) == Progress(30, 0, 10, 0.5, ("Rare",))
    fb.label(course, "q", "0", {"b": True})
    assert not progress(fb.read_gradebook(course, "q")).untaught


def test_a_release_is_out_of_date_after_a_label_or_an_edit(course):
    for change in (
        lambda: fb.label(course, "q", "0", {"a": False}),
        lambda: fb.edit_rubric(course, "q", base_points=3),
    ):
        release_question(course, "q", None)
        assert not changed_since_release(course, fb.read_rubric(course, "q"))
        change()
        assert changed_since_release(course, fb.read_rubric(course, "q"))


def test_gradescope_results_name_no_source_in_a_trial(course):
    def first_output():
        return json.loads(next(gradescope_files(course))[1])["tests"][0]["output"]

    assert first_output() == "Common [checked by a person]"
    fb.start_trial(course, "q", 0.5)
    assert first_output() == "Common"


def test_columns_are_the_rows_in_their_order(course):
    fb.label(course, "q", "39", {"a": True}, grader='é "\\ [1]\n')
    query = "SELECT grader, undone, action / 4.0 FROM actions WHERE action > ? ORDER BY action DESC"
    assert [*zip(*course.columns(3, query, 0), strict=True)] == course.rows(query, 0)
    assert course.columns(3, query, 9) == [[], [], []]
