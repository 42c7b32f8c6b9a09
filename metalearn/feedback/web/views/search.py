"""The list of submissions that a search finds, and stepping through them on the grading screen."""

from typing import Any

import flask
import numpy as np
from flask import request

from metalearn.errors import InputError
from metalearn.feedback.pages.matching import excerpts
from metalearn.feedback.records.gradebooks import DEFERRED, YES
from metalearn.feedback.web.context import asked_question, page
from metalearn.feedback.workflow.live import search
from metalearn.feedback.workflow.live.standing import Standing

routes = flask.Blueprint("search", __name__)

_PAGE, _LINES = 50, 3


@routes.get("/submissions")
def find() -> str:
    question, filters = asked_question(), _asked_filters()
    found = search.search(question, filters)
    start = max(min(request.args.get("start", 0, int), len(found) - 1), 0) // _PAGE * _PAGE
    return page(
        "reports/submissions.html",
        question,
        rows=_rows(question, found[start : start + _PAGE], filters.words),
        filters=filters,
        query=_query(filters),
        paging=(start, _PAGE, len(found)),
    )


@routes.app_template_global()
def place_in_results(question: Standing) -> dict[str, Any] | None:
    """For the strip above a submission that was opened from the list, or else None."""
    if "found" not in request.args or request.args.get("s") not in question.book.submission_ids:
        return None
    try:
        place = search.place(question, filters := _asked_filters(), request.args["s"])
    except InputError:  # The option has left the rubric since. The submission still opens.
        return None
    start = ((place.number or 1) - 1) // _PAGE * _PAGE
    return place._asdict() | {"query": _query(filters), "start": start or None}


def _asked_filters() -> search.Filters:
    return search.Filters._make(request.args.get(name, "") for name in search.Filters._fields)


def _query(filters: search.Filters) -> dict[str, str]:
    return {name: value for name, value in filters._asdict().items() if value}


def _rows(question: Standing, found: list[search.Found], words: str) -> list[dict[str, Any]]:
    book, options, by_person = question.book, question.book.rubric.options, question.book.by_person
    return [
        {
            "id": book.submission_ids[row],
            "student": book.student_ids[row],
            "name": name,
            "excerpts": excerpts(text, words, _LINES),
            "blind": question.blind[row],
            "checked": by_person[row],
            "deferred": int((book.decision[row] == DEFERRED).sum()),
            "true": [options[i].name for i in np.flatnonzero(book.decision[row] == YES)],
        }
        for row, name, text in found
    ]
