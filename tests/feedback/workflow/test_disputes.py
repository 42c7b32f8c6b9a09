"""A dispute is a conversation about one remark, on the text that the student saw."""

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.workflow.release import disputes
from metalearn.feedback.workflow.release.releasing import release_question
from metalearn.feedback.workflow.release.responses import record_form

from ..support import SCORED_OPTIONS, add, on_page, queues, respond, responses_to, seen, token


@pytest.fixture
def released(decided):
    """Submission 0 has both remarks."""
    fb.label(decided, "q", "0", {"b": True})
    release_question(decided, "q", None)
    return decided


def thread(course, option_id="a"):
    return next(t for t in disputes.threads(course, "q", "0") if t.option_id == option_id)


def said(course, option_id="a"):
    return [(message.kind, message.text) for message in thread(course, option_id).messages]


def waiting(course):
    return queues(course)["disputes"].tolist()


def test_only_a_choice_closes_it_with_no_reply_and_it_can_be_reopened(released):
    respond(released, 0, "0", "a", False)
    with pytest.raises(InputError, match="Write a reply"):
        disputes.write(released, "q", "0", thread(released).last, "reply", " \n", "me")
    with pytest.raises(InputError, match="You have typed a reply"):
        disputes.write(released, "q", "0", thread(released).last, "close", "Because.", "me")
    assert waiting(released) == [0]
    disputes.write(released, "q", "0", thread(released).last, "close", "", "me")
    assert waiting(released) == []
    disputes.write(released, "q", "0", thread(released).last, "reopen", "", "me")
    assert waiting(released) == [0]


def test_a_reply_is_under_its_own_remark_only(released):
    for option_id in "ab":
        respond(released, 0, "0", option_id, False, f"Not {option_id}")
    disputes.write(released, "q", "0", thread(released).last, "reply", "Try n = 0.", "me")
    assert responses_to(seen(released, 0)[0]) == {
        "a": (False, "Not a", True, "Try n = 0."),
        "b": (False, "Not b", False, ""),
    }
    assert waiting(released) == [0]


def test_a_comment_with_agree_reaches_the_queue_and_a_bare_agree_does_not(released):
    respond(released, 0, "0", "a", True, "But how do I mend it?")
    respond(released, 1, "1", "a", True)
    assert waiting(released) == [0]


def test_a_student_can_answer_a_reply(released):
    respond(released, 0, "0", "a", False, "Why?")
    disputes.write(released, "q", "0", thread(released).last, "reply", "Try n = 0.", "me")
    respond(released, 0, "0", "a", False)
    assert waiting(released) == []
    respond(released, 0, "0", "a", False, "It gives 0.")
    assert waiting(released) == [0]
    assert [text for _, text in said(released)] == ["Why?", "Try n = 0.", "It gives 0."]


def test_a_reply_is_safe_to_repeat_and_never_passes_over_something_unread(released):
    respond(released, 0, "0", "a", False, "Why?")
    first = thread(released).last
    respond(released, 0, "0", "a", False, "See line 2.")
    with pytest.raises(ConflictError, match="The student has written since"):
        disputes.write(released, "q", "0", first, "reply", "Because.", "me")
    second = thread(released).last
    for _ in range(2):
        disputes.write(released, "q", "0", second, "reply", "I see.", "me")
    with pytest.raises(ConflictError, match="me has written since"):
        disputes.write(released, "q", "0", second, "close", "", "another")
    assert said(released)[2:] == [("reply", "I see.")]


def test_it_keeps_the_text_and_the_words_that_the_student_saw(released):
    respond(released, 0, "0", "a", False)
    add(released, Work("0", "resubmitted = True"), options=SCORED_OPTIONS)
    reworded = SCORED_OPTIONS[0]._replace(feedback="Other words.")
    fb.edit_rubric(released, "q", options=[reworded, SCORED_OPTIONS[1]])
    fb.label(released, "q", "0", {"a": True, "b": False})
    release_question(released, "q", None)
    assert (thread(released).text, thread(released).remark) == ("x = 0", "Count again.")
    assert waiting(released) == [0]
    assert (seen(released, 0)[0].text, responses_to(seen(released, 0)[0])) == (
        "resubmitted = True",
        {},
    )


