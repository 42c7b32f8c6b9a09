"""A student's live page. The secret in its address also guards its form against forgery."""

from urllib.parse import quote

import flask
from flask import request

from metalearn.errors import InputError
from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.pages.rendering import standalone
from metalearn.feedback.web.context import Reply, go, site
from metalearn.feedback.workflow.release.responses import record_form, student_feedback

routes = flask.Blueprint("student", __name__)


@routes.get("/s/<token>")
def read(token: str, problem: str = "") -> str:
    """After a `problem`, the page has what the student typed."""
    student, works = student_feedback(site().course, token)
    sent = not problem and request.args.get("sent")
    return standalone(
        "student.html", student=student, works=works, sent=sent, problem=problem, typed=request.form
    )


@routes.post("/s/<token>")
def answer(token: str) -> Reply:
    try:
        is_whole = record_form(site().course, token, request.form)
    except InputError as error:
        problem = f"Nothing was sent. {str(error).rstrip('.')}."
        return read(token, problem), 404 if isinstance(error, NotFoundError) else 400
    return go(quote(token, safe=""), sent="all" if is_whole else "some")
