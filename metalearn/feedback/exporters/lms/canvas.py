"""Canvas: the gradebook's CSV, and the zip for "Re-Upload Submissions"."""

import codecs
import functools
import re

from metalearn._io.sheets import csv_file, text_cell
from metalearn._io.tables import Row, Table
from metalearn.feedback.exporters.contents import Contents, Grade, Made
from metalearn.feedback.exporters.lms import matching, templates
from metalearn.feedback.exporters.lms.feedback_files import feedback_files
from metalearn.feedback.records.columns import PersonColumns, mend_ids
from metalearn.feedback.records.uploads import Student

_WHAT = "the gradebook that Canvas exports"
_IDENTITY = (
    *("Student", "LastName", "FirstName", "ID", "SIS User ID", "SIS Login ID"),
    *("Integration ID", "Root Account", "Section"),
)
"""Canvas reads these columns by their order."""
_TEXTS = "Student", "LastName", "FirstName", "Section"
_MAXIMA = "Points Possible"
_ASSIGNMENT = re.compile(r"(.*?)\s*\(\d+\)", re.DOTALL)
_TOTAL = re.compile(r"(Current|Final) (Score|Points|Grade)|Override (Score|Grade|Status)")


def gradebook(contents: Contents) -> Made:
    """The template's rows and columns that get a score.

    An empty cell would remove a grade, while a student or an assignment that is absent keeps it.
    """
    table, rows = templates.read_template(contents, _WHAT, ["ID"])
    name = templates.required(table, _WHAT, "Student", "LastName")
    templates.required(table, _WHAT, "Section")
    identity = templates.present(table, *_IDENTITY)
    maxima = next((row for row in rows if row.cell(name).casefold() == _MAXIMA.casefold()), None)
    rows = [row for row in rows if row is not maxima and any(map(row.cell, identity.values()))]
    columns = PersonColumns.find(table)._replace(canvas=identity["ID"])
    mend_ids(table._replace(rows=rows), identity.get("Integration ID"))
    owners = templates.identities(table, rows, columns)
    targets, left_out = templates.choose_columns(contents, table, _assignments(table, maxima))

    match = functools.partial(matching.match, rows=owners, by_name=True)
    filled = templates.fill(contents, rows, targets, match, _obstacle)
    filled.warnings.extend(left_out)
    header = [*identity, *(table.header[column.position] for column in targets)]
    lines = [
        [*_identity_cells(rows[row], identity), *templates.grade_cells(rows[row], targets, new)]
        for row, new in filled.cells.items()
    ]
    if maxima:
        blanks = [""] * (len(identity) - 1)
        lines.insert(0, [_MAXIMA, *blanks, *templates.grade_cells(maxima, targets, {})])
    # Canvas would take a byte-order mark for part of the first header.
    return filled.made(csv_file(header, lines).removeprefix(codecs.BOM_UTF8))


def _assignments(table: Table, maxima: Row | None) -> list[templates.Column]:
    """Canvas's own have an id. One that was added by hand has a maximum, to be created with."""
    columns = []
    for position, header in enumerate(table.header):
        maximum = maxima.cell(position) if maxima else ""
        known, out_of = _ASSIGNMENT.fullmatch(header), templates.points(maximum)
        ignored = _TOTAL.search(header) or "read only" in maximum
        if not ignored and (known or out_of is not None):
            columns.append(templates.Column(position, known[1] if known else header, out_of))
    return columns


def _obstacle(row: Row, column: templates.Column, score: float) -> str:
    unassigned = row.cell(column.position) == "N/A"
    return "Canvas has not assigned it to them" if unassigned else ""


def _identity_cells(row: Row, identity: dict[str, int]) -> list[str]:
    return [
        text_cell(row.cell(position)) if name in _TEXTS else row.cell(position)
        for name, position in identity.items()
    ]


def feedback_zip(contents: Contents) -> Made:
    """Each student's page, named as one of the files that they uploaded."""
    lacking = "no page, because Canvas takes one only in reply to a file that came from its zip"
    # Canvas shares the file with the student's group, if there is one.
    return feedback_files(contents, contents.questions(), _file_name, lacking, lambda grade: False)


def _file_name(person: Student, grade: Grade) -> str:
    user, attachment = (grade.lms_ids.get(kind) for kind in ("canvas", "canvas_attachment"))
    if not (user and attachment):
        return ""
    start = user if user.startswith("anon_") else f"student_{user}"
    return f"{start}_{attachment}_feedback.html"
