"""The overview: how common each option is, and the map."""

from concurrent import futures
from typing import NamedTuple

import flask
import numpy as np
from flask.typing import ResponseReturnValue

from metalearn.feedback.records.gradebooks import DEFERRED
from metalearn.feedback.web.context import asked_question, page, site
from metalearn.feedback.workflow.live.overview import expected_grades, tallies
from metalearn.feedback.workflow.live.standing import Standing

routes = flask.Blueprint("overview", __name__)

_MAX_POINTS, _SHADES = 3_000, 5
_MAP_SIZE, _MAP_MARGIN = np.array([800, 440]), 12
_JITTER = 0.7  # In the map's units: too little to see, until a zoom parts answers that coincide.


class _Dot(NamedTuple):
    submission_id: str
    place: list[float]
    grade: float
    shade: int  # From 0, the worst. -1 if the grade is not known.
    settled: bool


@routes.get("/overview")
def overview() -> str:
    question = asked_question()
    rows = zip(question.book.rubric.options, tallies(question), strict=True)
    return page(
        "reports/overview.html", question, tallies=sorted(rows, key=lambda row: -row[1].yes)
    )


@routes.get("/api/map")
def drawn_map() -> ResponseReturnValue:
    """The map as HTML, or 202 while the worker is at it."""
    question = asked_question()
    job = site().worker.map(question.id)
    if not futures.wait([job], 0.1).done or len(job.result()) != len(question.book.keys):
        return {}, 202
    return {"html": _map_html(question, job.result())}


def _map_html(question: Standing, points: np.ndarray) -> str:
    """For `points` [n, 2], which are NaN where an answer cannot be read."""
    book = question.book
    rows = book.distinct(np.flatnonzero(~np.isnan(points[:, 0])))
    if not len(rows):
        return "A map needs a rubric and at least three different answers."
    total, rng = len(rows), np.random.default_rng(0)
    rows = rng.permutation(rows)[:_MAX_POINTS]
    places = _fitted(points[rows]) + rng.normal(0, _JITTER, (len(rows), 2))
    grades, scored = expected_grades(question)[rows], any(o.points for o in book.rubric.options)
    known = grades[~np.isnan(grades)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    worst, best = (low, high) if scored else (high, low)
    merit = (grades - worst) / ((best - worst) or 1)
    shades = np.nan_to_num((merit * (_SHADES - 1)).round(), nan=-1).astype(int)
    settled = (book.decision[rows] != DEFERRED).all(1) & (shades >= 0)
    shown_grades = np.where(settled, grades.round(9), grades.round(1))  # The others are estimates.
    columns = (each.tolist() for each in (places.round(2), shown_grades, shades, settled))
    dots = [*map(_Dot, (book.submission_ids[row] for row in rows), *columns)]
    ends = np.round([worst, best], 1)
    return flask.render_template(
        "reports/map.html",
        q=question.id,
        dots=dots,
        total=total,
        size=_MAP_SIZE,
        scored=scored,
        ends=ends,
    )


def _fitted(points: np.ndarray) -> np.ndarray:
    """`points` [n, 2], stretched to fill the map."""
    unit = (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)
    return _MAP_MARGIN + unit * (_MAP_SIZE - 2 * _MAP_MARGIN)
