"""Responses that come back as files: late, twice, out of order, or from an earlier version."""

import io
import itertools
import json

import pytest

from metalearn import feedback as fb
from metalearn.feedback.workflow.release import disputes
from metalearn.feedback.workflow.release.releasing import release_question
from metalearn.feedback.workflow.release.responses import record_files

from ..support import queues, respond, responses_to, seen, token


@pytest.fixture
def released(decided):
    release_question(decided, "q", None)
    return decided


def saved(course, fields, version=2, time="2020-01-01T10:00:00.000Z"):
    """What the page of submission 0 saves."""
    file = {"format": f"metalearn responses {version}", "token": token(course, 0)}
    if version == 1:
        return file | {"forms": [{"q": "q", "s": "0", "fields": fields}]}
    number = seen(course, 0)[0].release
    return file | {"saved": time, "fields": {f"{k}@{number}": v for k, v in fields.items()}}


def upload(course, *files):
    contents = (x if isinstance(x, bytes) else json.dumps(x).encode() for x in files)
    return record_files(course, [(f"{i}.json", io.BytesIO(x)) for i, x in enumerate(contents)])


@pytest.mark.parametrize("version", [1, 2])
def test_a_second_upload_neither_reopens_a_dispute_nor_hides_its_reply(released, version):
    file = saved(released, {"agrees:a": "no", "comment:a": "Why?", "rating": "2"}, version)
    assert upload(released, file) == (2, 1, [], [])
    (thread,) = disputes.threads(released, "q", "0")
    disputes.write(released, "q", "0", thread.last, "reply", "Try n = 0.", "me")
    assert upload(released, file) == (0, 1, [], ["0.json: It has nothing new."])
    assert responses_to(seen(released, 0)[0]) == {"a": (False, "Why?", True, "Try n = 0.")}
    assert not len(queues(released)["disputes"])


@pytest.mark.parametrize("version", [1, 2])
def test_a_second_upload_takes_back_nothing_that_was_said_since(released, version):
    first = saved(released, {"agrees:a": "no", "rating": "2"}, version)
    second = saved(released, {"agrees:a": "yes", "rating": "5"}, version, "2020-01-02T10:00:00Z")
    upload(released, first, second, first)
    (work,) = seen(released, 0)
    assert (responses_to(work)["a"][0], work.rating) == (True, 5)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize(("first", "second"), [("yes", "no"), ("no", "yes")])
@pytest.mark.parametrize("comment", ["", "Why?"])
def test_in_any_order_the_last_file_saved_holds(released, order, first, second, comment):
    forms = (
        {"agrees:a": first, "rating": "2"},
        {"agrees:a": second, "comment:a": comment, "rating": "5"},
        {"agrees:a": first, "rating": "2"},
    )
    files = [saved(released, forms[n], time=f"2020-01-0{n + 1}T10:00:00Z") for n in order]
    upload(released, *files)
    assert upload(released, *files).responses == 0
    (work,) = seen(released, 0)
    (thread,) = work.threads
    assert (thread.agrees, thread.waiting, work.rating) == (first == "yes", first == "no", 2)
    commented = [message.kind == "agree" for message in thread.messages if message.text]
    assert commented == [second == "yes"] * bool(comment)


def test_a_clock_that_is_ahead_does_not_stop_a_change_of_mind(released):
    upload(released, file := saved(released, {"agrees:a": "no"}, time="2999-01-01T00:00:00Z"))
    respond(released, 0, "0", "a", True)
    upload(released, file)
    assert responses_to(seen(released, 0)[0])["a"][0]


@pytest.mark.parametrize("version", [1, 2])
def test_a_response_to_a_remark_that_was_removed_since_is_recorded(released, version):
    file = saved(released, {"agrees:a": "no", "agrees:": "no", "rating": "1"}, version)
    fb.label(released, "q", "0", {"a": False})
    release_question(released, "q", None)
    assert upload(released, file) == (3, 1, [], [])
    assert [t.remark for t in disputes.threads(released, "q", "0")] == ["Count again.", ""]


def test_what_is_about_no_feedback_is_left_out_and_the_rest_is_kept(released):
    file = saved(released, {"agrees:gone": "no", "rating": "4"}, version=1)
    file["forms"].append({"q": "withdrawn", "s": "0", "fields": {"agrees:": "no"}})
    note = "0.json: Left out 2 responses to feedback that is gone."
    assert upload(released, file) == (1, 1, [], [note])
    assert seen(released, 0)[0].rating == 4


def test_a_file_cannot_speak_for_another_student(released):
    file = saved(released, {"agrees:a": "no"}) | {"token": token(released, 1)}
    assert "None of the feedback" in upload(released, file).refused[0]
    assert not len(queues(released)["disputes"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_is_read_beside_a_bad_one(released, encoding):
    file = saved(released, {"agrees:a": "no", "comment:a": "Voilà\r\n∑"})
    text = json.dumps(file, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    recorded = upload(released, b"<!doctype html>", text.encode(encoding))
    assert (recorded.files, len(recorded.refused)) == (1, 1)
    assert responses_to(seen(released, 0)[0])["a"][1] == "Voilà\n∑"


def test_a_comment_that_was_cut_within_a_character_is_kept(released):
    upload(released, saved(released, {"agrees:a": "no", "comment:a": "Why \ud83d"}))
    assert responses_to(seen(released, 0)[0])["a"][1] == "Why \N{REPLACEMENT CHARACTER}"
