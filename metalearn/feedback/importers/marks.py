"""The marks in an instructor's sheet: which cells are hers, and what a blank one means."""

from collections.abc import Callable, Mapping, Sequence

from metalearn._io.cells import BLANKS, CROSS, yes_or_no
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError
from metalearn.feedback.importers.columns import GRADED_WORDS, NONE
from metalearn.feedback.importers.notes import listed
from metalearn.feedback.records.columns import (
    BETWEEN_CELLS,
    BY_MODEL,
    BY_NOBODY,
    BY_PERSON,
    DECIDED_BY,
    FILLED_IN,
)

Marks = dict[str, bool]
"""By option's id, for those that were checked."""

_UNTICKED = {"false", "falsch", "faux", "falso", "onwaar", "☐"}
_LONG_RUN, _BY_CHANCE = 20, 1e-6


def read_mark(table: Table, row: Row, column: int) -> bool | None:
    """Yes, no, or None for not graded."""
    cell = row.cell(column)
    if (mark := yes_or_no(cell)) is not None or cell.casefold() in BLANKS:
        return mark
    advice = "If the column is not a rubric option, name those that are with --options"
    if cell.casefold() == CROSS:
        advice = "If x is yes and a blank is no, say with --graded in which rows"
    raise table.error(
        row,
        f"{cell[:40]!r} in the column {table.header[column]!r} is not a mark: write yes, no, 1 or "
        f"0, or leave it blank. {advice}",
    )


def read_marks(table: Table, columns: Sequence[int], graded: int | str | None) -> dict[str, Marks]:
    """Each row's, by its place. Where a blank is no, a lone x is yes, and an empty box is blank."""
    found: dict[str, Marks] = {row.place: {} for row in table.rows}
    blank_is_no = graded is not None and str(graded).casefold() != NONE
    ignored = (None, False) if blank_is_no and are_boxes(table, columns) else (None,)
    for i in columns:
        name = table.header[i]
        is_ticked = blank_is_no and {r.cell(i).casefold() for r in table.rows} - BLANKS == {CROSS}
        for row in table.rows:
            mark = (
                row.cell(i).casefold() == CROSS or None if is_ticked else read_mark(table, row, i)
            )
            if mark not in ignored:
                found[row.place][name] = bool(mark)
    return found


def are_boxes(table: Table, columns: Sequence[int]) -> bool:
    """Whether every cell may be a checkbox, which says FALSE before anyone has looked at it."""
    cells = (row.cell(i).casefold() for row in table.rows for i in columns)
    return table.column(FILLED_IN) is None and all(c in _UNTICKED or yes_or_no(c) for c in cells)


def check_boxes(source: str, options: Sequence[str], marks: Sequence[Marks]) -> None:
    """Asks how far the instructor has got, if the ticks stop long before the rows do."""
    ticked = [number for number, own in enumerate(marks, 1) if any(map(own.get, options))]
    if len(ticked) < 2 or (rest := len(marks) - ticked[-1]) < _LONG_RUN:
        return
    if (1 - len(ticked) / len(marks)) ** rest < _BY_CHANCE:
        raise InputError(
            f"{source} has no tick after number {ticked[-1]} of {len(marks)}, and an empty "
            "checkbox says FALSE whether or not you have read its row. Say with --graded how far "
            "you have got: a number for the first so many rows, or 'all'."
        )


def filled_in(table: Table) -> Callable[[Row, str, str], bool]:
    """A test of whether `grade` wrote a row's cell, which takes its column's name and its value.

    What the model decided must not come back as a person's label. A cell that she has changed is
    hers.
    """
    by, filled = table.column(DECIDED_BY), table.column(FILLED_IN)

    def is_ours(row: Row, name: str, value: str) -> bool:
        if by is None and filled is None:
            return False
        cells = dict(each.rpartition("=")[::2] for each in row.cell(filled).split(BETWEEN_CELLS))
        if name in cells:
            return cells[name].casefold() == value.casefold()
        is_lost = filled is None or not {"", *table.header}.issuperset(cells)
        return is_lost and row.cell(by).casefold() == BY_MODEL

    return is_ours


def graded_rows(
    table: Table, marks: Mapping[str, Marks], graded: int | str, column: int | None
) -> Sequence[Row]:
    """Those of one question's rows in which a blank means no."""
    rows = list(table.rows)
    if column is not None:
        cells = ((row, row.cell(column).casefold()) for row in rows)
        return [row for row, cell in cells if cell not in BLANKS and yes_or_no(cell) is not False]
    if (word := str(graded).casefold()).isdecimal():
        _check_not_sorted(table, rows[: int(word)], rows[int(word) :])
        return rows[: int(word)]
    if word not in GRADED_WORDS:
        raise InputError(f"--graded takes a number of rows above 0, not {graded!r}")
    return [row for row in rows if word == "all" or (word == "marked" and marks[row.place])]


def _check_not_sorted(table: Table, first: Sequence[Row], rest: Sequence[Row]) -> None:
    """Refuses the number from before `grade` filled the sheet in, if its rows have moved since."""
    by = table.column(DECIDED_BY)
    inside, outside = ({row.cell(by).casefold() for row in rows} for rows in (first, rest))
    if {BY_PERSON, BY_NOBODY} <= inside and BY_PERSON in outside:
        raise InputError(
            f"{table.source} has been sorted, so its first {len(first):,} rows are not those that "
            "you graded at first. Give --graded the number of deferred rows that you have graded "
            "since, or 'marked', or a column."
        )


def never_no(options: Sequence[str], marks: Sequence[Marks]) -> list[str]:
    said = {pair for own in marks for pair in own.items()}
    return [name for name in options if (name, True) in said and (name, False) not in said]


def check_blanks(source: str, options: Sequence[str], marks: Sequence[Marks]) -> None:
    """Asks what a blank means, if the instructor seems to tick only what applies."""
    has_no = any(False in map(own.get, options) for own in marks)
    rows = [own for own in marks if own or not has_no]
    unclear = [name for name in never_no(options, marks) if any(name not in own for own in rows)]
    if sum(name in own for name in unclear for own in marks) > 1:
        last = max(number for number, own in enumerate(marks, 1) if own)
        raise InputError(
            f"{source} has yes and blanks in {listed(unclear)}, and never no. A blank may mean no, "
            "or not graded yet, so say with --graded how far you have got. In those rows, a blank "
            f"is no. Give a number for the first so many (your last mark is in number {last} of "
            f"{len(marks)}), 'all', 'marked' for those with any mark, or the name of a column "
            f"that is filled in just those. If a blank never means no, give '{NONE}'."
        )
