"""Importing a file: its preview, the import itself, and taking it back."""

import re
from pathlib import Path

import flask
import pydantic
from flask import request

from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.web.context import Reply, go, page, site, typed, with_body
from metalearn.feedback.web.views.home import home
from metalearn.feedback.workflow.intake import staging
from metalearn.feedback.workflow.intake.undoing import LastImport, undo_seen

routes = flask.Blueprint("imports", __name__)

FIELDS = {
    "question": "Question",
    "prompt": "What the students were asked",
    "options": "Columns that are options",
    "id_column": "Column of ids",
    "text_column": "Column of answers",
    "score_column": "Column of scores",
    "points": "Points of each grade",
    "comment_column": "Column of comments",
    "graded": "Rows that you have graded",
    "columns": "Renamed or new columns",
    "ids": "Ids like 1, 2, 3 are",
    "tests": "Columns that are tests",
    "starter": "Starter code",
    "files": "Files that count",
    "language": "Language",
    "encoding": "Encoding",
    "same_students": "Take clashing names and emails as corrections",
    "revert": "Replace later texts",
    "rerun": "The tests were run on the resubmissions",
    "force": "Delete that work too",
}
"""The label of each field, by the name of its flag."""

_FLAG = re.compile(rf"(?<![\w'-])--({'|'.join(FIELDS)})\b(?:=(students|rows))?")


@routes.app_template_filter()
def with_fields(message: object) -> str:
    """A message for the command, with the page's fields in place of the flags."""
    return _FLAG.sub(
        lambda m: f"“{FIELDS[m[1]]}”" + (f" set to {m[2]}" if m[2] else ""), str(message)
    )


@routes.app_template_global()
def field_label(name: str) -> str:
    return FIELDS[name]


@routes.post("/")
def upload_work() -> Reply:
    """Keeps the file, and shows what importing it would do."""
    file = request.files.get("file")
    if not file or not file.filename:
        return home(problem="Choose a file to import."), 400
    _take_starter(path := staging.stage(site().course, file.filename, file.stream))
    return _preview(path)


@routes.post("/import")
@with_body
def upload_settings(ticket: str, action: str = "preview", seen: str = "") -> Reply:
    path = staging.staged(site().course, ticket)
    if action == "cancel":
        staging.discard(path)
        return go("./", "Nothing was imported.")
    _take_starter(path)
    if action != "import":
        return _preview(path)
    try:
        reports = staging.run_as_previewed(site().course, path, _fields(), seen)
    except (InputError, OSError) as error:
        return _preview(path, _problem(error, path))
    staging.discard(path)
    return home(reports)


@routes.post("/undo-import")
@with_body
def undo_last(seen: pydantic.Json[LastImport], force: bool = False) -> Reply:
    try:
        source = undo_seen(site().course, seen, force)
    except InputError as error:
        return home(problem=with_fields(error), insist=isinstance(error, ConflictError)), 409
    return go("./", f"The {source} is undone.")


def _take_starter(path: Path) -> None:
    if (file := request.files.get("starter")) and file.filename:
        staging.stage_starter(path, file.filename, file.stream)
    elif typed("no_starter"):
        staging.drop_starter(path)


def _fields() -> dict[str, str]:
    return {name: typed(name) for name in ("kind", *FIELDS) if name not in ("force", "starter")}


def _preview(path: Path, problem: str = "") -> Reply:
    """After an error the file is kept, so that a setting can put it right."""
    reports, starter = [], staging.starter_of(path)
    try:
        reports = staging.run(site().course, path, _fields(), dry_run=True)
    except (InputError, OSError) as error:
        problem = _problem(error, path)
    shown = page(
        "import.html",
        file=path.name,
        ticket=path.parent.name,
        reports=reports,
        seen=staging.digest(reports),
        values=_fields() | {"starter": starter.name if starter else ""},
        problem=problem,
    )
    return shown, 400 if problem else 200


def _problem(error: Exception, path: Path) -> str:
    message = str(error).replace(str(path), path.name)
    if starter := staging.starter_of(path):
        message = message.replace(str(starter), starter.name)
    return f"Nothing was imported. {with_fields(message)}"
