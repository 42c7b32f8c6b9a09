"""Every write goes through the outbox, and typed text is never dropped."""

import pytest
from playwright.sync_api import expect

from metalearn.feedback import edit_rubric, label, read_gradebook, read_rubric
from metalearn.feedback.workflow.live.worker import Status
from metalearn.feedback.workflow.release import disputes
from metalearn.feedback.workflow.release.responses import record_form

from ...support import on_page
from ..support import IDS, LOOP, Q, predicted, released
from .support import marks, press, saved, shows, stalled

pytestmark = pytest.mark.browser


@pytest.fixture
def disputed(course):
    for token, key in zip(released(course)[:3], IDS, strict=False):
        record_form(course, token, on_page(course, key, {"agrees:": "no"}))


def said(course, number):
    (thread,) = disputes.threads(course, Q, IDS[number])
    return [message.text for message in thread.messages[1:]]


def comment(page, words, points=""):
    press(page, "m")
    page.get_by_label("Your comment").fill(words)
    page.get_by_label("Points to add").fill(points)
    press(page, "Control+Enter")


def test_comments_entered_while_the_server_hangs_outlast_a_refused_label(course, grading):
    page = grading()
    with stalled(page, "**/api/label*"):
        press(page, "Enter")
        comment(page, "First thought")
        comment(page, "Second thought ", "-1")
        expect(page.locator("#saved")).to_contain_text("Not saved yet")
        label(course, Q, IDS[0], {LOOP: True})
    expect(page.get_by_role("alertdialog")).to_contain_text("instructor said yes")
    expect(page.locator("#saved")).to_have_text("Not saved")
    book = read_gradebook(course, Q)
    assert (book.comments[0], book.adjustments[0]) == ("Second thought", -1)
    expect(page.locator("#unsent")).to_be_hidden()


def test_a_comment_goes_to_the_answer_that_it_was_begun_on(course, grading):
    page = grading()
    with stalled(page, "**/api/open*"):
        press(page, "Enter")
        comment(page, "For the first", "1")
    shows(page, 1)
    saved(page)
    assert read_gradebook(course, Q).comments[:2] == ["For the first", ""]


def test_a_comment_outlasts_a_reload_and_a_refusal(course, grading):
    page = grading()
    press(page, "m")
    page.keyboard.type("Half a thought")
    page.reload()
    shows(page, 0)
    expect(page.locator("#unsent")).to_be_visible()
    press(page, "m")
    page.get_by_label("Points to add").fill("1e9")
    press(page, "Enter")
    expect(page.get_by_role("dialog")).to_contain_text("The adjustment")
    page.get_by_label("Points to add").fill("1")
    press(page, "Enter")
    expect(page.locator("#adjusted")).to_contain_text("Half a thought")
    expect(page.locator("#unsent")).to_be_hidden()


def test_a_reply_outlasts_sending_others_and_changing_the_marks(course, served, sign_in, disputed):
    page = sign_in()
    page.goto(served.url("disputes"))
    cards = [page.locator("section", has_text=key) for key in IDS[:3]]
    for number, card in enumerate(cards):
        card.get_by_role("textbox").fill(f"Reply {number}")
    with stalled(page, "**/disputes*"):
        for card in cards[1:]:
            card.get_by_role("button", name="Send").click()
        expect(page.locator("#saved")).to_contain_text("Not saved yet")
    expect(page.get_by_text("Your reply is saved")).to_have_count(2)
    for card, text in zip(cards, ["Reply 0", "", ""], strict=True):
        expect(card.get_by_role("textbox")).to_have_value(text)
    cards[0].get_by_role("link", name="Change the marks").click()
    shows(page, 0)
    page.get_by_role("button", name="Close without a reply").click()
    expect(page.locator("#note")).to_contain_text("You have typed a reply")
    press(page, "r Control+Enter")
    expect(page.get_by_text("This queue is empty")).to_be_visible()
    assert [said(course, n) for n in range(3)] == [[f"Reply {n}"] for n in range(3)]
    assert page.evaluate("localStorage.length") == 0


