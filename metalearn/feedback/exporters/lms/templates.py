"""Reading a downloaded gradebook, and deciding which of its cells get which scores."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from metalearn._io.cells import column_key, number
from metalearn._io.tables import Row, Table, TableSpec, read_tables
from metalearn.errors import InputError, as_input_error, check_limit
from metalearn.feedback.exporters.contents import Contents, Made, Question, naming
from metalearn.feedback.exporters.files import figure
from metalearn.feedback.exporters.lms.matching import Matches
from metalearn.feedback.exporters.lms.scales import scale_factor
from metalearn.feedback.exporters.scores import check_as_released, scored, totals
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.records.columns import PersonColumns, mend_ids
from metalearn.feedback.records.matching import Identity
from metalearn.feedback.records.uploads import Student

MAX_TEMPLATE_BYTES, MAX_ROWS, MAX_CELLS = 64 << 20, 100_000, 10_000_000

_EXCUSED = "ex", "excused", "exempt"
_SAME_WITHIN = 0.005  # A download has its grades to two decimals.
_LISTED_COLUMNS = 40
_DECIMAL_COMMA = re.compile(r"^(-?\d+),(?=\d+$)")


class Column(NamedTuple):
    """A template's column that can take scores. `title` is its header without the LMS's marks."""

    position: int
    title: str
    out_of: float | None


Targets = dict[Column, list[Question]]
"""The columns to fill, each with the questions whose total it gets."""
Match = Callable[[list[Student]], Matches]
"""Finds the rows of the students who have work."""
Obstacle = Callable[[Row, Column, float], str]
"""Why the LMS would not take a score in a cell, or ""."""


class Filled(NamedTuple):
    """The new cells, by the position of their row and then of their column."""

    cells: dict[int, dict[int, str]]
    students: dict[int, str]  # Whose each of those rows is.
    summary: str
    warnings: list[str]

    def made(self, content: bytes) -> Made:
        return Made(content, self.summary, self.warnings)


def read_template(contents: Contents, what: str, keys: Sequence[str]) -> tuple[Table, list[Row]]:
    """The table that has one of the columns `keys`, and its rows. `what` it is, for messages."""
    if not (template := contents.template):
        raise InputError(f"This format fills in {what}. Download it, and give it as the template.")
    check_limit(template.name, len(template.content), MAX_TEMPLATE_BYTES, "bytes")
    advice = "give the file as it was downloaded, save it as CSV UTF-8, or name its encoding"
    with as_input_error("The template's encoding must be like cp1252 or utf-16", LookupError):
        "a".encode(encoding := template.encoding or "utf-8")
    spec = TableSpec(keys, MAX_ROWS, MAX_CELLS, True, encoding, advice)
    try:
        table, *others = read_tables(template.name, template.content, spec)
    except InputError as error:
        raise InputError(f"The template cannot be read as {what}. {error}") from None
    if others:
        raise InputError(f"{template.name} has several sheets like {what}. Keep one of them.")
    rows = [row for row in table.rows if not table.is_total(row, table.column(*keys))]
    for row in rows:
        table.check_row(row)
    return table, rows


def required(table: Table, what: str, *names: str) -> int:
    """The position of a column without which the template is not `what` it should be."""
    if (position := table.column(*names)) is None:
        raise InputError(f"{table.source} is not {what}: it has no column {names[0]!r}")
    return position


def present(table: Table, *names: str) -> dict[str, int]:
    """The positions of those of the columns `names` that the template has."""
    return {name: position for name in names if (position := table.column(name)) is not None}


def identities(table: Table, rows: list[Row], columns: PersonColumns) -> list[Identity]:
    """Whose each row is. An id that a spreadsheet or pandas wrote as 71.0 becomes 71 in `rows`."""
    mend_ids(table._replace(rows=rows), columns.student_id, columns.login, columns.canvas)
    return [Identity.of(columns.read(row)) for row in rows]


def columns_like(table: Table, header: re.Pattern[str], maximum: re.Pattern[str]) -> list[Column]:
    """Those with such a `header`, whose groups are the title and details that have a `maximum`."""
    columns = []
    for position, text in enumerate(table.header):
        if found := header.fullmatch(text):
            most = maximum.search(found[2] or "")
            columns.append(Column(position, found[1], points(most[1]) if most else None))
    return columns


def choose_columns(
    contents: Contents, table: Table, columns: Sequence[Column]
) -> tuple[Targets, list[str]]:
    """The named column gets the questions' total. Otherwise each gets the one with its title."""
    if contents.column:
        if not (column := _titled(table, columns, contents.column)):
            raise _no_column(table, columns, repr(contents.column))
        return {column: questions_to_add_up(contents)}, []
    found = {key: _titled(table, columns, key) for key in contents.question_ids}
    missing = [key for key, column in found.items() if not column]
    if len(missing) == len(found) or (missing and contents.chosen):
        raise _no_column(table, columns, " or ".join(map(repr, missing[:_LISTED_COLUMNS])))
    targets: Targets = {}
    for key, column in found.items():
        if column in targets:
            raise InputError(
                f"Both {targets[column][0].id!r} and {key!r} are titled as the column "
                f"{column.title!r}. Choose the question."
            )
        if column:
            targets[column] = [contents.question(key)]
    return targets, naming("Questions left out, because no column has their title", missing)


