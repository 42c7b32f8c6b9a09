"""The release page: releasing, withdrawing, and responses that come back as files."""

from concurrent import futures

import flask
from flask import request

from metalearn.errors import InputError
from metalearn.feedback.pages.rendering import standalone
from metalearn.feedback.web.context import Reply, argument, asked_question, go, page, site
from metalearn.feedback.workflow.live.worker import explained
from metalearn.feedback.workflow.release import releasing, responses

routes = flask.Blueprint("release", __name__)


@routes.get("/release")
def summary(recorded: responses.Recorded | None = None) -> str:
    # In this order, a release that ends meanwhile is seen either as running or as done.
    job = site().worker.releases.get(argument("q"))
    running, question = bool(job and not job.done()), asked_question()
    error = job.exception() if job and not running else None
    failure, base_url = error and explained(error), site().base_url
    return page(
        "release/release.html",
        question,
        running=running,
        failure=failure,
        base_url=base_url,
        recorded=recorded,
        withdrawn=releasing.is_withdrawn(site().course, question.id),
    )


@routes.post("/release")
def release() -> Reply:
    futures.wait([site().worker.release(asked_question().id)], 1)
    return go("release", q=argument("q"))


@routes.post("/withdraw")
def withdraw() -> Reply:
    site().worker.withdraw(asked_question().id)
    return go("release", "The feedback is hidden again. Responses are kept.", q=argument("q"))


@routes.post("/responses")
def upload_responses() -> Reply:
    asked_question()
    if not (
        files := [(f.filename, f.stream) for f in request.files.getlist("files") if f.filename]
    ):
        raise InputError("Choose the files that your students sent")
    recorded = responses.record_files(site().course, files)
    return summary(recorded), 400 if recorded.refused else 200


@routes.get("/preview")
def preview() -> str:
    """A student's page, with its form turned off."""
    student, shown = responses.preview(site().course, argument("q"), argument("s"))
    return standalone("student.html", student=student, works=shown, preview=True)
