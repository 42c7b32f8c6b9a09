"""Blackboard: the Grade Center's file for working offline."""

import functools
import re

from metalearn._io.sheets import csv_file, text_cell
from metalearn.feedback.exporters.contents import Contents, Made
from metalearn.feedback.exporters.lms import matching, templates
from metalearn.feedback.records.columns import PersonColumns

_WHAT = "the grades that Blackboard downloads"
_NAMES = "Last Name", "First Name"
_COLUMN = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\])?\s*\|\s*\w+", re.DOTALL)
"""A header like `Lab 1 [Total Pts: 10 Score] |501`. Without its id, it would be created anew."""
_CALCULATED = re.compile(r"up to[^\[\]]*\]\s*\|\s*\w+$")
_MAXIMUM = re.compile(r":\s*([\d.,]+)")


def grades(contents: Contents) -> Made:
    """The template's rows and columns that get a score."""
    table, rows = templates.read_template(contents, _WHAT, ["Username"])
    username = templates.required(table, _WHAT, "Username")
    owners = templates.identities(table, rows, PersonColumns.find(table))
    names = templates.present(table, *_NAMES)
    found = templates.columns_like(table, _COLUMN, _MAXIMUM)
    typed = [column for column in found if not _CALCULATED.search(table.header[column.position])]
    targets, left_out = templates.choose_columns(contents, table, typed)

    match = functools.partial(matching.match, rows=owners, by_name=False)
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
