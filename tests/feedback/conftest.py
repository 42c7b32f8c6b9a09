"""Small courses with the one question `q`."""

import numpy as np
import pytest

from metalearn import feedback as fb
from metalearn.feedback.records.gradebooks import Assessment
from metalearn.feedback.records.uploads import Upload, Work
from metalearn.feedback.store.gradebook import store_assessment
from metalearn.feedback.workflow.intake.importing import add_uploads

from .support import SCORED_OPTIONS, add


@pytest.fixture
def course(tmp_path):
    with fb.Course(tmp_path / "course", create=True) as course:
        add(course, Work("007", "x = 1"), Work("8", "y = 2"), Work("9", "x = 1"))
        yield course


@pytest.fixture
def decided(tmp_path):
    """Twelve answers. The model says yes to "a" on 0 to 3, and defers it on 10 and 11."""
    work = [Work(str(i), f"x = {i}", groups={"section": "AB"[i % 2]}) for i in range(12)]
    with fb.Course(tmp_path / "course", create=True) as course:
        add_uploads(course, [Upload("q", tuple(work), SCORED_OPTIONS, base_points=5)], "sheet")
        book = fb.read_gradebook(course, "q")
        decision = np.array([[1] * 4 + [0] * 6 + [-1] * 2, [0] * 12], np.int8).T
        said = Assessment(0.1 + 0.8 * (decision == 1), decision, -decision, np.arange(12))
        store_assessment(course, book.rubric, book.answers, book.marks, said)
        yield course


@pytest.fixture
def half_labelled(tmp_path):
    """Forty answers, of which thirty are labelled, and nobody has the second option."""
    options = fb.RubricOption("a", "Common"), fb.RubricOption("b", "Rare")
    work = (
        Work(str(n), f"answer {n}", marks={"a": n % 2 == 0, "b": False} if n < 30 else {})
        for n in range(40)
    )
    with fb.Course(tmp_path, create=True) as course:
        add_uploads(course, [Upload("q", tuple(work), options)], "a test")
        yield course
