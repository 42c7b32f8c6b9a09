"""A label is what a person meant, and nothing is recorded by default."""

import pytest
from playwright.sync_api import expect

from metalearn.feedback import audit_errors, draw_audit, edit_rubric, label

from ..screens import group_answers
from ..support import IDS, LOOP, OPTIONS, Q, predicted
from .support import give_name, marks, press, saved, shows

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("way_back", ["u", "b"])
def test_going_on_does_not_return_to_what_another_has_finished(course, grading, way_back):
    first = grading("first")
    press(first, "1 Enter")
    shows(first, 1)
    press(first, way_back)
    shows(first, 0)
    second = grading("second")
    shows(second, 1)
    press(second, "1 Enter")
    shows(second, 2)
    press(first, "Enter")
    shows(first, 3)
    press(first, "1")
    saved(first)
    assert [row[0] for row in marks(course, 4)] == [1, 1, -1, 1]


def test_a_key_takes_back_only_a_yes_of_her_own(course, grading):
    label(course, Q, IDS[0], {LOOP: True}, grader="second")
    page = grading(s=IDS[0])
    press(page, "1 1 Space")
    expect(page.locator("#note")).to_contain_text("second has said yes already")
    press(page, "2 2")
    saved(page)
    assert marks(course, 1) == [[1, 0, 0]]
    press(page, "1 n")
    saved(page)
    assert marks(course, 1) == [[0, 0, 0]]


def test_a_name_that_is_taken_over_stops_its_browser_and_loses_no_label(
    course, served, grading, new_page
):
    first, second = grading("Ann"), new_page()
    second.goto(served.link)
    second.get_by_label("Your name").fill("ann")
    press(second, "Enter")
    second.get_by_role("button", name="That is me").click()
    expect(second.locator(".who")).to_have_text("Ann")
    press(first, "1")
    expect(first.locator("#saved")).to_contain_text("This browser needs a name")
    (tab := first.context.new_page()).goto(served.url(""))
    give_name(tab, "Ann B")
    saved(first)
    assert marks(course, 1) == [[1, -1, -1]]


def test_enter_records_nothing_on_an_option_whose_test_has_not_run(course, grading):
    edit_rubric(course, Q, options=[OPTIONS[0]._replace(test="ends"), *OPTIONS[1:]])
    for key in IDS[2:]:
        label(course, Q, key, {LOOP: False, "prints": True})
    page = grading()
    expect(page.locator(".view").first).to_have_text("its test has no result")
    press(page, "Enter")
    shows(page, 1)
    press(page, "Enter")
    page.get_by_role("button", name="say yes or no yourself").click()
    shows(page, 0)
    press(page, "Enter")
    shows(page, 1)
    press(page, "y Enter")
    expect(page.locator("#end")).to_contain_text("1 answer still lacks the result")
    assert marks(course, 2) == [[-1, 0, 0], [1, 0, 0]]


def test_an_untick_lasts_and_a_correction_reaches_the_group(course, served, grading, monkeypatch):
    group_answers(monkeypatch)
    page = grading(viewport={"width": 1200, "height": 1200})
    page.locator(".member input").last.uncheck()
    saved(page)
    page.reload()
    shows(page, 0)
    expect(page.locator(".member input").last).not_to_be_checked()
    press(page, "Enter")
    shows(page, 2)
    press(page, "b")
    shows(page, 0)
    press(page, "1 s")
    shows(page, 2)
    assert marks(course, 3) == [[1, 0, 0], [1, 0, 0], [-1, -1, -1]]
    page.goto(served.url("grade", s=IDS[0]))
    shows(page, 0)
    press(page, "2")
    saved(page)
    assert marks(course, 3) == [[1, 1, 0], [1, 1, 0], [-1, -1, -1]]


def test_an_audit_takes_a_slip_put_right_and_no_card_that_showed_the_model(course, served, grading):
    predicted(course)
    page = grading(s=IDS[0])
    assert draw_audit(course, Q, 12) == 11
    press(page, "1 Enter")
    expect(page.locator("#end")).to_contain_text("for the audit")
    page.goto(served.url("grade", queue="audit", s=IDS[1]))
    shows(page, 1)
    press(page, "1 2 1")
    saved(page)
    wrong = audit_errors(course, Q).wrong
    assert (wrong.value, wrong.cases) == (1, 1)
