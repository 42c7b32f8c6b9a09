"""What each column of an instructor's sheet is for."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from metalearn._io.cells import BLANKS, CROSS, REMARKS, fold, yes_or_no
from metalearn._io.tables import Table
from metalearn.errors import InputError, check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.notes import listed, note
from metalearn.feedback.records.columns import (
    ADDED,
    ANY_ID,
    GROUP,
    GROUP_CHARACTERS,
    TEXT,
    PersonColumns,
)

NONE = "none"
GRADED_WORDS = "all", "marked", NONE

_SCORE = re.compile(
    r"((total|final|raw|max|auto|autograder|q\d+)_?)?(scores?|points|pts|grade|marks?|total)"
    r"(_?([(/\[%\d]|out_of).*)?"
)
_COMMENT = re.compile(r"(?!.*(private|internal|student'?s?_comment)).*(comment|feedback|remark)")
_CODE = re.compile(r"[\w-]+")


class SheetChoices(NamedTuple):
    """What the instructor has said of a sheet. `import_work` describes each."""

    options: Sequence[str] | None = None
    id_column: str | None = None
    text_column: str | None = None
    score_column: str | None = None
    comment_column: str | None = None
    points: Mapping[str, float] = MappingProxyType({})
    graded: int | str | None = None
    is_work: bool = False  # Whether she has named a question, so that the sheet is no roster.


class Columns(NamedTuple):
    """Positions in the header, with sentences that say how they were chosen."""

    id: int
    text: int | None
    score: int | None
    comment: int | None
    graded: int | None
    question: int | None
    prompt: int | None
    person: PersonColumns
    options: list[int]
    groups: list[int]
    unknown: list[int]  # Those with values that neither their name nor their marks explain.
    notes: tuple[str, ...] = ()


def named_column(table: Table, name: str, flag: str) -> int:
    """The column that the instructor names after `flag`."""
    column = table.header.index(name) if name in table.header else table.column(name)
    if column is None or not name.strip():
        have = listed(filter(None, table.header))
        raise InputError(f"{table.source} has no column {name!r} for --{flag}; it has {have}")
    return column


def choose_columns(table: Table, choices: SheetChoices) -> Columns:
    """Takes the columns that are named, then sorts the rest by name, then by what they hold."""
    told = _told(table, choices)
    asked = list(dict.fromkeys(named_column(table, n, "options") for n in choices.options or ()))
    id_column = told["id_column"] if "id_column" in told else table.column(*ANY_ID)
    text = told.get("text_column", None if choices.text_column else table.column(*TEXT))
    assert id_column is not None  # The header was found by it.
    score, comment = told.get("score_column"), told.get("comment_column")
    roles = [i for i in (id_column, text, score, comment, *asked) if i is not None]
    if twice := [table.header[i] for i in roles if roles.count(i) > 1]:
        use = "be a rubric option" if table.column(twice[0]) in asked else "have two uses"
        raise InputError(f"{table.source}: the column {twice[0]!r} cannot {use}")
    taken = {*roles, told.get("graded"), *map(table.column, ADDED)} - {id_column}
    free = table._replace(header=["" if i in taken else n for i, n in enumerate(table.header)])
    if not choices.text_column:
        text = _answers(table, text, free.column("answer", "response", "solution"))
    if score is not None and not choices.comment_column:
        comment = _comment_column(free)
    question, prompt = free.column("question_id", "question"), free.column("prompt")
    person = PersonColumns.find(free)
    placed = {id_column, text, comment, question, prompt, *person}
    kinds: dict[str, list[int]] = {k: [] for k in ("option", "blank", "score", "group", "other")}
    for i, name in enumerate(free.header):
        if name and i not in placed:
            kinds[_kind(fold(name), _values(table, i), choices)].append(i)
    chosen = asked or sorted(kinds["option"] + kinds["blank"])
    check_limit(table.source, len(chosen), limits.MAX_OPTIONS, "options")
    _check_names(table, {*placed, *taken, *chosen})
    unknown = [
        i
        for i in sorted(kinds["group"] + kinds["other"])
        if not (GROUP.fullmatch(key := fold(table.header[i])) or REMARKS.fullmatch(key))
        if _values(table, i) and not _mostly_marks(_values(table, i))
    ]
    found = id_column, text, score, comment, told.get("graded"), question, prompt, person
    columns = Columns(*found, chosen, kinds["group"], unknown)
    return columns._replace(notes=_explain(table, columns, kinds))


def holds_answers(table: Table, column: int) -> bool:
    """Whether a column has prose, or mostly words that no two rows share."""
    values = _values(table, column)
    words = [value for value in values if any(map(str.isalpha, value))]
    return not _are_short(values) or 2 * len(words) > values.total() > 1


def _told(table: Table, choices: SheetChoices) -> dict[str, int]:
    """The columns that `choices` names, by flag."""
    names = {flag: name for flag, name in choices._asdict().items() if isinstance(name, str)}
    if names.get("graded", NONE).casefold() in GRADED_WORDS or names["graded"].isdecimal():
        names.pop("graded", None)
    for flag in ("text_column", "comment_column"):
        if names.get(flag, "").casefold() == NONE:
            del names[flag]
    return {flag: named_column(table, name, flag) for flag, name in names.items() if name}


def _answers(table: Table, text: int | None, rival: int | None) -> int | None:
    """Beside an `answer`, a `text` may be the question's, and a `code` a course's or student's."""
    if rival is None or _mostly_marks(others := _values(table, rival)):
        return text
    if text is None:
        return rival
    own = _values(table, text)
    are_codes = own and len(others) > 1 and all(map(_CODE.fullmatch, own))
    if are_codes or len(others) >= 2 * len(own) > 0:
        raise InputError(
            f"{table.source} may have its answers in {table.header[text]!r} or in "
            f"{table.header[rival]!r}. Name the column with --text_column."
        )
    return text


