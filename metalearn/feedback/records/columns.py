"""The one vocabulary of columns, for every table that is read: sheets, rosters, results, templates.

Names are looked up with `Table.column`, which ignores case, spaces, hyphens and underscores, and
takes the first that a table has. Those in German, French and Spanish are Moodle's.
"""

import re
from typing import NamedTuple

from metalearn._io.tables import Row, Table
from metalearn._io.text import storable
from metalearn.feedback.records.uploads import Person


class MoodleHeaders(NamedTuple):
    """The headers of a grading worksheet, which Moodle writes and reads in its user's language."""

    identifier: str
    name: str
    status: str
    grade: str
    maximum: str
    scale: str
    group: str
    changeable: str
    modified: str
    comments: str


MOODLE_HEADERS = (
    MoodleHeaders(
        *("Identifier", "Full name", "Status", "Grade", "Maximum grade", "Scale", "Group"),
        *("Grade can be changed", "Last modified (grade)", "Feedback comments"),
    ),
    MoodleHeaders(
        *("ID", "Vollständiger Name", "Status", "Bewertung", "Bestwertung", "Skala", "Gruppe"),
        *("Bewertung kann geändert werden", "Zuletzt geändert (Bewertung)"),
        "Feedback als Kommentar",
    ),
    MoodleHeaders(
        *("Identifiant", "Nom complet", "Statut", "Note", "Note maximale", "Barème", "Groupe"),
        *("La note peut être modifiée", "Dernière modification (note)"),
        "Feedback par commentaires",
    ),
    MoodleHeaders(
        *("Identificador", "Nombre completo", "Estado", "Calificación", "Calificación máxima"),
        *("Escala", "Grupo", "La calificación puede ser cambiada"),
        *("Última modificación (calificación)", "Comentarios de retroalimentación"),
    ),
)

SUBMISSION_ID = "id", "submission_id", "assignment_submission_id"
STUDENT_ID = (
    *("student_id", "sid", "sis_user_id", "sis_id", "org_defined_id", "id_number"),
    *("student_number", "user_id", "Matrikelnummer", "ID-Nummer", "Número de ID"),
    *("Numéro d'identification", "Numéro d\u2019identification"),
)
LOGIN = (
    *("sis_login_id", "username", "login", "login_id", "netid", "github_username", "Anmeldename"),
    *("Nom d'utilisateur", "Nom d\u2019utilisateur", "Nombre de usuario"),
)
EMAIL = (
    *("email", "email_address", "student_email"),
    *("E-Mail-Adresse", "Adresse de courriel", "Dirección de correo"),
)
NAME = "name", "student_name", *(each.name for each in MOODLE_HEADERS), "student"
FIRST_NAME = "first_name", "given_name", "Vorname", "Prénom", "Nombre"
LAST_NAME = (
    *("last_name", "surname", "family_name"),
    *("Nachname", "Nom de famille", "Nom", "Apellido(s)", "Apellidos"),
)
ANY_ID = tuple(
    dict.fromkeys(
        (*SUBMISSION_ID, *STUDENT_ID, *(e.identifier for e in MOODLE_HEADERS), *LOGIN, *EMAIL)
    )
)
"""Whatever can say whose a row is, in the order of preference."""

TEXT = "text", "code"
TEAM = re.compile(r"(groups?|teams?|gruppe|groupe|grupo)(_(name|number|id))?")
"""The `fold`ed name of a column that says who works together."""
GROUP = re.compile(
    rf"{TEAM.pattern}|sections?|lab|cohort|class|year|term|semester|gender|sex|country|grader|ta"
    "|attempts?"
)
"""The `fold`ed name of a column that describes a student, and so is no option and no test."""
GROUP_CHARACTERS = 60  # Longer values are prose, not the names of groups.

DECIDED_BY, GRADE_NEXT, FILLED_IN = ADDED = "decided by", "grade next", "filled in"
"""The columns that `grade` adds to a sheet. The last has each cell that it wrote, as `slow=yes`."""
BY_PERSON, BY_MODEL, BY_NOBODY, BETWEEN_CELLS = "person", "model", "deferred", " | "

_PARTICIPANT = re.compile(r"(?:Participant|Teilnehmer)\D{0,5}(\d+)")
_MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "nan", "NaN", "null", "NULL", "-"})
_NOBODY = re.compile(r"(anon(ym(ous|e|o)?)?|unknown|hidden)( (user|student))?", re.IGNORECASE)
_FLOAT = re.compile(r"(0|[1-9]\d*)[.,]0+")
_DECIMAL, _ROUNDED = re.compile(r"\d+[.,]\d+"), re.compile(r"\d[.,]\d+E\+\d\d")


class PersonColumns(NamedTuple):
    """The positions of the columns that say who a student is. `canvas` has its users' numbers."""

    student_id: int | None
    name: int | None
    first_name: int | None
    last_name: int | None
    email: int | None
    login: int | None
    canvas: int | None

    @classmethod
    def find(cls, table: Table) -> "PersonColumns":
        is_canvas = table.column("sis_user_id", "sis_login_id", "sis_id") is not None
        canvas = "canvas_id", "canvas_user_id", *["id"] * is_canvas
        roles = STUDENT_ID, NAME, FIRST_NAME, LAST_NAME, EMAIL, LOGIN, canvas
        return cls(*(table.column(*names) for names in roles))

    def read(self, row: Row) -> Person:
        key, name, first, last, email, login, canvas = (
            "" if cell in _MISSING else cell for cell in map(row.cell, self)
        )
        name = " ".join(storable(name or f"{first} {last}").split())
        name, email = ("" if _NOBODY.fullmatch(each) else each for each in (name, email))
        # Brightspace puts a # before each key.
        aliases = {"canvas": canvas, "login": login.removeprefix("#")}
        given = {system: alias for system, alias in aliases.items() if alias}
        return Person(key.removeprefix("#"), name, email, {}, given)


def moodle_headers(table: Table) -> MoodleHeaders | None:
    """Those of the table's language, if it is a grading worksheet."""
    return next((e for e in MOODLE_HEADERS if table.column(e.modified) is not None), None)


def participant(cell: str) -> str:
    """The number in a worksheet's identifier, or "" if the cell is none.

    >>> participant("Teilnehmer/in501"), participant("s01")
    ('501', '')
    """
    return found[1] if (found := _PARTICIPANT.fullmatch(cell)) else ""


def mend_ids(table: Table, *columns: int | None) -> None:
    """Puts 1234 for the 1234.0 that pandas writes, in columns that have no id like 1.5.

    The rows, which must be a list, are changed in place. An id like 1.2E+11 is refused.
    """
    for column in {column for column in columns if column is not None}:
        cells = [(row, row.cell(column)) for row in table.rows]
        for row, cell in cells:
            if _ROUNDED.fullmatch(cell):
                raise table.error(
                    row,
                    f"a spreadsheet has rounded the id {cell!r}; format the column as text, and "
                    "save the file again from the original",
                )
        decimals = [(row, cell) for row, cell in cells if _DECIMAL.fullmatch(cell)]
        if all(_FLOAT.fullmatch(cell) for _, cell in decimals):
            for row, cell in decimals:
                row.cells[column] = cell.rstrip("0")[:-1]
