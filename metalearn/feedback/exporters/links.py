"""Each student's private link, for a mail merge."""

from metalearn._io.sheets import csv_file, text_cell
from metalearn.errors import InputError
from metalearn.feedback.exporters.contents import Contents, Made
from metalearn.feedback.pages.rendering import counted


def links_csv(contents: Contents) -> Made:
    if not contents.base_url:
        raise InputError("Links need the base_url at which students reach the server")
    rows = [
        [*map(text_cell, (student.student_id, student.name, student.email)), contents.link(student)]
        for student in contents.released_students
    ]
    header = ["student_id", "name", "email", "link"]
    return Made(csv_file(header, rows), f"{counted(len(rows), 'link')}.")
