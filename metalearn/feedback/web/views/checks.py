"""The pages that measure the model: the audit, and the trial."""

import flask

from metalearn.errors import InputError
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.web.context import (
    Reply,
    argument,
    asked_question,
    go,
    page,
    site,
    with_body,
)
from metalearn.feedback.workflow import rubrics
from metalearn.feedback.workflow.checks import audits, trials

routes = flask.Blueprint("checks", __name__)


@routes.get("/audit")
def audit() -> str:
    question = asked_question()
    return page(
        "reports/audit.html", question, audits=audits.all_findings(site().course, question.book)
    )


@routes.post("/audit")
@with_body
def draw(size: int, restart: bool = False) -> Reply:
    if not audits.draw_audit(site().course, argument("q"), size, restart=restart):
        raise InputError("Every submission is in the audit already, or has been opened outside it")
    return go("grade", q=argument("q"), queue="audit")


@routes.post("/cancel-audit")
def cancel() -> Reply:
    count = audits.cancel_audit(site().course, argument("q"))
    return go(
        "audit", f"Took back {counted(count, 'draw')}. What you graded stays.", q=argument("q")
    )


@routes.post("/promise")
@with_body
def set_promise(max_wrong: float) -> Reply:
    rubrics.edit_rubric(site().course, argument("q"), max_wrong=max_wrong)
    return go("audit", q=argument("q"))


@routes.get("/trial")
def trial() -> str:
    question, by = asked_question(), flask.request.args.get("by") or None
    summary = trials.summary(site().course, question.book, by)
    return page("reports/trial.html", question, trial=summary, by=by)


@routes.post("/trial")
@with_body
def start(percent: float) -> Reply:
    trials.start_trial(site().course, argument("q"), percent / 100)
    return go("trial", "The trial has started.", q=argument("q"))


@routes.post("/end-trial")
def end() -> Reply:
    trials.end_trial(site().course, argument("q"))
    message = "The trial is over. The next release shows students their scores and sources."
    return go("trial", message, q=argument("q"))


@routes.post("/resume-trial")
def resume() -> Reply:
    trials.resume_trial(site().course, argument("q"))
    return go("trial", "The trial is under way again.", q=argument("q"))
