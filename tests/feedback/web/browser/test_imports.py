"""The importer's questions, answered in a browser."""

import pytest
from playwright.sync_api import expect

from metalearn import feedback as fb

from ...workflow.intake.support import zipped

pytestmark = pytest.mark.browser


def test_a_question_is_answered_and_starter_code_is_uploaded(course, served, sign_in, tmp_path):
    page = sign_in()

    def preview(path):
        page.goto(served.url(""))
        page.locator("[name=file]").set_input_files(path)
        page.get_by_role("button", name="Preview").click()

    (sheet := tmp_path / "ticks.csv").write_text("id,text,slow\na,x,yes\nb,y,\nc,z,yes\nd,w,\n")
    preview(sheet)
    expect(page.get_by_text("A blank may mean no")).to_be_visible()
    page.get_by_label("Rows that you have graded").fill("3")
    page.get_by_role("button", name="Preview again").click()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("heading", name="Questions")).to_be_visible()
    assert fb.read_gradebook(course, "ticks").marks.tolist() == [[1], [0], [1], [-1]]

    files = {f"{n}/{name}.py": f"{name} = 1" for n in "ab" for name in ("given", n)}
    (project := tmp_path / "project.zip").write_bytes(zipped(files))
    (starter := tmp_path / "given.py").write_text("given = 1\n")
    preview(project)
    page.get_by_text("More settings").click()
    page.get_by_label("Starter code").set_input_files(starter)
    page.get_by_role("button", name="Preview again").click()
    expect(page.get_by_text("set aside where it is unchanged")).to_be_visible()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("heading", name="Questions")).to_be_visible()
    assert len(fb.read_gradebook(course, "project").keys) == 2
