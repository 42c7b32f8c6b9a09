"""The pages around a release: the next step, audits, changes and conversations."""

import html
import re

import pytest

from metalearn import feedback as fb
from metalearn.feedback.records.uploads import TestResult
from metalearn.feedback.store.results import write_results
from metalearn.feedback.workflow.release import disputes
from metalearn.feedback.workflow.release.releasing import release_question
from metalearn.feedback.workflow.release.responses import record_form

from ..support import SCORED_OPTIONS, on_page, queues, refit, respond, seen, token


@pytest.fixture
def course(decided):
    return decided


def words(response):
    return " ".join(
        html.unescape(re.sub(r"<style>.*?</style>|<.*?>", "", response.text, flags=re.S)).split()
    )


def post(grader, path, **form):
    return grader.client.post(f"/{path}", data={"csrf": grader.csrf, **form})


def grade(course, rows, a=()):
    for row in rows:
        fb.label(course, "q", str(row), {"a": row in a, "b": False})


def test_the_courses_page_says_how_much_is_left_and_when_she_can_stop(course, grader):
    assert "Start grading" in words(grader.get(""))
    grade(course, [11])
    assert "1 more to open, for at most 5% of" in words(grader.get(""))
    grade(course, [10])
    assert "You can stop" not in words(grader.get("")), "The model has not seen that label"
    refit(course, a="yyyynnnnnnnn")
    assert all(x in words(grader.get("")) for x in ("You can stop", "Release the feedback"))


def test_after_a_release_a_stricter_promise_does_not_say_that_she_can_stop(course, grader):
    def said():
        card = grader.api("open", {"skip": [], "needed": True}, q="q").json
        return card["id"], " ".join([*card["html"].values(), grader.get("").text])

    refit(course, a="yyyynnnnnnnn")
    release_question(course, "q", None)
    assert "You can stop" in said()[1]
    post(grader, "promise?q=q", max_wrong="0.01")
    assert "can stop" not in said()[1]
    refit(course, {"?": 0.5, "y": 1, "n": 0}, a="??yynnnnnnnn")
    key, text = said()
    assert (key, "can stop" in text, "2 more to open" in text) == ("0", False, True)
    assert "ask you to open 2 answers" in words(grader.get("changes", q="q"))


def test_ratings_are_counted(course, grader):
    refit(course, a="y" * 12)
    release_question(course, "q", None)
    for key, rating in {"0": "4", "1": "5"}.items():
        record_form(course, token(course, key), on_page(course, key, {"rating": rating}))
    page = words(grader.get("trial", q="q"))
    assert ("4.5 from 2 ratings 5★ 1 4★ 1 3★ 0" in page, "±" in page) == (True, False)


def test_an_audit_is_drawn_once_cancelled_and_reported(course, grader):
    for _ in range(2):
        post(grader, "audit?q=q", size="3", write="a double click")
    assert len(queues(course)["audit"]) == 3
    post(grader, "cancel-audit?q=q")
    assert "Draw an audit" in words(grader.get("audit", q="q"))
    post(grader, "audit?q=q", size="3000")
    grade(course, range(12), a=(1, 2, 3))
    page = words(grader.get("audit", q="q"))
    assert "Students graded wrongly: 8% exactly" in page
    assert "The promise of at most 5% does not hold" in page


def test_she_accepts_the_changes_that_the_page_listed(course, grader):
    release_question(course, "q", None)
    refit(course, a="nnyyynnnnn??")
    assert "would now grade 3 submissions differently" in words(grader.get("release", q="q"))
    page = grader.get("changes", q="q")
    assert "1 student would lose points" in words(page)
    listed = [html.unescape(x) for x in re.findall(r'name="change" value="(.*?)"', page.text)]
    for bad in ([], ["[1]"], ["[[], 2, 3, 4, 5, 6, [], []]"]):
        assert post(grader, "changes?q=q", change=bad).status_code == 400
    post(grader, "changes?q=q", change=listed[0], listed=listed)
    assert post(grader, "changes?q=q", all="1", listed=listed).status_code == 409
    assert [seen(course, key)[0].score for key in (0, 1, 4)] == [5, 3, 5]
    post(grader, "changes?q=q", all="1", listed=listed[1:])
    assert [seen(course, key)[0].score for key in (0, 1, 4)] == [5, 5, 3]