def test_a_reply_shows_that_student_their_corrected_score_and_nobody_else(released):
    respond(released, 0, "0", "a", False)
    for key in "01":
        fb.label(released, "q", key, {"a": False})
    disputes.write(released, "q", "0", thread(released).last, "reply", "You are right.", "me")
    assert [seen(released, key)[0].score for key in "01"] == [4, 3]


@pytest.mark.parametrize(
    "edit",
    [
        {"base_points": 1},
        {"ceiling": 2, "prompt": "Next year's"},
        {"options": [option._replace(points=-3, feedback="A draft") for option in SCORED_OPTIONS]},
        {"options": [*SCORED_OPTIONS, fb.RubricOption("c", "A draft", points=-3)]},
    ],
)
def test_a_reply_shows_her_labels_under_the_released_rubric(released, edit):
    respond(released, 1, "1", "a", False)
    fb.edit_rubric(released, "q", **edit)
    marks = {o.option_id: o.option_id != "a" for o in fb.read_rubric(released, "q").options}
    fb.label(released, "q", "1", marks)
    (disputed,) = disputes.threads(released, "q", "1")
    disputes.write(released, "q", "1", disputed.last, "reply", "It is the base case.", "me")
    (work,) = seen(released, 1)
    assert [(remark.text, remark.points) for remark in work.remarks] == [("No base case", -1)]
    assert (work.score, work.out_of, work.prompt, work.source) == (4, 5, "", "human")


def test_a_reply_keeps_a_remark_whose_removal_from_the_rubric_is_not_released(released):
    respond(released, 0, "0", "a", False)
    fb.edit_rubric(released, "q", options=SCORED_OPTIONS[:1])
    fb.label(released, "q", "0", {"a": False})
    disputes.write(released, "q", "0", thread(released).last, "close", "", "me")
    assert seen(released, 0)[0].score == 4


def test_a_reply_corrects_a_page_that_has_one_edit_and_not_the_next(released):
    a, b = SCORED_OPTIONS
    fb.edit_rubric(released, "q", options=[a, b._replace(points=-0.5)])
    assert fb.accept_changes(released, fb.pending_changes(released)) == 1
    fb.edit_rubric(released, "q", options=[a._replace(feedback="New"), b._replace(points=-3)])
    respond(released, 0, "0", "a", False)
    fb.label(released, "q", "0", {"a": False})
    disputes.write(released, "q", "0", thread(released).last, "close", "", "me")
    assert seen(released, 0)[0].score == 4.5


def loaded(course, **fields):
    """A form on the page as it is now, which can be sent at any time."""
    named = on_page(course, "0", {f"{name}:a": value for name, value in fields.items()})
    form = named | {"seen": str(seen(course, 0)[0].last)}
    return lambda: record_form(course, token(course, 0), form)


def test_an_old_agree_does_not_take_back_a_later_dispute_but_a_new_one_does(released):
    (first := loaded(released, agrees="yes"))()
    (second := loaded(released, agrees="yes"))()
    (dispute := loaded(released, agrees="no", comment="On second thoughts"))()
    assert (first(), second()) == (False, False)
    assert (waiting(released), thread(released).agrees) == ([0], False)
    assert loaded(released, agrees="yes")()
    dispute()
    assert (waiting(released), thread(released).agrees) == ([], True)


def test_a_comment_that_is_typed_again_counts_and_one_that_is_sent_again_does_not(released):
    (first := loaded(released, agrees="no", comment="Why?"))()
    first()
    disputes.write(released, "q", "0", thread(released).last, "reply", "Because.", "me")
    first()
    assert waiting(released) == []
    loaded(released, comment="Why?")()
    assert said(released) == [("disagree", "Why?"), ("reply", "Because."), ("disagree", "Why?")]
    assert waiting(released) == [0]
