"""An instructor's own spreadsheet: a row for each submission and a column for each option."""

from collections.abc import Iterator, Sequence

from metalearn.feedback.importers import limits
from metalearn.feedback.importers.columns import Columns, choose_columns, read_mark
from metalearn.feedback.importers.grids import ID_COLUMNS, Grid, Row
from metalearn.feedback.importers.languages import language_of_texts
from metalearn.feedback.importers.notes import note
from metalearn.feedback.records import RubricOption, Upload, Work

_TOTALS = ("total", "totals", "sum", "count", "average", "mean")


def read_sheets(grids: list[Grid], stem: str, options: Sequence[str] | None) -> list[Upload]:
    """The questions of a file's tables. Of several worksheets, each with answers is a question."""
    taken = [grid for grid in grids if grid.column("text", "code") is not None] or grids
    titles = {grid.title for grid in taken}
    left = note("Sheets left out", (grid.title for grid in grids if grid.title not in titles))
    if len(taken) == 1:
        uploads = _read_sheet(taken[0], stem, options)
    else:
        uploads = [u for g in taken for u in _read_sheet(g, g.title, _own(g, taken, options))]
    return [upload._replace(notes=upload.notes + left) for upload in uploads]


def _own(grid: Grid, grids: list[Grid], options: Sequence[str] | None) -> list[str] | None:
    """`options` without those that belong to other worksheets."""
    if options is None:
        return None
    known = {name for name in options if any(g.column(name) is not None for g in grids)}
    return [name for name in options if name not in known or grid.column(name) is not None]


def _read_sheet(grid: Grid, question_id: str, options: Sequence[str] | None) -> list[Upload]:
    extra = dict.fromkeys(row.place for row in _headers_and_totals(grid))
    grid = grid._replace(rows=[row for row in grid.rows if row.place not in extra])
    if not grid.rows:
        raise ValueError(f"{grid.source} has no rows below its header")
    columns = choose_columns(grid, options)
    questions: dict[str, dict[str, tuple[Row, Work]]] = {}
    for row in grid.rows:
        _check_row(grid, columns, row)
        work = _work(grid, columns, row)
        seen = questions.setdefault(row.cell(columns.question) or question_id, {})
        limits.check(grid.source, len(questions), limits.MAX_QUESTIONS, "questions")
        if work.submission_id in seen:
            first = seen[work.submission_id][0].place
            raise grid.error(row, f"the id {work.submission_id!r} is repeated from {first}")
        seen[work.submission_id] = row, work
    names = [grid.header[i] for i in columns.options]
    marked = {name for seen in questions.values() for _, w in seen.values() for name in w.marks}
    uploads = []
    for name, seen in questions.items():
        rows, works = zip(*seen.values(), strict=True)
        foreign = marked.difference(*(w.marks for w in works)) if options is None else set()
        own = [option for option in names if option not in foreign]
        uploads.append(
            Upload(
                name,
                works,
                tuple(RubricOption(option, option) for option in own),
                next(filter(None, (row.cell(columns.prompt) for row in rows)), ""),
                language_of_texts([work.text for work in works if work.text]),
                notes=(
                    *(note("Options", own) or ("No column was taken as an option.",)),
                    *note("Marked only in other questions", (o for o in names if o in foreign)),
                    *note("Never marked no, and a blank means not graded", _only_yes(own, works)),
                    *columns.notes,
                    *note("Left out as totals or as the header again", extra),
                ),
            )
        )
    return uploads


def _only_yes(options: list[str], works: Sequence[Work]) -> list[str]:
    marks = {pair for work in works for pair in work.marks.items()}
    return [name for name in options if (name, True) in marks and (name, False) not in marks]


def _headers_and_totals(grid: Grid) -> Iterator[Row]:
    """Sheets that were pasted together have their header again, and many end in a sum."""
    id_column, text = grid.column(*ID_COLUMNS), grid.column("text", "code")
    for row in grid.rows:
        label = (row.cell(id_column) or row.cell(0)).casefold().rstrip(":")
        total = label in _TOTALS and row.cell(text).casefold().rstrip(":") in ("", label)
        if total or all(row.cell(i) == name for i, name in enumerate(grid.header)):
            yield row


def _check_row(grid: Grid, columns: Columns, row: Row) -> None:
    width = len(grid.header)
    if extra := next(filter(str.strip, row.cells[width:]), None):
        raise grid.error(
            row,
            f"{extra[:40]!r} stands past the header's {width} columns; name its column, or put "
            "quotation marks around a text that holds the separator",
        )
    for column in (columns.id, columns.question):
        if column is not None and not row.cell(column):
            raise grid.error(row, f"the {grid.header[column]!r} cell is empty")
    # Only a text file can lose its place. A workbook just leaves out empty cells.
    if not grid.title and columns.text is not None and len(row.cells) <= columns.text:
        raise grid.error(
            row,
            f"the row ends before its {grid.header[columns.text]!r} cell; remove it if it is not "
            "a submission, and put quotation marks around a text of several lines",
        )


def _work(grid: Grid, columns: Columns, row: Row) -> Work:
    marks = ((grid.header[i], read_mark(grid, row, i)) for i in columns.options)
    return Work(
        row.cell(columns.id),
        None if columns.text is None else row.raw(columns.text),
        *columns.person.read(row),
        marks={name: mark for name, mark in marks if mark is not None},
        groups={grid.header[i]: row.cell(i) for i in columns.groups if row.cell(i)},
    )
