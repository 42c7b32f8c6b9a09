"""The grading screen with two graders, and on a network that stalls and loses replies."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from metalearn.feedback import edit_rubric, label_history, read_gradebook, read_rubric
from metalearn.feedback.records.uploads import TestResult as Verdict, Work
from metalearn.feedback.store.live.claims import claims_of_others
from metalearn.feedback.store.results import write_results
from metalearn.feedback.store.rubrics import touch
from metalearn.feedback.workflow.adjusting import adjust
from metalearn.feedback.workflow.release.disputes import threads
from metalearn.feedback.workflow.release.responses import record_form

from ...support import on_page
from ..screens import bring, group_answers, resubmit
from ..support import IDS, LOOP, OPTIONS, Q, released
from .support import marks, press, shows, stalled

pytestmark = pytest.mark.browser


@pytest.fixture(autouse=True)
def _no_groups(monkeypatch):
    group_answers(monkeypatch, size=1)


def test_two_graders_undo_and_go_back_without_meeting(course, grading):
    first = grading("first")
    press(first, "1 Enter")
    shows(first, 1)
    press(first, "u")
    shows(first, 0)
    second = grading("second")
    shows(second, 1)
    press(second, "1")
    expect(second.locator("#saved")).to_have_text("Saved")

    # Before Undo the first had the answer that the second has now, and is not sent back to it.
    press(first, "Enter")
    shows(first, 2)
    press(first, "s")
    shows(first, 3)
    press(second, "Enter")
    shows(second, 2)
    press(second, "1")
    expect(second.locator("#saved")).to_have_text("Saved")
    press(first, "b")
    shows(first, 2)
    expect(first.locator("#about")).to_contain_text("second has this open")
    press(first, "1")
    expect(first.locator("#note")).to_have_text("second has this open.")
    press(first, "Enter")
    shows(first, 3)
    assert marks(course, 4) == [[1, 0, 0], [1, 0, 0], [1, -1, -1], [-1, -1, -1]]

    press(first, "b")
    first.get_by_role("button", name="Take it over").click()
    expect(second.get_by_role("alertdialog")).to_contain_text("first has taken over")


def test_an_open_screen_renews_its_claim(course, served, sign_in):
    page = sign_in()
    page.clock.install()
    page.goto(served.url("grade"))
    shows(page, 0)
    course.write("UPDATE claims SET time = '2000'")
    for _ in range(3):  # A renewal that was on its way before the claim ended does not count.
        with page.expect_response("**/api/open*"):
            page.clock.fast_forward("01:00")
    assert list(claims_of_others(course, "second").values()) == ["first"]


def test_enter_twice_or_during_a_stall_grades_one_answer(course, grading):
    page = grading()
    # The second press comes at the worst time: just as the next answer is drawn.
    page.evaluate("""new MutationObserver((_, watcher) => {
        watcher.disconnect();
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
    }).observe(document.getElementById("work"), {childList: true})""")
    press(page, "Enter")
    shows(page, 1)
    expect(page.locator("#note")).to_contain_text("only just appeared")

    with stalled(page, "**/api/label*"):
        press(page, "Enter Enter 1 Enter")
    shows(page, 2)
    expect(page.locator("#note")).to_contain_text("were ignored")
    assert marks(course, 3) == [[0, 0, 0], [0, 0, 0], [-1, -1, -1]]


def test_enter_twice_in_a_dialog_does_not_finish_the_answer(course, grading):
    page = grading()
    page.evaluate("""document.getElementById("adding").addEventListener("close", () => {
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
    })""")
    press(page, "o")
    page.keyboard.type("Is slow")
    press(page, "Enter")
    expect(page.locator(".option")).to_have_count(4)
    expect(page.locator("#card")).to_have_attribute("aria-busy", "false")
    assert marks(course, 1) == [[-1] * 4]


def test_a_lost_reply_makes_no_second_action(course, grading):
    def lose_reply(route):
        route.fetch()
        route.abort()

    page = grading()
    press(page, "2")
    expect(page.locator("#saved")).to_have_text("Saved")
    for name in ("label", "undo"):
        page.route(f"**/api/{name}*", lose_reply, times=1)
    press(page, "1 u")
    expect(page.locator("#note")).to_contain_text("undone")
    assert marks(course, 1) == [[-1, 1, 0]]
    assert [x.undone for x in label_history(course, Q, IDS[0]) if x.option_id == LOOP] == [True]


def test_a_reorder_or_a_resubmission_stops_the_keys_until_it_is_seen(course, grading):
    page = grading()
    notice = page.get_by_role("alertdialog")
    edit_rubric(course, Q, options=OPTIONS[::-1])
    press(page, "1")
    expect(notice).to_contain_text("1 is now “Is silent”")
    press(page, "1 Escape")
    shows(page, 0)

    resubmit(course, 0, "return 42")
    press(page, "Enter")
    expect(notice).to_contain_text("An import has")
    press(page, "Escape")
    shows(page, 0)
    expect(page.locator("#work")).to_have_text("return 42")
    assert not label_history(course, Q, IDS[0])


def test_a_group_is_marked_once_it_has_been_in_view(course, grading, monkeypatch):
    group_answers(monkeypatch)
    page = grading(viewport={"width": 320, "height": 480})
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.locator(".option .name").last.bounding_box()["width"] > 200
    press(page, "1 Enter")
    expect(page.locator("#note")).to_contain_text("Read these too")
    assert marks(course, 2)[1] == [-1, -1, -1]
    page.locator(".member input").last.uncheck()
    page.locator(".member [data-line]").nth(2).evaluate("line => line.scrollIntoView()")
    page.locator(".member").first.evaluate("member => member.scrollIntoView()")
    shows(page, 0)
    press(page, "Enter")
    shows(page, 2)
    assert marks(course, 3) == [[1, 0, 0], [1, 0, 0], [-1, -1, -1]]
    press(page, "u")
    shows(page, 0)
    assert marks(course, 2) == [[1, -1, -1], [-1, -1, -1]]
    press(page, "x Enter")
    shows(page, 2)
    assert marks(course, 2) == [[1, 0, 0], [-1, -1, -1]]


def test_enter_does_not_settle_copies_that_differ(course, grading):
    copies = {"a": {LOOP: True}, "b": {LOOP: False}, "c": {}}
    bring(course, *(Work(key, "x = 42", marks=given) for key, given in copies.items()))
    page = grading(s="c")
    press(page, "Enter")
    expect(page.locator("#note")).to_contain_text("Say yes or no to it first")
    press(page, "y Enter")
    shows(page, 0)
    assert read_gradebook(course, Q).marks[-3:].tolist() == [[1, 0, 0]] * 3


def test_enter_leaves_a_tied_option_to_its_test(course, grading):
    def verdicts(passed):
        write_results(course, "junit", dict.fromkeys(range(1, 13), (Verdict("ends", passed),)))
        touch(course, Q)

    verdicts(passed=False)
    edit_rubric(course, Q, options=[OPTIONS[0]._replace(test="ends"), *OPTIONS[1:]])
    page = grading()
    press(page, "a Enter")
    shows(page, 1)
    press(page, "1 Enter")
    shows(page, 2)
    assert marks(course, 2) == [[-1, 0, 0], [1, 0, 0]]
    expect(page.locator("#progress")).to_contain_text("2 by a person")

    verdicts(passed=True)
    assert read_gradebook(course, Q).scores[:2].tolist() == [5, 3]
    press(page, "b")
    expect(page.locator(".view").first).to_have_text("but its test passes")


def test_a_comment_is_saved_and_offered_again(course, grading):
    page = grading()
    press(page, "m")
    page.keyboard.type("Say why")
    page.get_by_label("Points to add").fill("-0.5")
    press(page, "Enter")
    expect(page.locator("#score")).to_contain_text("4.5 if the rest are no")
    press(page, "k Enter")
    shows(page, 1)
    press(page, "m")
    page.get_by_role("button", name="Say why (−0.5)").click()
    press(page, "Control+Enter")
    expect(page.locator("#adjusted")).to_contain_text("Say why")
    assert read_gradebook(course, Q).adjustments[:3].tolist() == [-0.5, -0.5, 0]


def test_the_editor_fits_a_phone_and_a_double_click_adds_an_option_once(course, served, sign_in):
    page = sign_in(viewport={"width": 320, "height": 480})
    page.goto(served.url("rubric"))
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.locator("[name=name-new]").fill("Is slow")
    page.get_by_role("button", name="Save the rubric").dblclick()
    expect(page.get_by_text("The rubric is saved")).to_be_visible()
    assert [option.name for option in read_rubric(course, Q).options[3:]] == ["Is slow"]


def test_a_double_click_does_not_act_on_what_its_first_click_brought(course, served, grading):
    def second_click(button):
        button.first.dispatch_event("click", {"detail": 2})

    for token, key in zip(released(course)[:2], IDS, strict=False):
        record_form(course, token, on_page(course, key, {"agrees:": "no"}))
    page = grading(queue="disputes")
    close = page.get_by_role("button", name=re.compile("Close with"))
    close.click()
    shows(page, 1)
    second_click(close)
    second_click(page.locator(".option [value=true]"))
    shows(page, 1)
    page.goto(served.url("disputes"))
    with page.expect_request(lambda request: "start=0" in request.url or request.post_data) as sent:
        second_click(close)
        page.evaluate("fetch(location.href + '&start=0')")
    assert sent.value.method == "GET"
    assert [thread.waiting for thread in threads(course, Q, IDS[1])] == [True]
    assert marks(course, 2)[1] == [-1, -1, -1]


def test_enter_closes_no_dispute_and_each_thread_gets_its_own_reply(course, grading):
    token = released(course)[0]
    fields = {"agrees:": "no", "comment:": "Too harsh"}
    fields |= {f"agrees:{quote(LOOP, safe='')}": "no", f"comment:{quote(LOOP, safe='')}": "It ends"}
    record_form(course, token, on_page(course, IDS[0], fields))
    resubmit(course, 0, "return 42")
    page = grading(queue="disputes")
    expect(page.locator(".earlier").first).to_contain_text("return x + 0")
    expect(page.locator(".option[data-disputed]")).to_have_count(1)
    press(page, "Enter")
    expect(page.get_by_label("Your reply").first).to_be_focused()
    page.keyboard.type("I stand by it")
    adjust(course, Q, IDS[0], points=1)
    expect(page.locator("#adjusted")).to_contain_text("+1")
    press(page, "Control+Enter")
    expect(page.get_by_label("Your reply")).to_have_count(1)
    page.get_by_role("button", name="Close without a reply").click()
    expect(page.get_by_text("This queue is empty")).to_be_visible()
    press(page, "b")
    page.get_by_role("button", name="Reopen").last.click()
    expect(page.get_by_label("Your reply")).to_have_count(1)
    said = sorted([each.kind for each in thread.messages] for thread in threads(course, Q, IDS[0]))
    assert [kinds[:2] for kinds in said] == [["disagree", "close"], ["disagree", "reply"]]
