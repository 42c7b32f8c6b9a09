"""Gradescope's evaluations: a table of rubric marks for each question, without the answers."""

from collections import Counter

from metalearn._io.cells import column_key
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError, check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.marks import read_mark
from metalearn.feedback.importers.notes import note
from metalearn.feedback.importers.scoring import read_points, with_scoring
from metalearn.feedback.records.columns import TEXT, PersonColumns, mend_ids
from metalearn.feedback.records.rubrics import RubricOption
from metalearn.feedback.records.uploads import Person, Upload, Work

_ID = "Assignment Submission ID"
_LEADING = (_ID, "Question Submission ID", "Sections", "Score", "Submission Time")
_TRAILING = ("Adjustment", "Comments", "Grader", "Tags")


def is_evaluations(table: Table) -> bool:
    """Whether Gradescope wrote the table, and nobody has added the answers to it."""
    return table.column(_ID) is not None and table.column(*TEXT) is None


def read_evaluations(table: Table, question_id: str) -> Upload:
    """The marks of each submission, under the id that the export of submissions gives it."""
    options = _options(table)
    check_limit(table.source, len(options), limits.MAX_OPTIONS, "options")
    id_column, person = table.column(_ID), PersonColumns.find(table)
    mend_ids(table, id_column, person.student_id)
    _check_order(table, options)
    teams: dict[str, list[Row]] = {}
    footer: list[Row] = []
    for row in table.rows:
        if row.cell(id_column).isdecimal():
            teams.setdefault(row.cell(id_column), []).append(row)
        elif not table.is_total(row, id_column):
            footer.append(row)
    read = _RowReader(table, options)
    work = {rows[0].place: read.team(key, rows) for key, rows in teams.items()}
    graded = sum(bool(each.marks) for each in work.values())
    notes = (
        f"Read as Gradescope's evaluations: {graded:,} of {len(work):,} are graded.",
        *note("Options", (option.option_id for option in options.values())),
        *note("Rows that are not submissions", (row.cell(0) or row.place for row in footer)),
    )
    upload = Upload(question_id, tuple(work.values()), tuple(options.values()), notes=notes)
    return with_scoring(upload, table, footer, list(options), list(work))


class _RowReader:
    def __init__(self, table: Table, options: dict[int, RubricOption]) -> None:
        self.table, self.options, self.person = table, options, PersonColumns.find(table)
        self.score, self.sections = table.column("Score"), table.column("Sections")
        graders = table._replace(
            header=["" if i in options else n for i, n in enumerate(table.header)]
        )
        self.adjustment, self.comments = graders.column("Adjustment"), graders.column("Comments")

    def team(self, submission_id: str, rows: list[Row]) -> Work:
        """A group has a row for each member."""
        first = rows[0]
        for row in rows[1:]:
            if self._grade(row) != self._grade(first):
                problem = (
                    f"the id {submission_id!r} is repeated from {first.place} with other marks"
                )
                raise self.table.error(row, problem)
        marks, adjustment, score = self._grade(first)
        one, *others = {person[:3]: person for person in map(self._person, rows)}.values()
        return Work(
            submission_id,
            None,
            *one[:3],
            marks=marks,
            groups=one.groups,
            partners=tuple(others),
            lms_ids={"gradescope": submission_id},
            adjustment=adjustment,
            score=score,
        )

    def _person(self, row: Row) -> Person:
        section = row.cell(self.sections)
        return Person(*self.person.read(row)[:3], {"Sections": section} if section else {})

    def _grade(self, row: Row) -> tuple[dict[str, bool], tuple[float, str] | None, float | None]:
        if self.score is not None and not row.cell(self.score):
            return {}, None, None
        cells = ((o.option_id, read_mark(self.table, row, i)) for i, o in self.options.items())
        return (
            {name: mark for name, mark in cells if mark is not None},
            (read_points(self.table, row, self.adjustment), row.cell(self.comments)),
            None if self.score is None else read_points(self.table, row, self.score),
        )


def _check_order(table: Table, options: dict[int, RubricOption]) -> None:
    """Items are known by their place, so in another order of columns they would be lost."""
    marks = {cell.casefold() for cell in next(iter(table.rows)).cells} & {"true", "false"}
    if marks and not options:
        raise InputError(
            f"{table.source} has no rubric items between the students' columns and 'Adjustment'. "
            "Import it with its columns in the order that Gradescope gave them."
        )


def _options(table: Table) -> dict[int, RubricOption]:
    """The columns between the student's and the grader's. Items may share a name with any."""
    leading = [i for i in map(table.column, _LEADING) if i is not None]
    start, end = max(leading) + 1, len(table.header)
    while start in PersonColumns.find(table):
        start += 1
    trailing = set(map(column_key, _TRAILING))
    if "adjustment" in (keys := list(map(column_key, table.header))):
        end = len(keys) - 1 - keys[::-1].index("adjustment")
    else:
        while end > start and keys[end - 1] in trailing:
            end -= 1
    options, seen = {}, Counter[str]()
    for i in range(start, end):
        header = table.header[i] or "Unnamed item"
        seen[header] += 1
        item, _, name = header.partition(": ") if ": " in header else ("", "", header)
        option_id = header if seen[header] == 1 else f"{header} ({seen[header]})"
        options[i] = RubricOption(option_id, name.strip(), item.strip())
    return options
