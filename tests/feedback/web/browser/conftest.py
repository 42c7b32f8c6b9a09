"""Headless Chromium, and servers on this computer for it to open."""

import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from .support import PATIENCE_MS, give_name, program, running

_FLAGS = "disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update"


@pytest.fixture(scope="session")
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in _FLAGS]
        yield playwright.chromium.launch(executable_path=path, args=flags, timeout=PATIENCE_MS)


@pytest.fixture
def new_page(chromium):
    """Opens a page that has its own cookies, with the settings of Playwright's `new_context`.

    The test fails if a script throws, or if a page breaks its content policy.
    """
    contexts, faults = [], []

    def note_policy(line):
        if "Content Security" in line.text:
            faults.append(line.text)

    def new_page(**settings):
        contexts.append(context := chromium.new_context(**settings))
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda thrown: faults.append(thrown.error))
        context.on("console", note_policy)
        return context.new_page()

    yield new_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def serve(course):
    """Serves `course` from this process, with the settings of `create_app`. Returns a `Served`.

    No model runs unless `model` is given, so a stored assessment stays as the test wrote it.
    """
    with contextlib.ExitStack() as servers:
        yield lambda **settings: servers.enter_context(running(course, **settings))


@pytest.fixture
def served(serve):
    return serve()


@pytest.fixture
def sign_in(served, new_page):
    """Opens the course's page as a grader of this name, in a browser of their own."""

    def sign_in(name="first", **settings):
        page = new_page(**settings)
        page.goto(served.link)
        give_name(page, name)
        return page

    return sign_in


@pytest.fixture
def grading(served, sign_in):
    """Opens the grading screen as a grader of this name."""

    def grading(name="first", queue=None, s=None, **settings):
        page = sign_in(name, **settings)
        page.goto(served.url("grade", queue=queue, s=s))
        expect(page.locator("#card")).to_have_attribute("aria-busy", "false")
        return page

    return grading
