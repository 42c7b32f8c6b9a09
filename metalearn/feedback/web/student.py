"""A student's live page. The secret in its address also guards its form against forgery."""

from collections.abc import Mapping
from urllib.parse import quote, unquote

import flask
from flask import request
from flask.typing import ResponseReturnValue

from metalearn.feedback.course import Course
from metalearn.feedback.students import rate, respond, student_feedback
from metalearn.feedback.web.context import argument, go, site, typed
from metalearn.feedback.web.rendering import standalone

routes = flask.Blueprint("student", __name__)


@routes.get("/s/<token>")
def read(token: str, problem: str = "") -> str:
    student, works = student_feedback(site().course, token)
    asked = request.args.get("q"), request.args.get("s")
    shown = [work for work in works if (work.question_id, work.submission_id) == asked] or works[:1]
    outcome = {"sent": "sent" in request.args, "problem": problem}
    return standalone("student.html", student=student, works=works, shown=shown, **outcome)


@routes.post("/s/<token>")
def answer(token: str) -> ResponseReturnValue:
    question_id, submission_id = argument("q"), argument("s")
    if not record_form(site().course, token, question_id, submission_id, request.form):
        return read(token, "Nothing was sent. Choose Agree, Disagree or a rating first."), 400
    return go(quote(token, safe=""), q=question_id, s=submission_id, sent=1)


def record_form(
    course: Course, token: str, question_id: str, submission_id: str, fields: Mapping[str, str]
) -> int:
    """Records all of one submission's form, or none of it. Returns how many responses it had."""
    work, count = (course, token, question_id, submission_id), 0
    with course.writing():
        for name, value in fields.items():
            kind, _, option = name.partition(":")
            if kind == "agrees" and value in ("yes", "no"):
                comment = typed(fields.get(f"comment:{option}", ""))
                respond(*work, unquote(option), value == "yes", comment)
            elif name == "rating" and value in ("1", "2", "3", "4", "5"):
                rate(*work, int(value))
            elif kind != "comment":
                raise ValueError(f"The form has no field {name[:40]!r} that takes {value[:40]!r}")
            elif value.strip() and f"agrees:{option}" not in fields:
                raise ValueError("Choose Agree or Disagree beside each of your comments")
            count += kind != "comment"
    return count
