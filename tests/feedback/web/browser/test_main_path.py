"""From import to a student's disagreement and back, in Chromium and behind nginx."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from metalearn.feedback import Course, read_gradebook

from ...support import open_disputes
from .processes import free_port, nginx, serve_command
from .support import SUMS, press

pytestmark = pytest.mark.browser


@pytest.fixture
def command(tmp_path, tiny_roberta):
    """An empty course behind HTTPS and a prefix, and the link for it that the command printed."""
    port = free_port()
    flags = f"--model={tiny_roberta}", f"--base_url=https://127.0.0.1:{port}/feedback"
    with (
        Course(tmp_path / "course", create=True) as course,
        serve_command(course.path, *flags) as (local, public),
        nginx(tmp_path / "nginx", port, urlsplit(local).port),
    ):
        yield course, public


def test_from_import_to_a_disagreement_and_back(command, new_page, tmp_path):
    (course, link), page = command, new_page(ignore_https_errors=True)
    page.goto(link)
    assert page.url == link.replace(f"?token={course.token}", "sign-in")
    (cookie,) = page.context.cookies()
    assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == ("/feedback", True, True)
    page.get_by_label("Your name").fill("first")
    press(page, "Enter")
    (sheet := tmp_path / "sums.csv").write_text(SUMS)
    page.locator("[name=file]").set_input_files(sheet)
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Import").click()
    page.get_by_role("link", name="Write the rubric").click()
    page.locator("[name=name-new]").fill("Prints the result")
    press(page, "Control+Enter")
    expect(page.get_by_role("link", name="Label answers")).to_be_focused()

    page.goto(page.url.replace("rubric", "grade") + "&s=a/1")
    expect(page.locator("#about")).to_contain_text("a/1")
    press(page, "o")
    page.keyboard.type("Unclear name")
    # On one answer nothing waits for the server, and no key may be lost or overtake another.
    for keys in ("Enter y c 1 Enter", "x 2 Enter", "u", "u", "Enter"):
        press(page, keys)
        expect(page.locator("#card")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#progress")).to_contain_text("2 by a person")
    expect(page.locator(".option").first).to_have_attribute("data-mark", "null")

    page.route("**/api/label*", lambda route: route.abort())
    press(page, "x 2 Enter Enter")
    expect(page.locator("#saved")).to_contain_text("Not saved")
    page.unroute("**/api/label*")
    expect(page.locator("#saved")).to_have_text("Saved")
    expect(page.locator("#note")).to_contain_text("were ignored")
    expect(page.locator(".view").first).to_have_text(re.compile("too few|% yes|suggests"))
    marks = read_gradebook(course, "sums").marks.tolist()
    assert marks[1] == [1, 0]
    assert sorted(marks) == [[-1, -1]] * 5 + [[0, 0], [0, 1], [1, 0]]

    # Which answers the queue offered depends on the refits, so the other that prints is put right.
    page.goto(page.url.partition("&s=")[0] + "&s=a/3")
    expect(page.locator("#about")).to_contain_text("a/3")
    press(page, "y")
    expect(page.locator("#saved")).to_have_text("Saved")

    press(page, "q")
    expect(page.locator(".queues [aria-current]")).to_be_focused()
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".map a")).to_have_count(8)
    page.get_by_role("link", name="Release", exact=True).click()
    page.get_by_role("button", name="Release 8 submissions").click()
    expect(page.get_by_role("heading", name="Released")).to_be_visible()
    links = page.request.get(page.url.replace("release?", "download?file=links.csv&")).text()

    window = {"width": 360, "height": 700}
    phone = new_page(viewport=window, java_script_enabled=False, ignore_https_errors=True)
    phone.goto(links.splitlines()[2].split(",")[-1])
    expect(phone.locator(".work")).to_contain_text("print(x + 1)")
    remark = phone.locator(".remark", has_text="Prints the result")
    remark.get_by_label("Disagree").check()
    remark.get_by_label("Please explain").fill("It was <b>meant</b> to print")
    phone.get_by_role("button", name="Send responses").click()
    expect(phone.get_by_text("Your responses are saved")).to_be_visible()

    page.get_by_role("link", name="course", exact=True).click()
    page.get_by_role("link", name="Answer 1 student").click()
    expect(page.locator("blockquote")).to_have_text("It was <b>meant</b> to print")
    press(page, "n r")
    page.keyboard.type("You are right")
    press(page, "Control+Enter")
    expect(page.get_by_text("This queue is empty")).to_be_visible()
    assert read_gradebook(course, "sums").marks[1, 0] == 0
    phone.reload()
    expect(phone.get_by_text("You are right")).to_be_visible()

    release = page.url.replace("grade", "release")
    archive = page.request.get(page.url.replace("grade?", "download?file=pages.zip&")).body()
    (tmp_path / "pages.zip").write_bytes(archive)
    shutil.unpack_archive(tmp_path / "pages.zip", tmp_path)
    page.goto((tmp_path / "a%2F0.html").as_uri())
    page.get_by_label("Disagree").last.check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save responses").click()
    download.value.save_as(saved := tmp_path / "responses.json")
    page.goto(release)
    page.locator("[name=files]").set_input_files(saved)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text("Recorded 1 response from 1 file")).to_be_visible()
    assert [key for key, _ in open_disputes(course, "sums")] == ["a/0"]

    page.get_by_role("link", name="first").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="You are signed out")).to_be_visible()
    assert not page.context.cookies()
    assert "/feedback/" not in (tmp_path / "nginx" / "access.log").read_text()
