"""A column of scores, verdicts or letters, as one item whose options exclude each other."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from metalearn._io.cells import BLANKS
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.notes import note
from metalearn.feedback.importers.numbers import Numbers, is_number
from metalearn.feedback.records.rubrics import RubricOption

_UNGRADED = {*BLANKS, "-", "?", "not yet graded"}
_OUT_OF = re.compile(r"(.*?)\s*(?:/|\b(?:out )?of\b)\s*(\d[\d.,]*)\s*[)\]]?", re.IGNORECASE)


class Levels(NamedTuple):
    """One question's scale, best or first level first."""

    options: list[RubricOption]
    of_rows: dict[str, RubricOption]  # By the place of each row that is graded.
    written: dict[str, str]  # By option's id, a cell that has it.
    told: dict[str, float]  # By option's id, the points that the instructor gave.
    out_of: float | None
    notes: tuple[str, ...]


def read_levels(table: Table, column: int, points: Mapping[str, float]) -> Levels:
    """A number is worth itself, and any other level what `points` says, or else nothing."""
    item, numbers = table.header[column], Numbers(table, [column])
    given = {_key(name): float(value) for name, value in points.items()}
    # A level that nobody has got yet is on the scale too, if she has given it points.
    cells = {_key(name): (name, None, name, None) for name in points}
    found: dict[str, tuple[str, float | None, str, Row | None]] = {}
    keys, maxima = {}, set[float | None]()
    has_plus = any(row.cell(column) == "+" for row in table.rows)
    ungraded = _UNGRADED - {*given, *"-" * has_plus}
    for row in (row for row in table.rows if row.cell(column).casefold() not in ungraded):
        cell = row.cell(column)
        part = _OUT_OF.fullmatch(cell)
        if (value := numbers.read(row, column, part[1] if part else cell)) is not None:
            maxima.add(numbers.read(row, column, part[2]) if part else 100 * ("%" in cell) or None)
        name = " ".join(cell.split()) if value is None else f"{value + 0:.10g}"
        keys[row.place] = _key(name)
        found.setdefault(keys[row.place], (name, value, cell, row))
    found |= {key: level for key, level in cells.items() if key not in found}
    if len(found) > limits.MAX_LEVELS:
        raise InputError(
            f"{table.source} has {len(found):,} different values in {item!r}, and a scale may have "
            f"{limits.MAX_LEVELS}. Round the scores, or name another column with --score_column."
        )
    worth = {key: given.get(key, value) for key, (_, value, _, _) in found.items()}
    if (lacking := [k for k in worth if worth[k] is None]) and len(lacking) < len(worth):
        name, _, _, first = found[lacking[0]]
        assert first
        raise table.error(
            first,
            f"{name[:40]!r} in the column {item!r} has no points, though other values do. Give it "
            f"some with --points, as in '{name[:40]}=0', or leave the cell blank",
        )
    options = {
        key: RubricOption(f"{item}: {name}", name, item, points=worth[key] or 0.0, exclusive=True)
        for key in sorted(found, key=lambda key: (-(worth[key] or 0), key))
        for name in [found[key][0]]
    }
    notes = note(f"The levels of {item!r}", (option.name for option in options.values()))
    notes += ("They are worth no points, unless --points gives them some.",) * bool(lacking)
    return Levels(
        list(options.values()),
        {place: options[key] for place, key in keys.items()},
        {option.option_id: found[key][2] for key, option in options.items()},
        {options[key].option_id: value for key, value in given.items()},
        _out_of(table, column, numbers, maxima - {None}),
        notes,
    )


def _out_of(table: Table, column: int, numbers: Numbers, maxima: set) -> float | None:
    """What the cells (8/10) or the header (Score /10) say. The best score so far says nothing."""
    header = table.header[column]
    if len(maxima) > 1:
        raise InputError(
            f"{table.source} has scores out of {min(maxima):g} and out of {max(maxima):g} in "
            f"{header!r}. Put them on one scale."
        )
    if not maxima and (part := _OUT_OF.fullmatch(header)) and is_number(part[2]):
        return numbers.read(Row("its header", []), column, part[2]) or None
    return maxima.pop() or None if maxima else None


def _key(name: str) -> str:
    return " ".join(name.casefold().split())