def test_a_reply_that_meets_a_new_message_is_not_lost(course, grader):
    release_question(course, "q", None)
    respond(course, 0, "0", "a", False, "Why?")
    (thread,) = disputes.threads(course, "q", "0")
    assert "On the remark “Count again.”" in words(grader.get("disputes", q="q"))
    respond(course, 0, "0", "a", False, "See line 1.")
    refused = post(grader, "disputes?q=q&s=0", last=thread.last, action="reply", text="Because.")
    assert refused.status_code == 409
    assert all(x in refused.text for x in ("See line 1.", "Because.</textarea>"))


def test_she_replies_reopens_and_closes_on_the_page_of_conversations(course, grader):
    release_question(course, "q", None)
    respond(course, 0, "0", "a", False)
    for action, waiting in (("reply", 0), ("reopen", 1), ("close", 0)):
        last = re.search(r'name="last" value="(\d+)"', grader.get("disputes", q="q").text)[1]
        post(
            grader,
            "disputes?q=q&s=0",
            last=last,
            action=action,
            text="Because." * (action == "reply"),
        )
        assert len(queues(course)["disputes"]) == waiting
    (thread,) = seen(course, 0)[0].threads
    assert [message.text for message in thread.messages] == ["", "Because.", "", ""]


def test_a_student_sees_what_the_score_is_out_of_and_her_own_words(course, app):
    def page(key):
        return words(app.test_client().get(f"/s/{token(course, key)}"))

    fb.edit_rubric(course, "q", base_points=10, ceiling=10)
    fb.adjust(course, "q", "0", points=-1, comment="A day <b>late</b>.")
    fb.adjust(course, "q", "4", points=2)
    release_question(course, "q", None)
    own = "From your instructor A day <b>late</b>."
    assert f"Score: 7 out of 10 {own}" in page(0)
    assert "Adjustment to your score: −1" in page(0)
    assert "10 out of 10 The points come to 12, and the highest score" in page(4)
    assert "From your instructor" not in page(1)


def test_an_autograder_is_named_as_a_source_and_its_next_run_moves_no_score(course, app):
    def run(passed):
        keys = fb.read_gradebook(course, "q").keys.tolist()
        with course.writing():
            write_results(course, "junit", dict.fromkeys(keys, (TestResult("hidden", passed),)))

    fb.edit_rubric(course, "q", options=[SCORED_OPTIONS[0]._replace(test="hidden")])
    run(passed=False)
    release_question(course, "q", None)
    page = words(app.test_client().get(f"/s/{token(course, 5)}"))
    assert ("An automatic test failed" in page, "hidden" in page) == (True, False)
    run(passed=True)
    assert fb.read_gradebook(course, "q").scores.tolist() == [3] * 12
    assert [(change.cause, change.after) for change in fb.pending_changes(course)] == [
        ("model", 5)
    ] * 12


def test_a_refused_form_keeps_what_the_student_typed(course, app):
    release_question(course, "q", None)
    key = f"a@{seen(course, 0)[0].release}"
    form = {f"comment:{key}": "A long thought"}
    refused = app.test_client().post(f"/s/{token(course, 0)}", data=form)
    assert (refused.status_code, "A long thought</textarea>" in refused.text) == (400, True)


def test_a_students_page_says_what_she_chose_and_ticks_nothing(course, app):
    release_question(course, "q", None)
    respond(course, 0, "0", "a", True)
    page = app.test_client().get(f"/s/{token(course, 0)}")
    assert ("You agreed." in words(page), " checked>" in page.text) == (True, False)
    assert f'name="seen" value="{seen(course, 0)[0].last}"' in page.text


def test_the_lists_have_names_and_a_withdrawn_question_lists_what_would_move(course, grader):
    course.write("UPDATE students SET name = 'Ada One' WHERE student_id = '0'")
    release_question(course, "q", None)
    respond(course, 0, "0", "a", False)
    refit(course, a="nyyynnnnnn??")
    assert all("Ada One (0)" in words(grader.get(path, q="q")) for path in ("disputes", "changes"))
    post(grader, "withdraw?q=q")
    for path in ("release", "changes"):
        assert "Ada One (0) 3 → 5" in words(grader.get(path, q="q"))
