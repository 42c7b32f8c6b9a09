"""A write says what it saw, and is safe to repeat."""

import io
import threading
from concurrent import futures

import flask
import pytest

from metalearn.feedback import edit_rubric, label, label_history, read_gradebook
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.web import repeats

from .screens import Screen, bring, resubmit
from .support import IDS, LOOP, OPTIONS, Q, predicted

ALL_NO = dict.fromkeys((option.option_id for option in OPTIONS), False)


@pytest.fixture
def first(app):
    return Screen(app, "first")


@pytest.fixture
def second(app):
    return Screen(app, "second")


def test_a_repeated_label_is_one_action_and_a_repeated_undo_takes_back_one(course, first):
    first.open()
    first.label({"prints": False})()
    send = first.label({LOOP: True})
    assert send().json == send().json == {"marks": {LOOP: True}}
    undo = first.undo()
    assert undo().json["id"] == undo().json["id"] == IDS[0]
    send()
    assert read_gradebook(course, Q).marks[0].tolist() == [-1, 0, -1]


def test_a_label_and_its_reply_are_stored_together_or_not_at_all(course, first, monkeypatch):
    def full_disk(*_):
        raise OSError("The disk is full")

    first.open()
    send = first.label({LOOP: True})
    with monkeypatch.context() as patch:
        patch.setattr(repeats, "keep_reply", full_disk)
        assert send().status_code == 500
    assert send().status_code == 200
    assert len(label_history(course, Q, IDS[0])) == 1


def test_a_form_that_is_sent_again_while_it_runs_is_carried_out_once(app, first):
    started, finish, calls = threading.Event(), threading.Event(), []

    def slow_view():
        calls.append(flask.request.files["file"].read())
        started.set()
        finish.wait()
        return f"call {len(calls)}"

    def send(content):
        return first.post("rubric", {"write": "1", "file": (io.BytesIO(content), "a.csv")}).text

    app.view_functions[app.url_map.bind("").match("/rubric", "POST")[0]] = slow_view
    with futures.ThreadPoolExecutor() as pool:
        replies = [pool.submit(send, b"one")]
        started.wait()
        replies.append(pool.submit(send, b"one"))
        finish.set()
    assert [reply.result() for reply in replies] == ["call 1", "call 1"]
    assert (send(b"another"), calls) == ("call 2", [b"one", b"another"])


def test_a_double_click_draws_an_audit_once(course, first):
    predicted(course)
    for _ in range(2):
        assert first.post("audit", {"size": "2", "write": "1"}).status_code == 303
    assert first.open(queue="audit")["waiting"]["audit"] == 2


def test_an_undone_answer_is_not_handed_to_another_grader(first, second):
    first.open()
    first.label(ALL_NO)()
    first.open()
    first.undo()()
    assert second.open()["id"] == IDS[1]


def test_going_on_passes_over_what_another_has_taken_up_since(first, second):
    left = first.open(IDS[5])["seen"]
    first.label({LOOP: True})()
    assert first.open(IDS[5], left_as=left)["id"] == IDS[5]
    first.open(IDS[0])
    second.open(IDS[5])
    assert first.open(IDS[5], left_as=left)["id"] == IDS[0]
    second.label({"prints": True})()
    second.open()
    assert first.open(IDS[5], left_as=left)["id"] == IDS[0]


def test_an_answer_that_another_has_open_is_read_only_until_it_is_taken_over(first, second):
    second.open()
    assert first.open(IDS[0])["holder"] == "second"
    assert "second has" in first.label(ALL_NO)().json["error"]
    assert first.open(IDS[0], take_over=True)["holder"] is None
    assert second.label(ALL_NO)().status_code == 409
    assert first.label(ALL_NO)().status_code == 200


def test_a_claim_lasts_while_it_is_renewed_and_ends_with_its_screen(course, first, second):
    first.open()
    course.write("UPDATE claims SET time = '2000'")
    first.open(IDS[0])
    assert second.open()["id"] == IDS[1]
    first.api("leave", screen="another tab")
    assert second.open()["id"] == IDS[1]
    first.api("leave")
    assert second.open()["id"] == IDS[0]


def test_signing_out_frees_an_answer(first, second):
    first.open()
    assert first.post("sign-out").status_code < 400
    assert second.open()["id"] == IDS[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda course: label(course, Q, IDS[0], {LOOP: True}), "instructor said yes"),
        (lambda course: label(course, Q, IDS[0], {"silent": True}), "instructor said yes"),
        (lambda course: resubmit(course, 0, "x = 1"), "An import has changed"),
        (lambda course: edit_rubric(course, Q, options=OPTIONS[::-1]), "options were changed"),
    ],
)
def test_a_label_is_refused_if_the_screen_was_out_of_date(course, first, change, message):
    first.open()
    change(course)
    before = label_history(course, Q, IDS[0])
    reply = first.label({LOOP: False, "prints": True})()
    assert (reply.status_code, message in reply.json["error"]) == (409, True)
    assert label_history(course, Q, IDS[0]) == before


def test_a_change_that_does_not_touch_a_label_does_not_stop_it(course, first):
    first.open()
    label(course, Q, IDS[0], {LOOP: True, "prints": False})
    edit_rubric(course, Q, options=[o._replace(points=-3) for o in OPTIONS], max_wrong=0.1)
    assert first.label({LOOP: True, "silent": False})().status_code == 200


def test_a_copys_label_that_came_later_is_not_overwritten(course, first):
    label(course, Q, IDS[10], {LOOP: False})
    first.open(IDS[10])
    bring(course, Work(IDS[11], None, marks={LOOP: True}))
    assert first.label({LOOP: False})().status_code == 409
    card = first.open(IDS[10])
    assert card["seen"] == {LOOP: [False, True]}
    assert all(words in card["html"]["conflicts"] for words in ("yes on 1", "by a late sheet"))
    first.label({LOOP: False})()
    assert read_gradebook(course, Q).marks[10:, 0].tolist() == [0, 0]


def test_a_comment_does_not_replace_one_that_was_not_seen(first, second):
    card = first.open(IDS[0])
    body = {"answer": card["answer"], "seen": card["adjustment"], "points": "-0.5"}
    assert second.write("adjust", body | {"comment": "Late"}, s=IDS[0])().status_code == 200
    assert first.write("adjust", body | {"comment": "Neat"}, s=IDS[0])().status_code == 409
    assert first.get("api/comments").json == {"comments": [{"points": -0.5, "comment": "Late"}]}


@pytest.mark.parametrize(
    "fault",
    [
        {"seen": {LOOP: True}},
        {"seen": []},
        {"alike": ["a"]},
        {"alike": [{"id": IDS[1], "answer": 2, "seen": {}}] * 8},
        {"layout": 1},
        {"layout": None},
        {"seen": None},
        {"marks": {LOOP: "yes"}},
    ],
)
def test_a_malformed_label_is_refused(first, fault):
    body = first.open() | {"marks": {LOOP: True}}
    refused = first.write("label", body | fault, s=IDS[0])()
    assert refused.status_code == 400
    assert refused.json["error"].startswith(f"The request: {min(fault)}")
    assert first.write("label", body, s=IDS[0])().status_code == 200
