"""From the release page to the grades in an LMS."""

import pytest
from playwright.sync_api import expect

from ...exporters.checkers import Canvas, User
from ..support import IDS, released

pytestmark = pytest.mark.browser


def test_a_template_is_filled_in_and_downloaded(course, served, sign_in, tmp_path):
    released(course)
    lms = Canvas([User("101", IDS[0], "s0", "Student", "0")], {"501": ("Exam", 5)})
    (template := tmp_path / "grades.csv").write_bytes(lms.download())
    page = sign_in()
    page.goto(served.url("release"))
    page.locator("select[name=file]").select_option("autograder.zip")
    expect(page.get_by_label("Template")).to_be_hidden()
    page.locator("select[name=file]").select_option("canvas.csv")
    page.get_by_label("Template").set_input_files(template)
    page.get_by_label("Column").fill("Exam")
    page.get_by_role("button", name="Make the file").click()
    expect(page.locator(".warnings")).to_contain_text("matched no row, or several (11)")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "canvas.csv"
    lms.load(download.value.path().read_bytes())
    assert lms.grades == {("s0", "501"): "3"}
