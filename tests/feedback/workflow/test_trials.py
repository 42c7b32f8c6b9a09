"""A trial counts only what students said of its own blind pages."""

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.workflow.live.standing import Standing
from metalearn.feedback.workflow.release import disputes
from metalearn.feedback.workflow.release.releasing import release_question
from metalearn.feedback.workflow.release.responses import record_form

from ..support import SCORED_OPTIONS, add, on_page, queues, refit, respond, seen, token


def begin(course):
    """Starts a trial and grades a person's share. Returns its rows, and the model's."""
    fb.start_trial(course, "q", 0.5, seed=0)
    human = queues(course)["trial"].tolist()
    for row in human:
        fb.label(course, "q", str(row), {"a": True, "b": False})
    return human, [row for row in range(12) if row not in human]


def agreement(course, **settings):
    verdicts = fb.trial_report(course, "q", **settings).everyone
    return {k: (v.agreement.value, v.agreement.cases) for k, v in verdicts.items() if v[0].cases}


def test_a_blind_trial(decided):
    assert fb.start_trial(decided, "q", 0.5, seed=0) == 6
    with pytest.raises(InputError, match="still has 6 answers"):
        release_question(decided, "q", None)
    human = queues(decided)["trial"].tolist()
    for i in human:
        fb.label(decided, "q", str(i), {"a": True, "b": False})
    release_question(decided, "q", None)
    for i in range(12):
        (own,) = seen(decided, i)
        assert {own.source, *(remark.source for remark in own.remarks)} == {None}
        respond(decided, i, str(i), "", i in human or i % 2 == 0)
        record_form(
            decided,
            token(decided, i),
            on_page(decided, str(i), {"rating": "5" if i in human else "3"}),
        )
    report = fb.trial_report(decided, "q", by="section", about="whole")
    even = sum(i not in human for i in range(0, 12, 2)) / 6
    assert report.everyone["human"].ratings == (0, 0, 0, 0, len(human))
    assert [(v.agreement.value, v.rating.mean) for v in report.everyone.values()] == [
        (1, 5),
        (even, 3),
    ]
    assert [report.groups[g]["model"].agreement.value for g in "AB"] == [1, 0]
    assert report.difference[1] < report.difference[0] == even - 1 < report.difference[2]


def test_remarks_and_the_feedback_as_a_whole_are_counted_apart(decided):
    refit(decided, a="y" * 12, b="y" * 12)
    human, model = begin(decided)
    release_question(decided, "q", None)
    for row in range(12):
        respond(decided, row, str(row), "a", True)
        respond(decided, row, str(row), "", row in human[:3])
    respond(decided, model[0], str(model[0]), "b", False)
    assert agreement(decided) == {"human": (1, 6), "model": (5.5 / 6, 6)}
    assert agreement(decided, about="whole") == {"human": (0.5, 6), "model": (0, 6)}


def test_she_is_not_sent_to_the_models_share_nor_is_her_work_credited_to_it(decided):
    refit(decided, a="y" * 12, b="?" * 12)
    _, model = begin(decided)
    assert Standing(decided, fb.read_gradebook(decided, "q")).next_step == "release"
    fb.label(decided, "q", str(model[0]), {"b": False})
    release_question(decided, "q", None)
    for row in model:
        for option_id in ("a", ""):
            respond(decided, row, str(row), option_id, row == model[0])
    assert agreement(decided) == agreement(decided, about="whole") == {"model": (0, 5)}
    fb.end_trial(decided, "q")
    assert queues(decided)["deferred"].tolist() == model[1:]


def test_responses_to_an_earlier_release_are_not_blind(decided):
    release_question(decided, "q", None)
    respond(decided, 0, "0", "a", False)
    late = {f"agrees:a@{seen(decided, 1)[0].release}": "no"}
    fb.withdraw(decided)
    begin(decided)
    release_question(decided, "q", None)
    record_form(decided, token(decided, 1), late)
    respond(decided, 0, "0", "", False)  # This student knows who graded them.
    assert agreement(decided) == agreement(decided, about="whole") == {}
    respond(decided, 2, "2", "a", True)
    assert list(agreement(decided).values()) == [(1, 1)]


def test_what_a_student_says_after_a_reply_does_not_count(decided):
    (row, *_), _ = begin(decided)
    release_question(decided, "q", None)
    respond(decided, row, str(row), "a", False)
    (thread,) = disputes.threads(decided, "q", str(row))
    disputes.write(decided, "q", str(row), thread.last, "reply", "I graded this myself.", "me")
    respond(decided, row, str(row), "a", True)
    assert agreement(decided) == {"human": (0, 1)}


def test_a_trial_that_was_ended_too_soon_can_be_resumed_while_it_is_blind(decided):
    (row, *_), _ = begin(decided)
    release_question(decided, "q", None)
    fb.end_trial(decided, "q")
    respond(decided, row, str(row), "a", True)
    assert not fb.trial_report(decided, "q").blind
    fb.resume_trial(decided, "q")
    assert (fb.trial_report(decided, "q").blind, agreement(decided)) == (True, {"human": (1, 1)})
    fb.end_trial(decided, "q")
    release_question(decided, "q", None)
    with pytest.raises(InputError, match="no ended trial that is still blind"):
        fb.resume_trial(decided, "q")


def test_no_import_or_response_changes_an_ended_report(decided):
    begin(decided)
    release_question(decided, "q", None)
    for row in range(12):
        respond(decided, row, str(row), "", row % 2 == 0)
    fb.end_trial(decided, "q")
    before = fb.trial_report(decided, "q", by="section", about="whole")
    moved = (Work(str(i), f"x = {i}", groups={"section": "C"}) for i in range(13))
    add(decided, *moved, options=SCORED_OPTIONS)
    respond(decided, 1, "1", "", True)
    assert repr(fb.trial_report(decided, "q", by="section", about="whole")) == repr(before)
    assert list(before.groups) == ["A", "B"]
