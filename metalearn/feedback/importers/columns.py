"""What each column of an instructor's sheet is for."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from metalearn.data.tables import fold
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.grids import ID_COLUMNS, Grid, Row
from metalearn.feedback.importers.notes import listed, note

_YES = "true t yes y ✓ ✔ ☑ ✅ wahr vrai verdadero verdadeiro vero waar ja oui sí"
_NO = "false f no n ✗ ✘ ☐ ❌ falsch faux falso onwaar nein nee non"
_MARKS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
_CROSS = "x"  # A tick to some and a cross to others, so it is refused.

_SCORE = re.compile(
    r"((total|final|raw|max|auto|autograder|q\d+)_?)?(scores?|points|pts|grade|marks?|total)"
    r"(_?([(/\[%\d]|out_of).*)?"
)
_REMARKS = re.compile(r"comments?|notes?|feedback|remarks?|unnamed:_\d+")
_GROUP = re.compile(
    r"sections?|group|cohort|class|team|year|term|semester|gender|sex|country|grader|ta|attempts?"
)
_GROUP_CHARACTERS = 60


class Person(NamedTuple):
    """The columns that say who a student is."""

    student_id: int | None
    name: int | None
    first_name: int | None
    last_name: int | None
    email: int | None

    @classmethod
    def find(cls, grid: Grid) -> "Person":
        return cls(
            grid.column("student_id", "sid", "student_number", "user_id", "username"),
            grid.column("name", "student_name", "full_name", "student"),
            grid.column("first_name", "given_name"),
            grid.column("last_name", "surname", "family_name"),
            grid.column("email", "email_address", "student_email"),
        )

    def read(self, row: Row) -> tuple[str, str, str]:
        """The row's student id, name and email."""
        student_id, name, first, last, email = map(row.cell, self)
        return student_id, name or f"{first} {last}".strip(), email


class Columns(NamedTuple):
    """Positions in the header, with sentences that say how they were chosen."""

    id: int
    text: int | None
    question: int | None
    prompt: int | None
    person: Person
    options: list[int]
    groups: list[int]
    notes: tuple[str, ...]


def read_mark(grid: Grid, row: Row, column: int) -> bool | None:
    """Yes, no, or None for not graded."""
    cell = row.cell(column)
    if (folded := cell.casefold()) in _BLANKS:
        return None
    if (mark := _mark(folded)) is not None:
        return mark
    raise grid.error(
        row,
        f"{cell[:40]!r} in the column {grid.header[column]!r} is not a mark: write yes, no, 1 or "
        "0, or leave it blank. If the column is not a rubric option, name those that are with "
        "--options",
    )


def choose_columns(grid: Grid, options: Sequence[str] | None) -> Columns:
    """Sorts the columns by name, and then by what they hold. `options` names the options."""
    _check_names(grid)
    asked = [] if options is None else list(dict.fromkeys(_named(grid, name) for name in options))
    id_column, text = grid.column(*ID_COLUMNS), grid.column("text", "code")
    assert id_column is not None  # The header was found by it.
    if clash := [grid.header[i] for i in asked if i in (id_column, text)]:
        raise ValueError(f"{grid.source}: the column {clash[0]!r} cannot be a rubric option")
    free = grid._replace(header=["" if i in asked else n for i, n in enumerate(grid.header)])
    if text is None:
        text = free.column("answer", "response", "solution")
        text = None if text is None or _mostly_marks(_values(grid, text)) else text
    question, prompt = free.column("question_id", "question"), free.column("prompt")
    person = Person.find(free)
    roles = {id_column, text, question, prompt, *person}
    kinds: dict[str, list[int]] = {k: [] for k in ("option", "blank", "score", "group", "other")}
    for i, name in enumerate(free.header):
        if name and i not in roles:
            kinds[_kind(fold(name), _values(grid, i), options is None)].append(i)
    chosen = asked or sorted(kinds["option"] + kinds["blank"])
    limits.check(grid.source, len(chosen), limits.MAX_OPTIONS, "options")
    unnamed = [str(i + 1) for i, name in enumerate(grid.header) if not name and _values(grid, i)]

    def names(columns: Sequence[int | None]) -> list[str]:
        return [grid.header[i] for i in columns if i is not None]

    notes = (
        f"Ids are from {grid.header[id_column]!r}. "
        + (
            "There is no 'text' or 'code' column, so only marks and details are taken."
            if text is None
            else f"Answers are from {grid.header[text]!r}."
        ),
        *note("Students' details", names([i for i in person if i != id_column])),
        *note("Wholly blank, and taken as options not yet graded", names(kinds["blank"])),
        *note("Not options, and kept as groups", names(kinds["group"])),
        *note("Left out as scores, unless --options names them", names(kinds["score"])),
        *note("Left out", names(kinds["other"])),
        *note("Columns left out for having no name", unnamed),
    )
    return Columns(id_column, text, question, prompt, person, chosen, kinds["group"], notes)


@functools.lru_cache(256)
def _mark(value: str) -> bool | None:
    """A word for yes or no, or 1 or 0 in any number format. None for anything else."""
    try:
        return {1.0: True, 0.0: False}.get(float(value.replace(",", ".")))
    except ValueError:
        return _MARKS.get(value.rstrip("\ufe0f"))


def _kind(name: str, values: Counter[str], may_be_option: bool) -> str:
    if _SCORE.fullmatch(name):
        return "score"
    if may_be_option and not _GROUP.fullmatch(name):
        if _mostly_marks(values):
            return "option"
        if not values and not _REMARKS.fullmatch(name):
            return "blank"
    short = all(len(value) <= _GROUP_CHARACTERS and "\n" not in value for value in values)
    return "group" if values and short and not _REMARKS.fullmatch(name) else "other"


def _values(grid: Grid, column: int) -> Counter[str]:
    """How often each value stands in a column, without case and without the blanks."""
    cells = (row.cell(column).casefold() for row in grid.rows)
    return Counter(cell for cell in cells if cell not in _BLANKS)


def _mostly_marks(values: Counter[str]) -> bool:
    marks = sum(
        count for value, count in values.items() if value == _CROSS or _mark(value) is not None
    )
    return marks > 0 and 2 * marks >= values.total()


def _named(grid: Grid, name: str) -> int:
    column = grid.header.index(name) if name in grid.header else grid.column(name)
    if column is None or not name.strip():
        have = listed(filter(None, grid.header))
        raise ValueError(f"{grid.source} has no column {name!r} for --options; it has {have}")
    return column


def _check_names(grid: Grid) -> None:
    seen = set()
    for name in filter(None, grid.header):
        if name.casefold() in seen:
            raise ValueError(f"{grid.source} has two columns named {name!r}")
        seen.add(name.casefold())
