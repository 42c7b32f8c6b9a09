"""What tells the instructor where a question stands, and what each grader gets."""

import numpy as np

from metalearn import feedback as fb
from metalearn.feedback.records.gradebooks import DEFERRED, NO, Assessment
from metalearn.feedback.store.gradebook import store_assessment
from metalearn.feedback.store.live.claims import Seat
from metalearn.feedback.workflow.live.cards import next_card
from metalearn.feedback.workflow.live.standing import Progress, Standing, progress
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import queues, respond, say_yes


def test_an_option_that_nobody_has_is_named_for_holding_back_the_rest(half_labelled):
    fb.edit_rubric(half_labelled, "q", target_precision=0.9)
    book = fb.read_gradebook(half_labelled, "q")
    decision = np.tile([NO, DEFERRED], (40, 1))
    said = Assessment(0.0 * decision, decision, -decision, book.order, {})
    store_assessment(half_labelled, book.rubric, book.answers, book.marks, said)
    assert progress(fb.read_gradebook(half_labelled, "q")) == Progress(30, 0, 10, 0.5, ("Rare",))
    fb.label(half_labelled, "q", "0", {"b": True})
    assert not progress(fb.read_gradebook(half_labelled, "q")).untaught


def test_two_graders_get_different_answers(course):
    question = Standing(course, fb.read_gradebook(course, "q"))
    cards = [next_card(question, "label", Seat(who), ()) for who in ("one", "two", "one", "three")]
    assert [card and card.own.row for card in cards] == [0, 1, 0, None]


def test_the_next_step_leads_from_the_audit_to_the_students(decided):
    def step():
        return Standing(decided, fb.read_gradebook(decided, "q")).next_step

    def grade(queue):
        for row in queues(decided)[queue]:
            fb.label(decided, "q", str(row), {"a": True, "b": False})

    assert step() == "label"
    fb.draw_audit(decided, "q", 1, seed=0)
    assert step() == "audit"
    grade("audit")
    assert step() == "label"
    grade("review")
    assert step() == "release"
    release_question(decided, "q", None)
    assert step() == "read responses"
    fb.edit_rubric(decided, "q", base_points=6)
    assert step() == "release again"
    respond(decided, 0, "0", "a", False)
    assert step() == "disputes"
    fb.edit_rubric(decided, "q", options=[])
    assert step() == "write rubric"


def test_she_can_stop_when_nothing_is_deferred_and_the_model_has_seen_every_label(course):
    def outlook(**changes):
        return Standing(course, fb.read_gradebook(course, "q")._replace(**changes)).outlook[:2]

    assert outlook(forecast=0) == (2, False)
    assert outlook(forecast=1) == (1, False)
    say_yes(course)
    assert outlook() == (0, True)
    fb.label(course, "q", "8", {"a": True, "b": False})
    assert outlook() == (0, False)
    fb.label(course, "q", "9", {"a": True, "b": False})
    assert outlook() == (0, True)


def test_the_models_share_of_a_trial_is_in_no_queue(course):
    fb.start_trial(course, "q", 0.5, seed=0)
    waiting = Standing(course, fb.read_gradebook(course, "q")).waiting
    assert (waiting["trial"], waiting["label"], waiting["review"]) == (1, 0, 0)