def test_a_reply_outlasts_another_graders_answer(course, grading, disputed):
    page = grading(queue="disputes")
    press(page, "r")
    page.keyboard.type("Mine")
    (thread,) = disputes.threads(course, Q, IDS[0])
    disputes.write(course, Q, IDS[0], thread.last, "reply", "His", "second")
    expect(page.get_by_label("You had typed")).to_have_value("Mine")
    press(page, "Control+Enter")
    shows(page, 1)
    assert said(course, 0) == ["His", "Mine"]


def test_a_form_whose_reply_is_lost_is_sent_again_and_carried_out_once(course, served, sign_in):
    def lose_reply(route):
        route.fetch()
        route.abort()

    predicted(course)
    page = sign_in()
    page.goto(served.url("audit"))
    page.route("**/audit*", lose_reply, times=1)
    page.get_by_label("Submissions, up to").fill("1")
    press(page, "Enter")
    expect(page.locator("[data-waiting=audit]")).to_have_text("1")
    assert course.rows("SELECT size FROM audits") == [(1,)]


def test_the_audits_size_outlasts_the_models_refit(course, served, sign_in, monkeypatch):
    predicted(course)
    label(course, Q, IDS[0], {LOOP: True})
    monkeypatch.setattr(served.site.worker, "status", lambda: Status(busy=True))
    page = sign_in()
    page.goto(served.url("audit"))
    (size := page.get_by_label("Submissions, up to")).fill("7")
    monkeypatch.setattr(served.site.worker, "status", Status)
    refresh = page.get_by_role("link", name="Refresh the page")
    expect(refresh).to_be_visible()
    expect(size).to_be_focused()
    refresh.click()
    expect(refresh).to_be_hidden()
    expect(size).to_have_value("7")


def test_a_rubric_outlasts_leaving_a_conflict_and_signing_in_again(course, served, sign_in):
    page = sign_in()
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(served.url("rubric"))
    page.locator("[name=name-new]").fill("Is slow")
    press(page, "Enter")
    page.keyboard.type("Is long")
    page.locator("[name=feedback-1]").fill("Count again")
    page.locator("[name=removed-1]").check()
    course.write("DELETE FROM sign_ins")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("You have been signed out")
    page.goto(served.link)
    page.get_by_label("Your name").fill("first")
    press(page, "Enter")
    edit_rubric(course, Q, base_points=9)
    page.get_by_role("link", name="3 options").click()
    expect(page.locator("#restored")).to_be_visible()
    (save := page.get_by_role("button", name="Save the rubric")).click()
    expect(page.get_by_role("alert")).to_contain_text("Base points 9")
    save.click()
    expect(page.get_by_text("The rubric is saved")).to_be_visible()
    expect(page.locator("#restored")).to_be_hidden()
    expect(page.locator("[name=feedback-5]")).to_have_value("Count again")
    assert [option.name for option in read_rubric(course, Q).options[2:]] == ["Is slow", "Is long"]


@pytest.mark.parametrize("overtaken", [False, True])
def test_keys_that_a_hung_server_had_not_taken_go_from_the_next_page(
    course, served, grading, overtaken
):
    page = grading()
    page.on("dialog", lambda dialog: dialog.accept())
    page.route("**/api/label*", lambda route: None, times=1)
    press(page, "1 2")
    expect(page.locator("#saved")).to_contain_text("Not saved yet")
    if overtaken:
        label(course, Q, IDS[0], {LOOP: False})
        page.goto(served.url("", q=None))
        expect(page.get_by_role("alert")).to_contain_text("instructor said no")
    else:
        page.reload()
        shows(page, 0)
        expect(page.locator(".option").first).to_have_attribute("data-mark", "true")
    assert marks(course, 1) == [[0, -1, -1] if overtaken else [1, 1, 0]]
    assert page.evaluate("localStorage.length") == 0
