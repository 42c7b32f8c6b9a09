"""What tells the instructor where a question stands, and what each grader gets."""

from metalearn import feedback as fb
from metalearn.feedback.store.live.claims import Seat
from metalearn.feedback.workflow.live.cards import next_card
from metalearn.feedback.workflow.live.standing import Standing
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import queues, refit, respond, say_yes


def test_two_graders_get_different_answers(course):
    question = Standing(course, fb.read_gradebook(course, "q"))
    rows = question.queues["label"]
    cards = [next_card(question, rows, Seat(who), ()) for who in ("one", "two", "one", "three")]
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
    grade("label")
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
    def outlook():
        to_open, can_stop, *_ = Standing(course, fb.read_gradebook(course, "q")).outlook
        return str(to_open), can_stop

    assert outlook() == ("1 to 2", False)
    say_yes(course)
    assert outlook() == ("0", True)
    fb.label(course, "q", "8", {"a": True, "b": False})
    assert outlook() == ("0", False)
    fb.label(course, "q", "9", {"a": True, "b": False})
    assert outlook() == ("0", True)


def test_released_scores_that_miss_the_promise_stand_while_their_answers_wait(decided):
    refit(decided, a="yyyynnnnnnnn")
    release_question(decided, "q", None)
    scores = fb.read_gradebook(decided, "q").scores.tolist()
    refit(decided, a="yy??nnnnnnny", chances={"y": 0.9, "n": 0, "?": 0.8})
    for max_wrong, waiting in {0.2: [], 0.1: [2, 3, 11]}.items():  # 1.3 of 12 are expected wrong.
        fb.edit_rubric(decided, "q", max_wrong=max_wrong)
        question = Standing(decided, fb.read_gradebook(decided, "q"))
        assert (question.deferred.tolist(), question.book.scores.tolist()) == (waiting, scores)
        assert question.outlook.to_open.middle == len(waiting)
    assert (question.outlook.can_stop, question.next_step) == (False, "label")


def test_with_no_points_nothing_is_said_of_points(decided):
    def underpaid():
        return Standing(decided, fb.read_gradebook(decided, "q")).outlook.underpaid

    assert underpaid() is not None
    options = [option._replace(points=0) for option in fb.read_rubric(decided, "q").options]
    fb.edit_rubric(decided, "q", options=options)
    assert underpaid() is None


def test_the_models_share_of_a_trial_is_in_no_queue(course):
    fb.start_trial(course, "q", 0.5, seed=0)
    question = Standing(course, fb.read_gradebook(course, "q"))
    assert (question.waiting["trial"], question.waiting["label"]) == (1, 0)
    assert question.outlook.to_open == (0, 0, 0)
