"""A server within the test's process, and steps that many tests take."""

import contextlib
import os
import shutil
import threading
from typing import NamedTuple

import flask
import pytest
import waitress
from playwright.sync_api import expect
from waitress import wasyncore

from metalearn.feedback import read_gradebook
from metalearn.feedback.pages.rendering import link
from metalearn.feedback.web.app import create_app

from ..support import IDS, Q

PATIENCE_MS = int(os.environ.get("METALEARN_PATIENCE_MS", 120_000))
"""Every step waits for a state of the page. This only ends a test that would hang."""

SUMS = "id,code\n" + "".join(
    f'a/{n},"def f(x):\n    {"print" if n in (1, 3) else "return"}(x + {n})"\n' for n in range(8)
)
"""A sheet of eight programs. Those of a/1 and a/3 print their result."""


def program(*names):
    """The first of these on PATH. Without one the test is skipped, except in CI."""
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    stop = pytest.fail if os.environ.get("METALEARN_REQUIRE_BROWSER") else pytest.skip
    return stop(f"This test needs one of these on PATH: {', '.join(names)}")


class Served(NamedTuple):
    app: flask.Flask
    port: int

    @property
    def site(self):
        return self.app.extensions["site"]

    @property
    def link(self):
        """The instructor's link."""
        return self.url("", q=None, token=self.site.course.token)

    def url(self, path, **query):
        """A page's address. It is about the question `Q`, unless `q` is given."""
        return f"http://127.0.0.1:{self.port}/{link(path, **{'q': Q} | query)}"


@contextlib.contextmanager
def running(course, **settings):
    app, sockets = create_app(course, use_model="model" in settings, **settings), {}
    server = waitress.create_server(app, sockets, host="127.0.0.1", port=0, threads=8)
    (thread := threading.Thread(target=server.run)).start()
    try:
        yield Served(app, int(server.effective_port))
    finally:
        app.extensions["site"].worker.close()
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(sockets))
        thread.join()


def give_name(page, name):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator(".who")).to_have_text(name)


def overflow(page):
    """The pixels by which the page, or any box in it, would scroll sideways."""
    return page.evaluate("""() => Math.max(...[...document.querySelectorAll("html, main *")]
        .filter((e) => e.matches("html") || /auto|scroll/.test(getComputedStyle(e).overflowX))
        .map((e) => e.scrollWidth - e.clientWidth))""")


def press(page, keys):
    """Presses each of the keys, which spaces separate, without waiting for the server."""
    for key in keys.split():
        page.keyboard.press(key)


def shows(page, number):
    """Waits until this answer is on screen, and has been for long enough to be graded."""
    expect(page.locator("#about h1")).to_have_text(IDS[number])
    expect(page.locator("#card")).to_have_attribute("aria-busy", "false")


def saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def marks(course, count):
    return read_gradebook(course, Q).marks[:count].tolist()


@contextlib.contextmanager
def stalled(page, address):
    """Within this, the server hangs on the next request that matches."""
    held = []
    page.route(address, lambda route: held.append(route), times=1)
    yield
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
