"""The rubric's editor."""

import hashlib
import itertools
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

import flask
from flask import request
from flask.typing import ResponseReturnValue

from metalearn.feedback.records import RubricOption
from metalearn.feedback.rubrics import Rubric, edit_rubric, read_rubric, stored_options
from metalearn.feedback.web.context import argument, asked_book, go, number, page, site, typed

routes = flask.Blueprint("rubric", __name__)

Row = dict[str, Any]
"""An option as its form shows it: the fields of a `RubricOption`, and `removed`."""


@routes.get("/rubric")
def editor(
    fields: dict[str, str] | None = None, rows: list[Row] | None = None, **outcome: Any
) -> str:
    book = asked_book()
    rubric, rows = book.rubric, rows or []
    shown = {row["option_id"] for row in rows}
    rows += [row for row in _stored_rows(rubric) if row["option_id"] not in shown]
    fields = fields or {
        "prompt": rubric.prompt,
        "language": rubric.language,
        "base_points": f"{rubric.base_points:.10g}",
        "target": f"{100 * rubric.target_precision:.10g}",
    }
    fields.setdefault("version", _version(rubric))
    return page("rubric.html", book, fields=fields, rows=rows, **outcome)


@routes.post("/rubric")
def save() -> ResponseReturnValue:
    course, question_id = site().course, argument("q")
    names = "prompt", "language", "base_points", "target", "version"
    fields, rows = {name: typed(request.form.get(name, "")) for name in names}, _posted_rows()
    try:
        with course.writing():
            old = read_rubric(course, question_id)
            if not (conflict := fields["version"] != _version(old)):
                edit_rubric(
                    course,
                    question_id,
                    options=_options(old, rows),
                    prompt=fields["prompt"],
                    language=fields["language"],
                    base_points=number(fields["base_points"] or "0", "The base points"),
                    target_precision=round(number(fields["target"], "The target") / 100, 6),
                )
    except ValueError as error:
        return editor(fields, rows, problem=f"Not saved. {error}"), 400
    if conflict:
        del fields["version"]
        return editor(fields, rows, conflict=True), 409
    return go("rubric", "The rubric is saved.", q=question_id)


def add_option(question_id: str, name: str, item: str, feedback: str, points: str) -> str:
    """Puts an option after the last of its item, or else at the end. Returns its id."""
    course = site().course
    with course.writing():
        rubric = read_rubric(course, question_id)
        options = list(rubric.options)
        if any((option.name, option.item) == (name, item) for option in options):
            raise ValueError(f"The rubric has {name!r} already")
        key = _new_id(name, {row["option_id"] for row in _stored_rows(rubric)})
        after = max((i + 1 for i, o in enumerate(options) if o.item == item), default=len(options))
        value = number(points or "0", "The points")
        options.insert(after, RubricOption(key, name, item, feedback, value))
        edit_rubric(course, question_id, options=options)
    return key


def _version(rubric: Rubric) -> str:
    """Changes with any edit, and not with a label, as `revision` does."""
    return hashlib.sha256(repr(rubric._replace(revision=0)).encode()).hexdigest()[:16]


def _stored_rows(rubric: Rubric) -> list[Row]:
    removed = stored_options(site().course, rubric.question_id, removed=True)
    return [
        option._asdict() | {"points": f"{option.points:.10g}", "removed": gone}
        for gone, options in ((False, rubric.options), (True, removed))
        for option in options
    ]


def _posted_rows() -> list[Row]:
    form, rows = request.form, []
    for key in form.getlist("row"):
        texts = "name", "item", "feedback", "points"
        row: Row = {name: typed(form.get(f"{name}-{key}", "")) for name in texts}
        row |= {name: f"{name}-{key}" in form for name in ("exclusive", "removed")}
        row["option_id"] = unquote(form.get(f"id-{key}", ""))
        if row["option_id"] or row["name"] or row["feedback"]:
            rows.append(row)
    return rows


def _options(old: Rubric, rows: list[Row]) -> list[RubricOption]:
    taken, options = {row["option_id"] for row in _stored_rows(old)}, []
    for row in rows:
        if row["removed"]:
            continue
        if not row["name"]:
            raise ValueError("Every option needs a name")
        taken.add(key := row["option_id"] or _new_id(row["name"], taken))
        points = number(row["points"] or "0", f"The points of {row['name']!r}")
        options.append(
            RubricOption(key, row["name"], row["item"], row["feedback"], points, row["exclusive"])
        )
    return options


def _new_id(name: str, taken: Collection[str]) -> str:
    stem = "-".join(re.findall(r"\w+", name.lower()))[:40].strip("-") or "option"
    ids = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(key for key in ids if key not in taken)
