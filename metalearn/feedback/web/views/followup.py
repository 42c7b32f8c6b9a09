"""The pages for after a release: the changes that wait, and the conversations with students."""

import flask
import pydantic
from flask import g, request

from metalearn.errors import InputError, validating
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.web.context import (
    Reply,
    argument,
    asked_question,
    go,
    page,
    site,
    typed,
    with_body,
)
from metalearn.feedback.workflow.release import changes, disputes

_CHANGES_A_PAGE, _STUDENTS_A_PAGE = 1_000, 50
_CHANGE = pydantic.TypeAdapter(changes.Change)

routes = flask.Blueprint("followup", __name__)


@routes.get("/changes")
def list_changes(problem: str = "") -> str:
    question = asked_question()
    values = {"most": _CHANGES_A_PAGE, "students": changes.students(site().course, question.book)}
    return page("release/changes.html", question, problem=problem, **values)


@routes.post("/changes")
def accept() -> Reply:
    question_id, field = argument("q"), "listed" if typed("all") else "change"
    with validating("A change that the page listed"):
        listed = map(_CHANGE.validate_json, request.form.getlist(field))
        chosen = [change._replace(question_id=question_id) for change in listed]
    if not chosen:
        return list_changes("Tick the changes that you accept."), 400
    try:
        count = changes.accept_changes(site().course, chosen)
    except ConflictError:
        problem = "The list had changed, so nothing was accepted. This is the present one."
        return list_changes(problem), 409
    except InputError as error:
        return list_changes(str(error)), 400
    return go("changes", f"The change is now on {counted(count, 'page')}.", q=question_id)


@routes.get("/disputes")
def conversations(problem: str = "") -> str:
    question, size = asked_question(), _STUDENTS_A_PAGE
    start = max(request.args.get("start", 0, int), 0)
    found, total = disputes.question_threads(site().course, question.id, start, size)
    answers = dict(zip(question.book.submission_ids, question.book.answers.tolist(), strict=True))
    values = {"start": start, "size": size, "total": total, "answers": answers}
    return page("release/disputes.html", question, threads=found, problem=problem, **values)


@routes.post("/disputes")
@with_body
def converse(last: int, action: disputes.Kind = "reply", text: str = "") -> Reply:
    try:
        disputes.write(site().course, argument("q"), argument("s"), last, action, text, g.grader)
    except InputError as error:
        return conversations(str(error)), 409 if isinstance(error, ConflictError) else 400
    done = {"reopen": "It is back in the queue.", "close": "It is closed."}
    message = done.get(action, "Your reply is saved.")
    return go("disputes", message, q=argument("q"), start=request.args.get("start"))
