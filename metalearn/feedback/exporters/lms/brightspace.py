"""Brightspace: the file for importing grades."""

import functools
import re

from metalearn._io.sheets import csv_file
from metalearn.feedback.exporters.contents import Contents, Made
from metalearn.feedback.exporters.lms import matching, templates
from metalearn.feedback.records.columns import PersonColumns

_WHAT = "the grades that Brightspace exports"
_KEYS = "OrgDefinedId", "Username"
_END = "End-of-Line Indicator"
_ITEM = re.compile(r"(.+?)\s+Points Grade\s*(?:<(.*)>)?", re.IGNORECASE | re.DOTALL)
"""A header like `Lab 1 Points Grade <Numeric MaxPoints:10 Weight:5>`."""
_MAXIMUM = re.compile(r"MaxPoints:\s*([\d.,]+)", re.IGNORECASE)


def grades(contents: Contents) -> Made:
    """The template's rows and columns that get a score. The import takes no names or emails."""
    table, rows = templates.read_template(contents, _WHAT, _KEYS)
    keys = templates.present(table, *_KEYS)
    owners = templates.identities(table, rows, PersonColumns.find(table))
    items = templates.columns_like(table, _ITEM, _MAXIMUM)
    targets, left_out = templates.choose_columns(contents, table, items)

    match = functools.partial(matching.match, rows=owners, by_name=False)
    filled = templates.fill(contents, rows, targets, match)
    filled.warnings.extend(left_out)
    header = [*keys, *(table.header[column.position] for column in targets), _END]
    lines = (
        [*map(rows[row].cell, keys.values()), *templates.grade_cells(rows[row], targets, new), "#"]
        for row, new in filled.cells.items()
    )
    return filled.made(csv_file(header, lines))
