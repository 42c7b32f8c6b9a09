"""The points behind Gradescope's scores, which must give every score in the file."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from metalearn._io.cells import column_key, number
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError
from metalearn.feedback.records.uploads import Limits, Upload, Work

TOLERANCE = 0.0051
"""Gradescope may round a score to two decimals."""


class _Scheme(NamedTuple):
    base: float
    sign: int
    limits: Limits

    def score(self, ticked: float, adjustment: float) -> float:
        _, floor, ceiling = self.limits
        score = self.base + self.sign * ticked + adjustment
        return min(max(score, -math.inf if floor is None else floor), ceiling or math.inf)


class _Graded(NamedTuple):
    place: str
    ticked: float  # The sum of its items' values.
    adjustment: float
    score: float


def read_points(table: Table, row: Row, column: int | None) -> float:
    cell = row.cell(column)
    points = number(cell or "0")
    if points is None or not math.isfinite(points):
        raise table.error(row, f"{cell[:40]!r} is not a number of points")
    return points


def with_scoring(
    upload: Upload, table: Table, footer: list[Row], columns: list[int], places: list[str]
) -> Upload:
    """`upload` with signed points, a base and limits. The file states neither signs nor limits.

    Args:
        upload: Its work has the file's scores.
        table: The file.
        footer: The rows below the submissions.
        columns: The position of each option.
        places: The row of each submission.
    """
    rows = {column_key(next(filter(str.strip, row.cells))): row for row in footer}
    if "pointvalues" not in rows:
        lack = "The file has no 'Point Values' row, so its scores are not taken: set the points."
        work = tuple(each._replace(score=None) for each in upload.work)
        return upload._replace(work=work, notes=(*upload.notes, lack))
    total, values = _values(table, rows["pointvalues"], columns)
    points = {option.option_id: value for option, value in zip(upload.options, values, strict=True)}
    graded = list(_graded(places, upload.work, points))
    words = {cell.strip().lower() for row in footer for cell in row.cells}
    method = next((word for word in ("positive", "negative") if word in words), "")

    def misses(scheme: _Scheme) -> list[_Graded]:
        return [
            g for g in graded if abs(scheme.score(g.ticked, g.adjustment) - g.score) > TOLERANCE
        ]

    def rank(scheme: _Scheme) -> tuple[int, bool]:
        """Adding to a full score, or taking from none, comes last: a limit can hide its faults."""
        is_odd = not method and (scheme.sign * sum(values) > 0) == (scheme.base > 0)
        return len(misses(scheme)), is_odd

    best = min(_schemes(total, values, method, graded), key=rank)
    if wrong := misses(best):
        place, ticked, adjustment, score = wrong[0]
        raise InputError(
            f"{table.source}, {place}: the score is {score:g}, but the rubric's points give "
            f"{best.score(ticked, adjustment):g}. In all, {len(wrong):,} of {len(graded):,} scores "
            "differ. Export the evaluations again, and import the file unedited."
        )
    options = (o._replace(points=best.sign * points[o.option_id] + 0.0) for o in upload.options)
    notes = (*upload.notes, f"The points give all {len(graded):,} of the file's scores.")
    if any(values) and not method and not any(g.ticked for g in graded):
        notes += ("No score shows whether the items add or deduct, so check the rubric's points.",)
    return upload._replace(
        options=tuple(options), base_points=best.base, limits=best.limits, notes=notes
    )


def _graded(
    places: list[str], works: Sequence[Work], points: dict[str, float]
) -> Iterator[_Graded]:
    for place, work in zip(places, works, strict=True):
        if work.score is not None and work.adjustment:
            ticked = sum(points[name] for name, mark in work.marks.items() if mark)
            yield _Graded(place, ticked, work.adjustment[0], work.score)


def _values(table: Table, row: Row, columns: list[int]) -> tuple[float | None, list[float]]:
    """The question's total, and each item's value. They follow some blanks, under no header."""
    filled = [i for i, cell in enumerate(row.cells) if cell.strip()][1:]
    span = range(filled[0], filled[-1] + 1) if filled else range(0)
    if len(span) != len(columns) + 1 and set(filled) <= set(columns):
        return None, [read_points(table, row, i) for i in columns]
    if len(span) != len(columns) + 1:
        raise table.error(
            row,
            f"'Point Values' has {len(filled)} numbers, where the question's total and the points "
            f"of {len(columns)} items were expected. Import the file as Gradescope wrote it",
        )
    total, *values = (read_points(table, row, i) for i in span)
    return total, values


def _schemes(
    total: float | None, values: list[float], method: str, graded: list[_Graded]
) -> Iterator[_Scheme]:
    """The likeliest first. By default, Gradescope holds a score between 0 and the total."""
    unsigned = -1 if sum(values) > 0 else 1  # Deductions may be listed without their sign.
    signs = {"positive": [1], "negative": [unsigned, -unsigned]}.get(method, [1, -1])
    most = total if total and total > 0 else None
    for sign in signs:
        if total is None:
            bases = Counter(round(g.score - g.adjustment - sign * g.ticked, 6) for g in graded)
            starts = [base for base, _ in bases.most_common(1)] or [0.0]
        else:
            either = [0.0, total] if sign * sum(values) > 0 else [total, 0.0]
            starts = {"positive": [0.0], "negative": [total]}.get(method, either)
        floors = [None, 0.0] if total is None else [0.0, None]
        for base, floor, ceiling in itertools.product(starts, floors, [most, None]):
            yield _Scheme(base, sign, Limits(most, floor, ceiling))
