"""Signing out, and replacing links."""

import pytest
from playwright.sync_api import expect

from ..support import released
from .support import give_name

pytestmark = pytest.mark.browser


def test_she_replaces_both_kinds_of_link_and_signs_out(course, served, sign_in, new_page):
    token, own, other = released(course)[3], sign_in("first"), sign_in("second")
    own.on("dialog", lambda dialog: dialog.accept())
    own.get_by_role("link", name="Links").click()
    own.get_by_role("button", name="Replace the instructor's link").click()
    expect(own.get_by_text("every other browser is signed out")).to_be_visible()
    other.reload()
    expect(other.get_by_role("alert")).to_contain_text("You have been signed out")
    other.goto(own.get_by_label("For graders only").input_value())
    other.get_by_label("Your name").fill("First")
    other.keyboard.press("Enter")
    expect(other.get_by_role("alert")).to_contain_text("first is signed in already")
    give_name(other, "second")

    own.get_by_label("Find a student").fill("student 3")
    own.keyboard.press("Enter")
    own.get_by_role("button", name="Replace the link of").click()
    expect(own.get_by_text("Send the student the new one")).to_be_visible()
    student = new_page()
    assert student.goto(served.url(f"s/{token}", q=None)).status == 404
    assert student.goto(own.locator("[value*='/s/']").input_value()).status == 200

    own.get_by_role("link", name="first").click()
    own.get_by_role("button", name="Sign out").click()
    expect(own.get_by_role("heading", name="You are signed out")).to_be_visible()
    assert own.goto(served.url("overview")).status == 403
