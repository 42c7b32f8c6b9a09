"""Zooming the map, and stepping through the results of a search."""

from concurrent import futures

import numpy as np
import pytest
from playwright.sync_api import expect

from ..support import IDS, predicted
from .support import press

pytestmark = pytest.mark.browser


def middle(dot):
    box = dot.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def test_a_zoom_parts_answers_that_coincide_and_back_returns_to_it(
    course, served, sign_in, monkeypatch
):
    done = futures.Future()
    done.set_result(np.array([[0, 0], [1, 1]] + [[0.4, 0.5]] * 10))
    monkeypatch.setattr(served.site.worker, "map", lambda question_id: done)
    predicted(course)
    page = sign_in(viewport={"width": 1000, "height": 600})
    page.goto(served.url("overview"))
    dots = [page.locator(".map a", has_text=key).locator("circle") for key in IDS[2:11]]
    dots[0].scroll_into_view_if_needed()

    def closest():
        places = np.array([middle(dot) for dot in dots])
        return np.sort(np.linalg.norm(places[:, None] - places, axis=-1))[:, 1].min()

    assert closest() < 1
    page.mouse.move(*(start := middle(dots[0])))
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page.locator(".map.zoomed")).to_be_visible()
    for _ in range(14):
        page.mouse.wheel(0, -100)
    page.wait_for_function("() => document.querySelector('.map').viewBox.baseVal.width < 6.3")
    assert closest() > 8 == round(dots[0].evaluate("dot => dot.getBoundingClientRect().width"))

    # A drag that starts on a point moves the map, and opens nothing.
    page.mouse.move(*(start := middle(dots[0])))
    page.mouse.down()
    page.mouse.move(*(start + 30), steps=3)
    page.mouse.up()
    assert middle(dots[0]) == pytest.approx(start + 30, abs=1)

    page.mouse.click(*(start + 30))
    expect(page.locator("#about")).to_contain_text(IDS[2])
    page.go_back()
    expect(page.locator(".map.zoomed")).to_be_visible()
    assert middle(dots[0]) == pytest.approx(start + 30, abs=1)
    page.get_by_role("button", name="Whole map").click()
    assert closest() < 1


def test_she_steps_through_what_a_search_found(course, served, sign_in):
    page = sign_in()
    page.goto(served.url("overview"))
    page.get_by_label("Find a submission").fill("X+1")
    press(page, "Enter")
    expect(page.locator(".found mark")).to_have_text(["x + 1"] * 3)
    page.get_by_role("link", name=IDS[1]).click()
    expect(page.locator("#found")).to_contain_text("1 of 3 found")
    expect(page.locator("#card")).to_have_attribute("aria-busy", "false")
    press(page, "]")
    expect(page.locator("#about")).to_contain_text(IDS[10])
    press(page, "[")
    expect(page.locator("#about")).to_contain_text(IDS[1])
    page.get_by_role("link", name="All results").click()
    expect(page.get_by_role("heading", name="3 submissions")).to_be_visible()
