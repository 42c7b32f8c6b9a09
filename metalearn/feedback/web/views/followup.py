"""The pages for after a release: the changes that wait, and the conversations with students."""

import json

import flask
from flask import g, request
from flask.typing import ResponseReturnValue

from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.web.context import argument, asked_question, go, number, page, site, typed
from metalearn.feedback.workflow.release import changes, disputes
from metalearn.feedback.workflow.release.changes import Change

_CHANGES_A_PAGE, _STUDENTS_A_PAGE = 1_000, 50

routes = flask.Blueprint("followup", __name__)


@routes.get("/changes")
def list_changes(problem: str = "") -> str:
    return page("release/changes.html", asked_question(), most=_CHANGES_A_PAGE, problem=problem)


@routes.post("/changes")
def accept() -> ResponseReturnValue:
    question_id, field = argument("q"), "listed" if typed("all") else "change"
    if not (chosen := [_change(text) for text in request.form.getlist(field)]):
        return list_changes("Tick the changes that you accept."), 400
    try:
        count = changes.accept_changes(site().course, chosen)
    except ConflictError:
        problem = "The list had changed, so nothing was accepted. This is the present one."
        return list_changes(problem), 409
    return go("changes", f"The change is now on {counted(count, 'page')}.", q=question_id)


@routes.get("/disputes")
def conversations(problem: str = "") -> str:
    question, size = asked_question(), _STUDENTS_A_PAGE
    start = max(int(number(request.args.get("start", "0"), "The start")), 0)
    found, total = disputes.question_threads(site().course, question.id, start, size)
    answers = dict(zip(question.book.submission_ids, question.book.answers.tolist(), strict=True))
    values = {"start": start, "size": size, "total": total, "answers": answers}
    return page("release/disputes.html", question, threads=found, problem=problem, **values)


@routes.post("/disputes")
def converse() -> ResponseReturnValue:
    last, action = int(number(typed("last"), "The message")), typed("action")
    thread = site().course, argument("q"), argument("s"), last
    try:
        if action == "reopen":
            disputes.reopen(*thread, g.grader)
        elif action == "close":
            disputes.close(*thread, g.grader)
        else:
            disputes.reply(*thread, typed("text"), g.grader)
    except InputError as error:
        return conversations(str(error)), 409 if isinstance(error, ConflictError) else 400
    done = {"reopen": "It is back in the queue.", "close": "It is closed."}
    message = done.get(action, "Your reply is saved.")
    return go("disputes", message, q=argument("q"), start=request.args.get("start"))


def _change(text: str) -> Change:
    """A change as the page listed it."""
    try:
        *plain, added, removed = json.loads(text)
        change = Change._make((*plain, tuple(added), tuple(removed)))
        hash(change)
    except (ValueError, TypeError, RecursionError):
        raise InputError("That is not a change that the page listed") from None
    return change._replace(question_id=argument("q"))
