"""The overview: how common each option is, the map, and finding a submission."""

import unicodedata
from concurrent import futures

import flask
import numpy as np
from flask import request
from flask.typing import ResponseReturnValue

from metalearn.feedback.gradebook import Gradebook
from metalearn.feedback.overview import tallies
from metalearn.feedback.records import OPEN, YES
from metalearn.feedback.submissions import noted_submissions
from metalearn.feedback.web import cards
from metalearn.feedback.web.context import asked_book, page, site

routes = flask.Blueprint("overview", __name__)

_PAGE, _MAX_POINTS, _SHADES = 50, 3_000, 5
_MAP_SIZE, _MAP_MARGIN = np.array([800, 440]), 12


@routes.get("/overview")
def overview() -> str:
    book = asked_book()
    rows = sorted(zip(book.rubric.options, tallies(book), strict=True), key=lambda x: -x[1].yes)
    return page("overview.html", book, tallies=rows)


@routes.get("/api/map")
def drawn_map() -> ResponseReturnValue:
    """The map as HTML, or 202 while the worker is at it."""
    book = asked_book()
    job = site().worker.map(book.rubric.question_id)
    if not futures.wait([job], 0.1).done or len(points := job.result()) != len(book.keys):
        return {}, 202
    rows = np.flatnonzero(~np.isnan(points[:, 0]))
    if not len(rows):
        return {"html": "A map needs a rubric and at least three different answers."}
    rows = book.distinct(rows)
    total, rows = len(rows), np.random.default_rng(0).permutation(rows)[:_MAX_POINTS]
    places = (points[rows] - points[rows].min(0)) / np.ptp(points[rows], axis=0).clip(1e-9)
    places = (_MAP_MARGIN + places * (_MAP_SIZE - 2 * _MAP_MARGIN)).round(1)
    grades, scored = _grades(book)
    grades = grades[rows]
    known = grades[~np.isnan(grades)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    shades = (grades - low) / max(high - low, 1e-9)
    shades = np.nan_to_num(((shades if scored else 1 - shades) * (_SHADES - 1)).round(), nan=-1)
    settled = (book.decision[rows] != OPEN).all(1) & (shades >= 0)
    columns = (x.tolist() for x in (places, grades.round(1), shades.astype(int), settled))
    html = flask.render_template(
        "map.html",
        q=book.rubric.question_id,
        dots=list(zip((book.submission_ids[row] for row in rows), *columns, strict=True)),
        total=total,
        size=_MAP_SIZE,
        scored=scored,
        ends=np.round([low, high] if scored else [high, low], 1),
    )
    return {"html": html}


@routes.get("/submissions")
def find() -> str:
    book, course = asked_book(), site().course
    question_id, options = book.rubric.question_id, book.rubric.options
    words, option, note = (request.args.get(name, "") for name in ("words", "option", "note"))
    sought = _folded(words.strip())
    keys, students, texts = course.columns(
        3,
        """SELECT submission, name, CASE WHEN ? THEN submission_id || ' ' || student_id
            || ' ' || name || ' ' || email || ' ' || coalesce(text, '') ELSE '' END
        FROM submissions s JOIN students USING (student_id) JOIN answers USING (answer)
        WHERE s.question_id = ?""",
        *(bool(sought), question_id),
    )
    found = zip(keys, students, texts, strict=True)
    names = {key: name for key, name, text in found if sought in _folded(text)}
    chosen, blind = np.isin(book.keys, list(names)), cards.blind_rows(book, cards.waiting(book))
    if option:
        columns = [each.option_id == option for each in options]
        chosen &= (book.decision[:, columns] == YES).any(1) & ~blind
    if note:
        noted = set(noted_submissions(course, question_id).get(note, []))
        chosen &= np.array([key in noted for key in book.submission_ids], bool)
    start = max(request.args.get("start", 0, int), 0)
    rows = [
        {
            "id": book.submission_ids[row],
            "name": names[book.keys[row]],
            "blind": blind[row],
            "checked": options and (book.marks[row] != OPEN).all(),
            "deferred": int((book.decision[row] == OPEN).sum()),
            "true": [options[i].name for i in np.flatnonzero(book.decision[row] == YES)],
        }
        for row in np.flatnonzero(chosen).tolist()[start : start + _PAGE]
    ]
    filters = {"words": words, "option": option, "note": note}
    paging = {"start": start, "step": _PAGE, "total": int(chosen.sum())}
    return page("submissions.html", book, rows=rows, filters=filters, **paging)


def _grades(book: Gradebook) -> tuple[np.ndarray, bool]:
    """[n] expected scores, or numbers of remarks, with NaN if unknown; and whether scores."""
    points = np.array([option.points for option in book.rubric.options])
    taught = (book.marks != OPEN).any()
    chances = np.where(
        book.decision == OPEN, book.probability if taught else np.nan, book.decision == YES
    )
    scored = bool(points.any())
    grades = book.rubric.base_points + chances @ points if scored else chances.sum(1)
    return np.where(cards.blind_rows(book, cards.waiting(book)), np.nan, grades), scored


def _folded(text: str) -> str:
    """The form in which a search compares. SQLite's `lower` knows only ASCII."""
    return unicodedata.normalize("NFKC", text).casefold()
