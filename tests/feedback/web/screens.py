"""A grading screen without a browser, and a course whose answers come in groups."""

import itertools

from metalearn.feedback import read_gradebook
from metalearn.feedback.pages.rendering import link
from metalearn.feedback.records.uploads import Upload, Work
from metalearn.feedback.store import gradebook
from metalearn.feedback.workflow.intake.importing import add_uploads

from .support import IDS, OPTIONS, Grader, Q

_write_ids = itertools.count()


class Screen(Grader):
    """Makes the requests that the screen's script makes. `card` is what it shows."""

    def open(self, s=None, alike=(), queue="label", **body):
        self.queue = queue
        members = "".join("&" + link("", alike=key)[1:] for key in alike)
        address = f"/api/{link('open', q=Q, s=s, queue=queue)}{members}"
        body = {"skip": [], "grouped": True, "needed": True} | body
        self.card = self.client.post(address, json=body, headers={"X-CSRF-Token": self.csrf}).json
        return self.card

    def write(self, name, body, **query):
        """A function that sends this write, with the same id each time."""
        headers = {"X-CSRF-Token": self.csrf, "X-Write-Id": str(next(_write_ids))}
        address = f"/api/{link(name, q=Q, **query)}"
        return lambda: self.client.post(address, json=body, headers=headers)

    def label(self, marks, together=False):
        body = {name: self.card[name] for name in ("answer", "layout", "seen")}
        members = [each for each in self.card["alike"] if together and not each["unticked"]]
        body |= {"marks": marks, "alike": members, "blind": self.card["blind"]}
        return self.write("label", body, s=self.card["id"])

    def tick(self, members, ticked):
        body = {"answer": self.card["answer"], "alike": members, "ticked": ticked}
        return self.write("tick", body, s=self.card["id"])

    def undo(self):
        return self.write("undo", {})


def group_answers(monkeypatch, size=3):
    """Has the server take each run of `size` submissions for alike."""

    def grouped(*arguments):
        book = read_gradebook(*arguments)
        return book._replace(alike=(book.keys - book.keys[0]) // size)

    monkeypatch.setattr(gradebook, "read_gradebook", grouped)


def bring(course, *work):
    add_uploads(course, [Upload(Q, work, OPTIONS)], "a late sheet")


def resubmit(course, number, text):
    bring(course, Work(IDS[number], text))
