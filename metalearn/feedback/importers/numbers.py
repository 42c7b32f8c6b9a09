"""Points in a sheet, whichever marks its locale has for decimals and thousands."""

import math
import re
from collections.abc import Iterable

from metalearn._io.cells import number
from metalearn._io.tables import Row, Table

_UNIT = re.compile(r"\s*(%|pts?\.?|points?|marks?)$", re.IGNORECASE)
_GAP = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_OTHER = {".": ",", ",": "."}


class Numbers:
    """Reads some `columns` of a table. The other cells settle whether 1,500 is 1500 or 1.5.

    With `by_program`, a program wrote the table, so a point in 1.500 is a decimal point.
    """

    def __init__(self, table: Table, columns: Iterable[int], by_program: bool = False) -> None:
        self.table, self.by_program = table, by_program or bool(table.title)
        cells = {_bare(row.cell(i)) for i in columns for row in table.rows}
        marks = {_decimal_mark(cell) for cell in cells if not _EITHER.fullmatch(cell)} - {""}
        self.mark = marks.pop() if len(marks) == 1 else ""

    def read(self, row: Row, column: int, cell: str | None = None) -> float | None:
        """The number in a cell, or in the part of it that is given, or None if it has none."""
        cell = _bare(row.cell(column) if cell is None else cell)
        if not _EITHER.fullmatch(cell):
            mark = _decimal_mark(cell)
        elif not (mark := self.mark or "." * (self.by_program and "." in cell)):
            whole, small = re.sub("[.,]", "", cell), number(cell)
            raise self.table.error(
                row,
                f"{cell!r} in the column {self.table.header[column]!r} may be {whole} or {small}. "
                "Format the column with no mark for thousands and with two decimals, or save the "
                "sheet as xlsx",
            )
        found = number(cell.replace(_OTHER[mark], "") if mark else cell)
        return found if found is not None and math.isfinite(found) else None


def is_number(cell: str) -> bool:
    cell = _bare(cell)
    return bool(_GROUPED.fullmatch(cell)) or number(cell) is not None


def _bare(cell: str) -> str:
    return _GAP.sub("", _UNIT.sub("", cell.strip()))


def _decimal_mark(cell: str) -> str:
    """That of a number which can be read in only one way, or "" if it shows none."""
    if grouped := _GROUPED.fullmatch(cell):
        return _OTHER[grouped[1]]
    return next((mark for mark in _OTHER if mark in cell and number(cell) is not None), "")
