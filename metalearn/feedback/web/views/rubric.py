"""The rubric's editor."""

from typing import Any
from urllib.parse import unquote

import flask
import pydantic
from flask import request

from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.records.rubrics import Rubric, RubricOption
from metalearn.feedback.web.context import Reply, argument, asked_question, go, page, site, typed
from metalearn.feedback.workflow import rubrics

routes = flask.Blueprint("rubric", __name__)

_FINITE = pydantic.TypeAdapter(pydantic.FiniteFloat)

Fields = dict[str, Any]
"""The question's settings as its form shows them, and the `version` that they were read at."""
Row = dict[str, Any]
"""An option as its form shows it: the fields of a `RubricOption`, and `removed`."""


@routes.get("/rubric")
def editor(
    fields: Fields | None = None,
    rows: list[Row] | None = None,
    conflict: bool = False,
    problem: str = "",
) -> str:
    """Shows the `fields` and `rows` that could not be saved, or else what is stored."""
    question, rows = asked_question(), rows or []
    rubric, shown = question.book.rubric, {row["option_id"] for row in rows}
    rows += [
        option._asdict() | {"points": _written(option.points), "removed": removed}
        for removed, options in ((False, rubric.options), (True, question.removed_options))
        for option in options
        if option.option_id not in shown
    ]
    fields = {"version": rubrics.version(rubric)} | (fields or _stored_fields(rubric))
    return page(
        "grading/rubric.html",
        question,
        fields=fields,
        rows=rows,
        conflict=conflict,
        problem=problem,
    )


@routes.post("/rubric")
def save() -> Reply:
    question = asked_question()
    stored = question.book.rubric
    fields, rows = _posted_fields(stored), _posted_rows()
    try:
        removed = _removed(rows, [*stored.options, *question.removed_options])
        rubrics.save_draft(site().course, _draft(stored, fields, rows), typed("version"), removed)
    except ConflictError:
        return editor(fields, rows, conflict=True), 409
    except InputError as error:
        fields["version"] = typed("version")
        return editor(fields, rows, problem=f"Not saved. {error}"), 400
    message = "The rubric is saved."
    if clashes := asked_question().clashes:
        message += (
            f" Options that exclude each other both have a yes on {counted(clashes, 'submission')},"
            " so there is no score until you choose. They are back in the queue."
        )
    return go("rubric", message, q=argument("q"))


def _stored_fields(rubric: Rubric) -> Fields:
    points = "base_points", "max_points", "floor", "ceiling"
    return {
        "prompt": rubric.prompt,
        "language": rubric.language,
        **{name: _written(getattr(rubric, name)) for name in points},
        "max_wrong": _written(100 * rubric.max_wrong),
        "references": rubric.references,
    }


def _posted_fields(stored: Rubric) -> Fields:
    texts = [text.replace("\r\n", "\n") for text in request.form.getlist("references")]
    references = [text for text in texts if text.strip()]
    return {name: typed(name) for name in _stored_fields(stored)} | {"references": references}


def _posted_rows() -> list[Row]:
    """Without the blank rows, which may have the item of the row above."""
    rows: list[Row] = []
    for key in request.form.getlist("row"):
        row: Row = {name: typed(f"{name}-{key}") for name in ("name", "item", "feedback", "points")}
        row |= {name: f"{name}-{key}" in request.form for name in ("exclusive", "removed")}
        row |= {"option_id": unquote(typed(f"id-{key}")), "test": unquote(typed(f"test-{key}"))}
        new_item = row["item"] and all(row["item"] != other["item"] for other in rows)
        if new_item or any(row[x] for x in ("option_id", "name", "feedback", "points", "test")):
            rows.append(row)
    return rows


def _draft(stored: Rubric, fields: Fields, rows: list[Row]) -> Rubric:
    def optional(name: str, what: str) -> float | None:
        return _number(fields[name], what) if fields[name] else None

    if not 0 <= (max_wrong := _number(fields["max_wrong"], "The share that may be wrong")) < 100:
        raise InputError("The share that may be wrong must be at least 0% and under 100%")
    return stored._replace(
        options=tuple(_option(n, row) for n, row in enumerate(rows, 1) if not row["removed"]),
        prompt=fields["prompt"],
        language=fields["language"],
        references=tuple(fields["references"]),
        base_points=optional("base_points", "The base points") or 0.0,
        max_points=optional("max_points", "What a score is out of"),
        floor=optional("floor", "The lowest score"),
        ceiling=optional("ceiling", "The highest score"),
        max_wrong=round(max_wrong / 100, 8),
    )


def _removed(rows: list[Row], stored: list[RubricOption]) -> list[RubricOption]:
    """One whose name was emptied keeps its own. A new one that has none is no option."""
    names = {option.option_id: option.name for option in stored}
    named = [row | {"name": row["name"] or names.get(row["option_id"])} for row in rows]
    return [_option(n, row) for n, row in enumerate(named, 1) if row["removed"] and row["name"]]


def _option(position: int, row: Row) -> RubricOption:
    if not (name := row["name"]):
        raise InputError(f"The option in row {position} has no name. Name it, or tick Removed.")
    points = _number(row["points"] or "0", f"The points of {name!r}")
    key, item, feedback = row["option_id"], row["item"], row["feedback"]
    return RubricOption(key, name, item, feedback, points, row["exclusive"], row["test"])


def _number(text: str, what: str) -> float:
    try:
        return _FINITE.validate_python(text)
    except pydantic.ValidationError:
        raise InputError(f"{what} must be a number, not {text[:40]!r}") from None


def _written(value: float | None) -> str:
    return "" if value is None else f"{value:.10g}"
