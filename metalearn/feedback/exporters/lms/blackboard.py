"""Blackboard: the Grade Center's file for working offline."""

import re

from metalearn._io.sheets import csv_file, text_cell
from metalearn._io.tables import Table
from metalearn.feedback.exporters.contents import Contents, Made, Person
from metalearn.feedback.exporters.lms import matching, templates

_WHAT = "the grades that Blackboard downloads"
_NAMES = "Last Name", "First Name"
_COLUMN = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\])?\s*\|\s*\w+", re.DOTALL)
_MAXIMUM = re.compile(r":\s*([\d.,]+)")


def grades(contents: Contents) -> Made:
    """The template's rows and columns that get a score."""
    table, rows = templates.read_template(contents, _WHAT, ["Username"])
    username, names = (
        templates.required(table, _WHAT, "Username"),
        templates.present(table, *_NAMES),
    )
    targets, left_out = templates.choose_columns(contents, table, _columns(table))

    def match(people: list[Person]) -> matching.Matches:
        ids = templates.cells_of(rows, templates.present(table, "Username", "Student ID", "Email"))
        return matching.match(people, templates.full_names(table, rows, *_NAMES), [], ids, False)

    filled = templates.fill(contents, rows, targets, match)
    filled.warnings.extend(left_out)
    header = [*names, "Username", *(table.header[column.position] for column in targets)]
    lines = (
        [
            *(text_cell(rows[row].cell(position)) for position in names.values()),
            rows[row].cell(username),
            *templates.grade_cells(rows[row], targets, new),
        ]
        for row, new in filled.cells.items()
    )
    return filled.made(csv_file(header, lines, quote_all=True))


def _columns(table: Table) -> list[templates.Column]:
    """Their headers are like `Lab 1 [Total Pts: 10 Score] |501`.

    Without the id at its end, a column would be created anew, as text that no total counts. One
    whose points are "up to" a number is calculated.
    """
    columns = []
    for position, header in enumerate(table.header):
        if (column := _COLUMN.fullmatch(header)) and "up to" not in (kind := column[2] or ""):
            maximum = _MAXIMUM.search(kind)
            out_of = templates.points(maximum[1]) if maximum else None
            columns.append(templates.Column(position, column[1], out_of))
    return columns
