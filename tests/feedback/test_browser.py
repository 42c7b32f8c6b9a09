"""From import to a student's disagreement and back, in headless Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from metalearn.feedback import Course, read_gradebook
from metalearn.feedback.gradebook import store_assessment
from metalearn.feedback.records import Assessment
from metalearn.feedback.students import open_disputes

FLAGS = "disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update"
PATIENCE_MS = 180_000
"""Every step waits for a state of the page. This only ends a test that would hang."""


@pytest.fixture
def chromium():
    names = "chromium", "chromium-browser", "google-chrome"
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        stop = pytest.fail if os.environ.get("METALEARN_REQUIRE_BROWSER") else pytest.skip
        stop(f"This test needs one of these on PATH: {', '.join(names)}")
    return path


@pytest.fixture
def served(chromium, tmp_path, tiny_roberta):
    """An empty course, and the instructor's link that the command printed."""
    with Course(tmp_path / "course", create=True) as course:
        command = [sys.executable, "-c", "from metalearn.feedback.command import main; main()"]
        command += ["feedback", "serve", course.path, "--port=0", f"--model={tiny_roberta}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield course, next(line for line in server.stdout if "token=" in line).strip()
            finally:
                server.send_signal(signal.SIGTERM)


@pytest.fixture
def new_page(chromium):
    """Opens a page that has its own cookies."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[f"--{flag}" for flag in FLAGS], timeout=PATIENCE_MS
        )

        def new_page(**settings):
            context = browser.new_context(**settings)
            context.set_default_timeout(PATIENCE_MS)
            return context.new_page()

        yield new_page


def test_from_import_to_a_disagreement_and_back(served, new_page, tmp_path):
    (course, link), page, errors = served, new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))

    def press(keys):
        for key in keys.split():
            page.keyboard.press(key)

    page.goto(link)
    assert "token" not in page.url
    page.get_by_label("Your name").fill("first")
    press("Enter")
    verbs = ["print" if n in (1, 3) else "return" for n in range(8)]
    rows = [f'a/{n},"def f(x):\n    {verb}(x + {n})"' for n, verb in enumerate(verbs)]
    (sheet := tmp_path / "sums.csv").write_text("\n".join(["id,code", *rows]))
    page.locator("[name=file]").set_input_files(sheet)
    page.get_by_role("button", name="Import").click()
    page.get_by_role("link", name="Write the rubric").click()
    page.locator("[name=name-new]").fill("Prints the result")
    press("Control+Enter")
    expect(page.get_by_role("link", name="Label answers")).to_be_focused()

    page.goto(page.url.replace("rubric", "grade") + "&s=a/1")
    expect(page.locator("#about")).to_contain_text("a/1")
    press("o")
    page.keyboard.type("Unclear name")
    # Nothing waits for the server here, and no key may be lost or overtake another.
    press("Enter y c 1 Enter 2 Enter u u Enter")
    expect(page.locator("#card")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#progress")).to_contain_text("2 by a person")
    expect(page.locator("[data-waiting=label]")).to_have_text("6")
    expect(page.locator(".option").first).to_have_attribute("data-mark", "null")

    page.route("**/api/label*", lambda route: route.abort())
    press("2 Enter Enter")
    expect(page.locator("#saved")).to_contain_text("Not saved")
    expect(page.locator("#note")).to_contain_text("Wait until")
    page.unroute("**/api/label*")
    expect(page.locator("#saved")).to_have_text("Saved")
    press("Enter")
    expect(page.locator(".view").first).to_have_text(re.compile("too few|needs a|% yes|suggests"))
    marks = read_gradebook(course, "sums").marks.tolist()
    assert marks[1] == [1, 0]
    assert sorted(marks) == [[-1, -1]] * 5 + [[0, 0], [0, 1], [1, 0]]

    # Which answers the queue offered depends on the refits, so the other that prints is put right.
    page.goto(page.url.partition("&s=")[0] + "&s=a/3")
    expect(page.locator("#about")).to_contain_text("a/3")
    press("y")
    expect(page.locator("#saved")).to_have_text("Saved")

    press("q")
    expect(page.locator(".queues [aria-current]")).to_be_focused()
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".map a")).to_have_count(8)
    page.get_by_role("link", name="Release", exact=True).click()
    page.get_by_role("button", name="Release 8 submissions").click()
    expect(page.get_by_role("heading", name="Released")).to_be_visible()
    links = page.request.get(page.url.replace("release?", "download?file=links.csv&")).text()

    phone = new_page(viewport={"width": 360, "height": 700}, java_script_enabled=False)
    phone.goto(links.splitlines()[2].split(",")[-1])
    expect(phone.locator(".work mark").first).to_be_visible()
    remark = phone.locator(".remark", has_text="Prints the result")
    remark.get_by_label("Disagree").check()
    remark.get_by_label("Please explain").fill("It was <b>meant</b> to print")
    phone.get_by_role("button", name="Send responses").click()
    expect(phone.get_by_text("Your responses are saved")).to_be_visible()

    page.get_by_role("link", name="course", exact=True).click()
    page.get_by_role("link", name="Answer 1 student").click()
    expect(page.locator("blockquote")).to_have_text("It was <b>meant</b> to print")
    press("n r")
    page.keyboard.type("You are right")
    press("Control+Enter")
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
    assert [dispute.submission_id for dispute in open_disputes(course, "sums")] == ["a/0"]

    # The model says yes to the first option and defers the second. No refit replaces this revision.
    book = read_gradebook(course, "sums")
    rows, row = np.zeros_like(book.marks), book.marks.max(1).argmin()
    said = Assessment(*(rows + np.array(x) for x in ([1, 0.5], [1, -1], [0, 1])), book.order, {})
    store_assessment(course, book.rubric._replace(revision=10**6), book.answers, rows - 1, said)
    page.goto(release.replace("release", "grade").replace("disputes", "review") + f"&s=a/{row}")
    expect(page.locator(".view").first).to_have_text("suggests yes")
    press("Enter")
    expect(page.locator("#saved")).to_have_text("Saved")
    assert read_gradebook(course, "sums").marks[row].tolist() == [-1, 0]
    assert not errors
