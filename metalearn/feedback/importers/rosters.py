"""A list of the class: the instructor's own, or one that an LMS or GitHub Classroom exports."""

import os
import re

from metalearn._io.archives import file_entry
from metalearn._io.cells import REMARKS, fold, number
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError
from metalearn.feedback.importers.notes import note
from metalearn.feedback.importers.uploads import checked_path, filled_tables
from metalearn.feedback.records import columns as vocabulary
from metalearn.feedback.records.columns import PersonColumns, mend_ids, participant
from metalearn.feedback.records.uploads import Person

_NOT_STUDENTS = "points possible", "student, test", "test student", "muted", "manual posting"


def read_roster(
    path: str | os.PathLike[str], encoding: str
) -> tuple[list[Person], tuple[str, ...]]:
    """The students, and sentences on what was taken."""
    path = checked_path(path, encoding)
    if not path.is_file():
        raise InputError(f"{path} is not a file. A roster is a CSV, TSV or xlsx file.")
    advice = "Call the column of the students' ids 'id'"
    table, *others = filled_tables(str(path), file_entry(path, path.name), encoding, advice=advice)
    _check_language(table)
    columns = _Columns(table)
    mend_ids(table, columns.own, columns.person.student_id, columns.person.canvas)
    people, left = dict[str, tuple[Person, str]](), []
    for row in table.rows:
        table.check_row(row)
        person = columns.read(row)
        key = person.student_id or person.email or "".join(person.aliases.values())
        key = key or row.cell(columns.own)
        is_staff = row.cell(columns.role).casefold() not in ("", "student", "learner")
        is_other = person.name.casefold() in _NOT_STUDENTS or table.is_total(row, 0, None)
        if not key or is_staff or is_other:
            left.append(person.name or row.place)
        elif (first := people.setdefault(key, (person, row.place)))[0][:3] != person[:3]:
            raise table.error(row, f"{key!r} is repeated from {first[1]} for another student")
    if not people:
        raise InputError(f"{path} lists no students")
    return [person for person, _ in people.values()], (
        *note("Read from the columns", (table.header[i] for i in columns.used())),
        *note("Rows that are not students", left),
        *note("Sheets left out", (other.title for other in others)),
    )


def _check_language(table: Table) -> None:
    """In any language, a worksheet numbers its participants and has two like `Modified (...)`."""
    starts = [name.partition("(")[0] for name in table.header if name.endswith(")")]
    is_numbered = all(re.fullmatch(r"\D{3,}\d+", row.cell(0)) for row in table.rows)
    if is_numbered and len(set(starts)) < len(starts) and not vocabulary.moodle_headers(table):
        raise InputError(
            f"{table.source} seems to be Moodle's grading worksheet, in a language that cannot be "
            "read. Download it in English, French, German or Spanish."
        )


class _Columns:
    def __init__(self, table: Table) -> None:
        self.person, self.role = PersonColumns.find(table), table.column("role")
        own = table.column("id", *(each.identifier for each in vocabulary.MOODLE_HEADERS))
        self.own = None if own == self.person.canvas else own
        self.is_classroom = None not in map(table.column, ("identifier", "github_username"))
        if self.is_classroom:  # Its `name` is whatever a student put on their GitHub profile.
            self.person = self.person._replace(name=None)
        self.details = {self.own, *self.person}
        free = (i for i in range(len(table.header)) if i not in (*self.details, self.role))
        self.groups = {table.header[i]: i for i in free if table.header[i] and _is_group(table, i)}

    def used(self) -> list[int]:
        return sorted(i for i in (*self.details, *self.groups.values()) if i is not None)

    def read(self, row: Row) -> Person:
        stated, name, email, _, aliases = self.person.read(row)
        own, login = row.cell(self.own).removeprefix("#"), aliases.get("login", "")
        if moodle := participant(own):
            own, aliases = "", {**aliases, "moodle": moodle}
        elif self.is_classroom and re.search("[@, ]", own):  # She listed emails, or names.
            name, email = (name, own) if "@" in own else (own, email)
            own = login = ""
        elif stated and own not in ("", stated):
            aliases = {**aliases, "former": own}
        groups = {column: row.cell(i) for column, i in self.groups.items() if row.cell(i)}
        return Person(stated or own or login, name, email, groups, aliases)


def _is_group(table: Table, column: int) -> bool:
    """By its name, or by having a few short words. A gradebook's other columns have scores."""
    name = fold(table.header[column])
    if vocabulary.GROUP.fullmatch(name):
        return True
    cells = [cell for row in table.rows if (cell := row.cell(column))]
    values = set(cells)
    is_words = all(number(v) is None and 1 < len(v) <= vocabulary.GROUP_CHARACTERS for v in values)
    return is_words and 1 < len(values) <= len(cells) // 2 and not REMARKS.fullmatch(name)
