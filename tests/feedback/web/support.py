"""A question with awkward names, and a client for Flask's test server."""

import html
import io
import re

from metalearn.feedback import (
    RubricOption,
    label,
    read_gradebook,
)
from metalearn.feedback.pages.rendering import link
from metalearn.feedback.records.gradebooks import DEFERRED, NO, YES, Assessment, Reason
from metalearn.feedback.store.gradebook import store_assessment
from metalearn.feedback.store.releases import released_students
from metalearn.feedback.workflow.release.releasing import release_question

Q, EVIL = "exam/1 ?&é", '<img src=x onerror="alert(1)">'
LOOP = "a/b: c%"
OPTIONS = (
    RubricOption(LOOP, f"Loops {EVIL}", EVIL, f"Mind the loop {EVIL}", -2),
    RubricOption("prints", "Prints", "Output", points=-1, exclusive=True),
    RubricOption("silent", "Is silent", "Output", exclusive=True),
)
IDS = [f"../{n} {EVIL}" for n in range(12)]
PAGES = "rubric", "grade", "audit", "overview", "trial", "release", "submissions"


class Grader:
    """A client that is signed in, and asks about the question."""

    def __init__(self, app, name="first", prefix=""):
        self.client, self.prefix = app.test_client(), prefix
        token = app.extensions["site"].course.token
        self.client.get(f"{prefix}/?token={token}")
        page = self.get("sign-in")
        self.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
        self.post("sign-in", {"name": name, "take_over": "1"})

    def get(self, path, **query):
        return self.client.get(f"{self.prefix}/{link(path, **{'q': Q} | query)}")

    def post(self, path, form=(), **query):
        address = f"{self.prefix}/{link(path, q=Q, **query)}"
        return self.client.post(address, data={"csrf": self.csrf, **dict(form)})

    def api(self, name, body=None, **query):
        address, headers = f"/api/{link(name, **{'q': Q} | query)}", {"X-CSRF-Token": self.csrf}
        return self.client.post(address, json=body or {"skip": []}, headers=headers)

    def upload(self, content, name="late.csv", **fields):
        """The preview of an import."""
        return self.post("", {"file": (io.BytesIO(content), name), **fields})

    def confirm(self, preview, **fields):
        return self.post("import", hidden(preview) | {"action": "import", **fields})

    def mark(self, key, marks):
        card = self.get("api/card", s=key).json
        saw = {name: card[name] for name in ("answer", "layout", "seen")}
        return self.api("label", saw | {"marks": marks}, s=key)


def hidden(page):
    found = re.findall(r'type="hidden" name="(ticket|seen)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in found}


def predicted(course):
    """The model says yes to the loop and no to printing, and defers silence."""
    book = read_gradebook(course, Q)
    answers, marks = book.answers[:11], book.marks[:11]
    said = Assessment(
        0 * marks + [[0.95, 0.02, 0.4]],
        0 * marks + [[YES, NO, DEFERRED]],
        0 * marks + [[0, 0, Reason.CONFLICT]],
        book.order,
    )
    store_assessment(course, book.rubric, answers, marks, said)


def released(course):
    """Releases the question, and returns the students' tokens."""
    label(course, Q, IDS[0], {LOOP: True, "prints": False, "silent": False})
    predicted(course)
    release_question(course, Q, None)
    return [student.token for student in released_students(course)]