def questions_to_add_up(contents: Contents) -> list[Question]:
    """A course may hold several assignments, so its questions are added up only on request."""
    if len(contents.question_ids) > 1 and not contents.chosen:
        raise InputError(
            "The course has several questions. Choose the question for this column, or the "
            f"questions to add up, from: {', '.join(contents.question_ids[:_LISTED_COLUMNS])}"
        )
    return contents.questions()


def _titled(table: Table, columns: Sequence[Column], title: str) -> Column | None:
    """The column with this header or title, or else the one that is only spelled differently."""
    for simplify in (str.strip, column_key):
        found = [
            column
            for column in columns
            if simplify(title) in map(simplify, (column.title, table.header[column.position]))
        ]
        if len(found) > 1:
            headers = ", ".join(repr(table.header[column.position]) for column in found)
            raise InputError(
                f"{table.source} has several columns titled {title!r}. Name the column to fill by "
                f"its whole header: {headers}"
            )
        if found:
            return found[0]
    return None


def _no_column(table: Table, columns: Sequence[Column], titles: str) -> InputError:
    known = ", ".join(repr(column.title) for column in columns[:_LISTED_COLUMNS])
    advice = f"Name the column to fill, from: {known}"
    if not columns:
        advice = "Create the assignment, with points, and download the file again."
    return InputError(f"{table.source} has no column for points titled {titles}. {advice}")


def fill(
    contents: Contents,
    rows: Sequence[Row],
    targets: Targets,
    match: Match,
    obstacle: Obstacle = lambda row, column, score: "",
) -> Filled:
    """Gives each finished score its cell, among the template's `rows` of students."""
    matches = match(contents.people_of(question for own in targets.values() for question in own))
    cells: dict[int, dict[int, str]] = {}
    warnings = list(matches.warnings)
    for column, own in targets.items():
        scores, notes = _column_scores(contents, rows, column, own, matches, obstacle)
        for row, score in scores.items():
            cells.setdefault(row, {})[column.position] = figure(score)
        warnings += notes
    if not cells:
        raise InputError("\n".join(["There is no score to write.", *warnings]))
    counts = [
        f"{counted(sum(column.position in own for own in cells.values()), 'score')} in "
        f"{column.title!r}, from {' + '.join(question.id for question in questions)}."
        for column, questions in targets.items()
    ]
    unmatched = (label for row, label in enumerate(matches.labels) if row not in matches.students)
    counts += naming("Rows that matched no work, and stay as they are", unmatched)
    return Filled(dict(sorted(cells.items())), matches.students, " ".join(counts), warnings)


def _column_scores(
    contents: Contents,
    rows: Sequence[Row],
    column: Column,
    questions: list[Question],
    matches: Matches,
    obstacle: Obstacle,
) -> tuple[dict[int, float], list[str]]:
    """The scores to write by row, and the warnings on them."""
    check_as_released(questions := scored(questions))
    grades = [grade for row in rows if (grade := points(row.cell(column.position))) is not None]
    rubrics = [question.book.rubric for question in questions]
    factor = scale_factor(column.title, column.out_of, grades, rubrics, contents.scale)
    total, scores = totals(questions, contents.people), {}
    noted: dict[str, list[str]] = {}

    def note(what: str, who: object) -> None:
        noted.setdefault(f"{column.title}: {what}", []).append(str(who))

    for row, key in sorted(matches.students.items()):
        if (score := total.scores.get(key)) is None:
            continue
        score = score if factor == 1 else round(score * factor, 2)
        person, before = contents.people[key], rows[row].cell(column.position)
        reason = "excused" if before.casefold() in _EXCUSED else obstacle(rows[row], column, score)
        if reason:
            note(f"not written, because {reason}", person)
            continue
        scores[row] = score
        if column.out_of is not None and score > column.out_of:
            note(f"above the column's maximum of {figure(column.out_of)}", person)
        if (old := points(before)) is not None and abs(old - score) > _SAME_WITHIN:
            note("replaces another grade", f"{person} from {before} to {figure(score)}")
    warnings = [warning for what, names in noted.items() for warning in naming(what, names)]
    if factor != 1:
        warnings.append(
            f"{column.title}: rescaled to {figure(column.out_of)}, to two decimals. The students' "
            "pages keep the rubric's points."
        )
    return scores, total.warnings + warnings


def points(cell: str) -> float | None:
    """A number in a download, where the last point or comma is the decimal mark.

    >>> points("8,5"), points("1,000.00"), points("EX"), points("NaN")
    (8.5, 1000.0, None, None)
    """
    digits = re.sub(r"\s|[.,](?=.*[.,])", "", cell)
    return number(digits) if re.fullmatch(r"-?[\d.,]+", digits) else None


def grade_cells(row: Row, targets: Targets, new: Mapping[int, str]) -> list[str]:
    """A row's cells in the filled columns. One without a score of ours keeps its grade."""
    kept = {column.position: row.cell(column.position) for column in targets}
    return [new.get(position, _DECIMAL_COMMA.sub(r"\1.", cell)) for position, cell in kept.items()]
