"""The pages that measure the model: the audit, and the trial."""

import flask
from flask import request
from flask.typing import ResponseReturnValue

from metalearn.feedback.audits import audit_report, auditable, draw_audit
from metalearn.feedback.queues import read_queues
from metalearn.feedback.records import OPEN
from metalearn.feedback.releases import released_at
from metalearn.feedback.rubrics import edit_rubric
from metalearn.feedback.trials import (
    end_trial,
    group_columns,
    start_trial,
    trial_ended,
    trial_report,
)
from metalearn.feedback.web.context import argument, asked_book, go, number, page, site
from metalearn.feedback.web.home import progress

routes = flask.Blueprint("checks", __name__)


@routes.get("/audit")
def audit() -> str:
    book, course = asked_book(), site().course
    return page(
        "audit.html",
        book,
        report=audit_report(course, book.rubric.question_id),
        left=len(read_queues(course, book)["audit"]),
        done=progress(book),
        auditable=auditable(book),
    )


@routes.post("/audit")
def draw() -> ResponseReturnValue:
    size = int(number(request.form.get("size", ""), "The audit's size"))
    if not draw_audit(site().course, argument("q"), size):
        raise ValueError("Every submission that lacks a label is in the audit already")
    return go("grade", q=argument("q"), queue="audit")


@routes.post("/target")
def set_target() -> ResponseReturnValue:
    target = number(request.form.get("target", ""), "The target")
    edit_rubric(site().course, argument("q"), target_precision=target)
    return go("audit", q=argument("q"))


@routes.get("/trial")
def trial() -> str:
    book, course, by = asked_book(), site().course, request.args.get("by") or None
    return page(
        "trial.html",
        book,
        report=trial_report(course, book.rubric.question_id, by=by),
        by=by,
        ended=trial_ended(course, book.rubric.question_id),
        columns=group_columns(course),
        left=len(read_queues(course, book)["trial"]),
        unlabelled=len(set(book.answers[(book.marks == OPEN).all(1)].tolist())),
        released=released_at(course, book.rubric.question_id),
    )


@routes.post("/trial")
def start() -> ResponseReturnValue:
    percent = number(request.form.get("percent", ""), "The share")
    start_trial(site().course, argument("q"), percent / 100)
    return go("trial", "The trial has started.", q=argument("q"))


@routes.post("/end-trial")
def end() -> ResponseReturnValue:
    end_trial(site().course, argument("q"))
    message = "The trial is over. The next release shows students their scores and sources."
    return go("release", message, q=argument("q"))
