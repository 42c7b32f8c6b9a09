"""Gradescope's evaluations: a table of rubric marks for each question, without the answers."""

import math
from collections import Counter

from metalearn.feedback.importers import limits
from metalearn.feedback.importers.columns import Person, read_mark
from metalearn.feedback.importers.grids import Grid, Row, key
from metalearn.feedback.importers.notes import note
from metalearn.feedback.importers.submitters import team
from metalearn.feedback.records import RubricOption, Upload, Work

_ID = "Assignment Submission ID"
_LEADING = (_ID, "Question Submission ID", "Sections", "Score", "Submission Time")
_TRAILING = ("Adjustment", "Comments", "Grader", "Tags")


def is_evaluations(grid: Grid) -> bool:
    """Whether Gradescope wrote the table, and nobody has added the answers to it."""
    return grid.column(_ID) is not None and grid.column("text", "code") is None


def read_evaluations(grid: Grid, question_id: str) -> Upload:
    """The marks of each submission, under the id that the export of submissions gives it."""
    options = _options(grid)
    limits.check(grid.source, len(options), limits.MAX_OPTIONS, "options")
    id_column, score, sections = map(grid.column, (_ID, "Score", "Sections"))
    person = Person.find(grid)
    teams: dict[str, list[Row]] = {}
    footer: dict[str, Row] = {}
    for row in grid.rows:
        if row.cell(id_column).isdecimal():
            teams.setdefault(row.cell(id_column), []).append(row)
        else:
            footer[row.cell(id_column) or row.cell(0)] = row

    def marks(row: Row) -> dict[str, bool]:
        if score is not None and not row.cell(score):
            return {}
        cells = ((option.option_id, read_mark(grid, row, i)) for i, option in options.items())
        return {name: mark for name, mark in cells if mark is not None}

    work = []
    for submission_id, rows in teams.items():
        own = marks(rows[0])
        for row in rows[1:]:
            if marks(row) != own:
                raise grid.error(
                    row,
                    f"the id {submission_id!r} is repeated from {rows[0].place} with other marks",
                )
        people = team(list(dict.fromkeys(map(person.read, rows))))
        groups = {"Sections": rows[0].cell(sections)} if rows[0].cell(sections) else {}
        work.append(Work(submission_id, None, *people, marks=own, groups=groups))
    graded = [(rows[0], w) for rows, w in zip(teams.values(), work, strict=True) if w.marks]
    rubric, base = _with_points(grid, options, footer, graded)
    notes = (
        f"Read as Gradescope's evaluations: {len(graded):,} of {len(work):,} are graded.",
        *note("Options", (option.option_id for option in rubric)),
        *note("Rows that are not submissions", footer),
    )
    return Upload(question_id, tuple(work), rubric, base_points=base, notes=notes)


def _options(grid: Grid) -> dict[int, RubricOption]:
    """The columns between the student's and the grader's. Items may share a name with any."""
    leading = [i for i in map(grid.column, _LEADING) if i is not None]
    start, end = max(leading) + 1, len(grid.header)
    while start in Person.find(grid):
        start += 1
    trailing = set(map(key, _TRAILING))
    if "adjustment" in (keys := list(map(key, grid.header))):
        end = len(keys) - 1 - keys[::-1].index("adjustment")
    else:
        while end > start and keys[end - 1] in trailing:
            end -= 1
    options, seen = {}, Counter[str]()
    for i in range(start, end):
        header = grid.header[i] or "Unnamed item"
        seen[header] += 1
        item, _, name = header.partition(": ") if ": " in header else ("", "", header)
        option_id = header if seen[header] == 1 else f"{header} ({seen[header]})"
        options[i] = RubricOption(option_id, name.strip(), item.strip())
    return options


def _with_points(
    grid: Grid,
    options: dict[int, RubricOption],
    footer: dict[str, Row],
    graded: list[tuple[Row, Work]],
) -> tuple[tuple[RubricOption, ...], float | None]:
    """The options with signed points, and the score from which they count.

    Deductions may be listed without their sign, so the sign is the one that explains more scores.
    """
    values = next((row for name, row in footer.items() if key(name) == "pointvalues"), None)
    if values is None:
        return tuple(options.values()), None
    points = {o.option_id: _number(grid, values, i) for i, o in options.items()}
    score, adjustment = grid.column("Score"), grid.column("Adjustment")
    bases: dict[int, Counter[float]] = {1: Counter(), -1: Counter()}
    for row, work in graded if score is not None else ():
        earned = _number(grid, row, score) - _number(grid, row, adjustment)
        total = sum(points[name] for name, mark in work.marks.items() if mark)
        for sign, counts in bases.items():
            counts[round(earned - sign * total, 6)] += 1
    negative = any(c.strip().lower() == "negative" for row in footer.values() for c in row.cells)
    stated = -1 if negative and sum(points.values()) > 0 else 1
    sign = max((stated, -stated), key=lambda sign: max(bases[sign].values(), default=0))
    rubric = tuple(o._replace(points=sign * points[o.option_id] + 0.0) for o in options.values())
    return rubric, bases[sign].most_common(1)[0][0] if bases[sign] else None


def _number(grid: Grid, row: Row, column: int | None) -> float:
    cell = row.cell(column)
    try:
        number = float(cell.replace(",", ".") or 0)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise grid.error(row, f"{cell[:40]!r} is not a number of points")
    return number
