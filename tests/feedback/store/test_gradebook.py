"""Human labels over the model's predictions."""

import numpy as np

from metalearn import feedback as fb
from metalearn.feedback.records.gradebooks import Reason
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import SCORED_OPTIONS, add, say_yes, seen


def test_a_human_label_wins_and_a_cleared_one_is_no_decision(course):
    fb.label(course, "q", "8", {"a": True})
    say_yes(course)
    assert fb.read_gradebook(course, "q").current
    fb.label(course, "q", "8", {"a": None, "b": False})
    add(course, Work("late", "z"))
    book = fb.read_gradebook(course, "q")
    assert not book.current
    assert book.decision.tolist() == [[1, 1], [-1, 0], [1, 1], [-1, -1]]
    assert book.reason[3].tolist() == [Reason.UNREAD] * 2
    np.testing.assert_array_equal(book.scores, [-2, np.nan, -2, np.nan])
    assert book.order.tolist() == [1, 3, 0]


def test_a_deferred_option_holds_back_a_score_only_if_it_has_points(decided):
    free = SCORED_OPTIONS[0]._replace(points=0)
    fb.edit_rubric(decided, "q", options=[free, SCORED_OPTIONS[1]])
    assert release_question(decided, "q", None).deferred == 2
    assert (seen(decided, 11)[0].score, seen(decided, 11)[0].pending) == (5, ["Off by one"])
    fb.edit_rubric(decided, "q", options=[free])
    assert np.isnan(fb.read_gradebook(decided, "q").scores[11])