def _comment_column(table: Table) -> int | None:
    found = [i for i, name in enumerate(table.header) if _COMMENT.match(fold(name))]
    found = [i for i in found if not _mostly_marks(_values(table, i))]
    if len(found) > 1:
        raise InputError(
            f"{table.source} has comments in {listed(table.header[i] for i in found)}. Name the "
            f"column that students are to read with --comment_column, or give that '{NONE}'."
        )
    return found[0] if found else None


def _check_names(table: Table, used: set[int | None]) -> None:
    """Refuses two columns of one name, if either is used."""
    names = {table.header[i].casefold() for i in used if i is not None}
    header = [name for name in table.header if name.casefold() in names]
    table._replace(header=header).check_names(str.casefold)


def _explain(table: Table, columns: Columns, kinds: dict[str, list[int]]) -> tuple[str, ...]:
    def names(positions: Sequence[int | None]) -> list[str]:
        return [table.header[i] for i in positions if i is not None]

    unnamed = [str(i + 1) for i, name in enumerate(table.header) if not name and _values(table, i)]
    answers = "There is no column of answers, so only marks and details are taken."
    if columns.text is not None:
        answers = f"Answers are from {table.header[columns.text]!r}."
    remarks = [name for name in names(kinds["other"]) if REMARKS.fullmatch(fold(name))]
    return (
        f"Ids are from {table.header[columns.id]!r}. {answers}",
        *note("Comments, which students will read", names([columns.comment])),
        *note("Students' details", names([i for i in columns.person if i != columns.id])),
        *note("Wholly blank, and taken as options not yet graded", names(kinds["blank"])),
        *note("Not options, and kept as groups", names(kinds["group"])),
        *note("Left out as scores, unless --score_column names one", names(kinds["score"])),
        *note("Left out as remarks, unless --comment_column names one", remarks),
        *note("Left out", (name for name in names(kinds["other"]) if name not in remarks)),
        *note("Columns left out for having no name", unnamed),
    )


def _kind(name: str, values: Counter[str], choices: SheetChoices) -> str:
    if _SCORE.fullmatch(name):
        return "score"
    if choices.options is None and name not in TEXT and not GROUP.fullmatch(name):
        if _mostly_marks(values):
            return "option"
        if not (values or REMARKS.fullmatch(name) or choices.score_column):
            return "blank"
    return "group" if values and _are_short(values) and not REMARKS.fullmatch(name) else "other"


def _are_short(values: Counter[str]) -> bool:
    return all(len(value) <= GROUP_CHARACTERS and "\n" not in value for value in values)


def _values(table: Table, column: int) -> Counter[str]:
    """How often each value stands in a column, without case and without the blanks."""
    cells = (row.cell(column).casefold() for row in table.rows)
    return Counter(cell for cell in cells if cell not in BLANKS)


def _mostly_marks(values: Counter[str]) -> bool:
    marks = sum(
        count for value, count in values.items() if value == CROSS or yes_or_no(value) is not None
    )
    return marks > 0 and 2 * marks >= values.total()
