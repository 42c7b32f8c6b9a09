"""The grading screen, and the requests that its script makes."""

from typing import Any

import flask
import numpy as np
from flask import g, request

from metalearn.feedback.gradebook import Gradebook
from metalearn.feedback.labels import label, undo
from metalearn.feedback.queues import claim_next
from metalearn.feedback.rubrics import read_rubric
from metalearn.feedback.students import resolve_disputes
from metalearn.feedback.submissions import read_submission
from metalearn.feedback.web import cards
from metalearn.feedback.web.context import argument, asked_book, page, site
from metalearn.feedback.web.rubric import add_option

routes = flask.Blueprint("grading", __name__)

Json = dict[str, Any]


@routes.get("/grade")
def screen() -> str:
    book, queue = asked_book(), _queue()
    if "s" in request.args:
        read_submission(site().course, book.rubric.question_id, request.args["s"])
    return page("grade.html", book, queue=queue, queues=cards.QUEUES)


@routes.get("/api/status")
def status() -> Json:
    """Cheap enough to poll. The script asks for its card again when `stamp` changes."""
    stamp = None
    if "q" in request.args:
        question_id = read_rubric(site().course, request.args["q"]).question_id
        site().worker.refit(question_id, urgent=False)
        stamp = site().stamp(question_id)
    return site().worker.status()._asdict() | {"stamp": stamp}


@routes.post("/api/open")
def open_card() -> Json:
    """Claims and returns the submission `s`, or else the queue's next that is not in `skip`."""
    stamp, book, course = site().stamp(argument("q")), asked_book(), site().course
    waiting = cards.waiting(book)
    if "s" in request.args:
        row = _row(book)
        claim_next(course, book, np.array([row]), g.grader)
        return cards.card(book, row, _queue(), waiting) | {"stamp": stamp}
    skip = _sent("skip", list)
    if not all(isinstance(key, str) for key in skip):
        raise ValueError("`skip` must be a list of ids")
    found = claim_next(course, book, waiting[_queue()], g.grader, set(skip))
    return cards.card(book, found, _queue(), waiting) | {"stamp": stamp}


@routes.get("/api/card")
def read_card() -> Json:
    stamp, book = site().stamp(argument("q")), asked_book()
    row = _row(book) if "s" in request.args else None
    return cards.card(book, row, _queue(), cards.waiting(book)) | {"stamp": stamp}


@routes.post("/api/label")
def save_marks() -> Json:
    course, question_id, submission_id = site().course, argument("q"), argument("s")
    with course.writing():
        if read_submission(course, question_id, submission_id).answer != _sent("answer", int):
            flask.abort(409, "An import has changed this submission. Read it again.")
        marks = label(course, question_id, submission_id, _sent("marks", dict), grader=g.grader)
    site().worker.refit(question_id)
    return {"marks": marks}


@routes.post("/api/undo")
def undo_marks() -> Json:
    question_id = read_rubric(site().course, argument("q")).question_id
    submission_id = undo(site().course, question_id, grader=g.grader)
    site().worker.refit(question_id)
    return {"id": submission_id}


@routes.post("/api/option")
def new_option() -> Json:
    texts = (_sent(name, str).strip() for name in ("name", "item", "feedback", "points"))
    return {"id": add_option(argument("q"), *texts)}


@routes.post("/api/resolve")
def resolve() -> Json:
    course, question_id, submission_id = site().course, argument("q"), argument("s")
    with course.writing():
        disputes = cards.disputes_of(question_id, submission_id)
        if disputes and [list(each) for each in disputes] != _sent("seen", list):
            flask.abort(409, "The student has written more. Read it, and send your reply again.")
        reply = _sent("reply", str)
        resolve_disputes(course, question_id, submission_id, reply=reply, grader=g.grader)
    return {"resolved": len(disputes)}


def _queue() -> str:
    if (queue := request.args.get("queue", "label")) not in cards.QUEUES:
        raise LookupError(f"There is no queue {queue!r}")
    return queue


def _row(book: Gradebook) -> int:
    work = read_submission(site().course, book.rubric.question_id, argument("s"))
    return int(np.searchsorted(book.keys, work.key))


def _sent(name: str, kind: type) -> Any:
    try:
        body = request.get_json()
    except RecursionError:
        body = None
    if not (isinstance(body, dict) and isinstance(body.get(name), kind)):
        raise ValueError(f"The request needs `{name}`, of type {kind.__name__}")
    return body[name]
