"""Moodle: an assignment's offline grading worksheet, and its zip of feedback files."""

import functools
import html
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from metalearn._io.cells import yes_or_no
from metalearn._io.sheets import csv_file, text_cell
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError
from metalearn.feedback.exporters.contents import Contents, Grade, Made, Question, naming
from metalearn.feedback.exporters.files import figure
from metalearn.feedback.exporters.lms import matching, templates
from metalearn.feedback.exporters.lms.feedback_files import feedback_files
from metalearn.feedback.exporters.scores import feedback_lines
from metalearn.feedback.records.columns import (
    MOODLE_HEADERS,
    MoodleHeaders,
    PersonColumns,
    moodle_headers,
)
from metalearn.feedback.records.uploads import Student

_WHAT = "the grading worksheet that Moodle downloads (in English, French, German or Spanish)"
_START, _END = "Rubric feedback:", "(End of rubric feedback)"
_OURS = re.compile(f"{re.escape(_START)}.*{re.escape(_END)}", re.DOTALL)
"""The part of a comment that came from here. The rest was written in Moodle."""


class _Worksheet(NamedTuple):
    table: Table
    rows: list[Row]
    headers: MoodleHeaders
    participants: list[str]  # Each row's number, which belongs to this one assignment.

    def cells(self, header: str) -> list[str]:
        column = self.table.column(header)
        return [row.cell(column) for row in self.rows]

    @property
    def of_teams(self) -> bool:
        return any(self.cells(self.headers.group))

    def groups(self, people: list[Student]) -> dict[int, str]:
        """By row, the id of its group, for those of `people` who are a group's one folder."""
        students = set(self.cells(self.headers.name))
        named = {p.name: p.student_id for p in people if p.name and p.name not in students}
        groups = self.cells(self.headers.group)
        return {row: named[group] for row, group in enumerate(groups) if group in named}


def worksheet(contents: Contents) -> Made:
    """The template's rows that get a score, with the released feedback as their comment."""
    sheet = _read(contents)
    table, rows, headers, _ = sheet
    questions, column = _questions(contents, sheet), _grade_column(contents, sheet)
    changeable = table.column(headers.changeable)

    def obstacle(row: Row, column: templates.Column, score: float) -> str:
        if yes_or_no(row.cell(changeable)) is False:
            return "the grade is locked in Moodle"
        if score < 0:
            return "Moodle takes no grade below 0"
        if column.out_of is not None and score > column.out_of:
            return f"Moodle takes no grade above its maximum of {figure(column.out_of)}"
        return ""

    match = functools.partial(_match, sheet, questions)
    filled = templates.fill(contents, rows, {column: questions}, match, obstacle)
    cells = {
        headers.identifier: sheet.cells(headers.identifier),
        headers.name: [text_cell(name) for name in sheet.cells(headers.name)],
        headers.grade: sheet.cells(headers.grade),
        headers.modified: sheet.cells(headers.modified),
    }
    for row, new in filled.cells.items():
        cells[headers.grade][row] = new[column.position]
    if comments := _comments(contents, sheet, questions, filled):
        cells[headers.comments] = [comments.get(row, "") for row in range(len(rows))]
    written = ([own[row] for own in cells.values()] for row in filled.cells)
    return filled.made(csv_file(list(cells), written))


def _read(contents: Contents) -> _Worksheet:
    table, rows = templates.read_template(
        contents, _WHAT, [each.modified for each in MOODLE_HEADERS]
    )
    headers = moodle_headers(table) or MOODLE_HEADERS[0]
    identifier = templates.required(table, _WHAT, headers.identifier)
    numbered = [(row, re.search(r"\d+$", row.cell(identifier))) for row in rows]
    rows = [row for row, number in numbered if number]
    return _Worksheet(table, rows, headers, [number[0] for _, number in numbered if number])


def _grade_column(contents: Contents, sheet: _Worksheet) -> templates.Column:
    table, headers = sheet.table, sheet.headers
    position = templates.required(table, _WHAT, headers.grade)
    if contents.column and table.column(contents.column) != position:
        raise InputError(f"Moodle reads only the column {headers.grade!r}, so name no column")
    if table.column(headers.scale) is not None:
        raise InputError(
            f"The assignment of {table.source} is graded on a scale, which takes no scores. In "
            "Moodle, set its type of grade to points, and download the worksheet again."
        )
    maximum = next(filter(None, sheet.cells(headers.maximum)), "")
    return templates.Column(position, headers.grade, templates.points(maximum))


def _questions(contents: Contents, sheet: _Worksheet) -> list[Question]:
    """Those that were chosen, or else those whose work came from the worksheet's assignment."""
    listed, own, foreign = set(sheet.participants), [], []
    for question in contents.questions():
        if listed & {*map(_participant, question.grades)} or sheet.groups(
            contents.people_of([question])
        ):
            own.append(question)
        elif any(map(_participant, question.grades)):
            foreign.append(question)
    if len(own) == 1 and not contents.chosen:
        return own
    questions = templates.questions_to_add_up(contents)
    if foreign and not own:
        raise InputError(
            f"{sheet.table.source} is another assignment's worksheet: none of its participants' "
            f"numbers came with the work on {foreign[0].id!r}"
        )
    return questions


def _match(
    sheet: _Worksheet, questions: Sequence[Question], people: list[Student]
) -> matching.Matches:
    table, rows, headers, participants = sheet

    def numbered(person: Student) -> Student:
        """With the numbers that came with this work, since each assignment has its own."""
        grades = (question.by_student.get(person.student_id) for question in questions)
        numbers = tuple(_participant(grade) for grade in grades if grade and _participant(grade))
        return person._replace(aliases={**person.aliases, "moodle": numbers})

    columns = PersonColumns.find(table)
    owners = templates.identities(table, rows, columns)
    # The site chooses which fields identify a student, and they stand before the status.
    fields = set(range(table.column(headers.status, headers.grade) or 0))
    fields -= {*columns, table.column(headers.identifier)}
    for owner, row, number in zip(owners, rows, participants, strict=True):
        owner.aliases |= {
            ("moodle", number),
            *(("other", row.cell(i)) for i in fields if row.cell(i)),
        }
    groups = sheet.groups(people)
    teams = set(groups.values())
    alone = [numbered(person) for person in people if person.student_id not in teams]
    found = matching.match(alone, owners, by_name=True)
    return found._replace(students=groups | found.students)


def _participant(grade: Grade) -> str:
    return grade.lms_ids.get("moodle", "")


def _comments(
    contents: Contents, sheet: _Worksheet, questions: Sequence[Question], filled: templates.Filled
) -> dict[int, str]:
    """By row, the new comments, or none at all. Adds to the warnings of `filled`.

    A download has only a comment's text, and an upload replaces the comment, even with an empty
    cell. So the column is left out where that could erase a link, a picture or a recording.
    """
    if sheet.table.column(sheet.headers.comments) is None:
        return {}
    held = [q.id for q in questions if not any(grade.released for grade in q.grades)]
    filled.warnings.extend(naming("No remarks or comments until you release", held))
    before, modified = map(sheet.cells, (sheet.headers.comments, sheet.headers.modified))
    lines = {row: _lines(questions, filled.students[row]) for row in filled.cells}
    if not any(own or _OURS.search(before[row]) for row, own in lines.items()):
        return {}
    # A comment that is only a picture is blank here, so only a row never graded surely has none.
    hers = [
        contents.people[filled.students[row]]
        for row in lines
        if (_OURS.sub("", before[row]).strip() if before[row] else modified[row].strip("-"))
    ]
    if hers and not contents.overwrite_comments:
        what = (
            "Grades only. Sending the remarks would erase any link, picture or recording in the "
            "comments that Moodle has, since its worksheet lacks them. Send the feedback files, or "
            "choose to overwrite the comments (--overwrite_comments). Graded in Moodle already"
        )
        filled.warnings.extend(naming(what, hers, in_full=False))
        return {}
    return {row: _comment(before[row], own) for row, own in lines.items()}


def _lines(questions: Sequence[Question], student_id: str) -> list[str]:
    lines = []
    for question in questions:
        grade = question.by_student.get(student_id)
        if grade and grade.released and (own := feedback_lines(grade.page)):
            lines += [f"{question.id}:", *own] if len(questions) > 1 else own
    return lines


def _comment(before: str, lines: list[str]) -> str:
    """The text `before` as HTML, with `lines` in place of those of an earlier export."""
    ours = "\n".join([_START, *lines, _END]) if lines else ""
    above, *below = _OURS.split(before)
    text = "\n".join(filter(None, map(str.strip, [above, ours, *below])))
    text = html.escape(text, quote=False).replace("\n", "<br>")
    return text if text_cell(text) == text else f"&#{ord(text[0])};{text[1:]}"  # Not a formula.


def feedback_zip(contents: Contents) -> Made:
    """The pages of one assignment, each under its participant's or group's number.

    Moodle reads a number as one of the assignment that the zip is uploaded to, and as a group's if
    that is for teams. So a number from another assignment would reach other students.
    """
    sheet, warnings = _read(contents) if contents.template else None, list[str]()
    questions = _questions(contents, sheet) if sheet else _imported_questions(contents)
    listed, of_teams = None, bool(sheet and sheet.of_teams)
    if sheet and not of_teams:
        students, _, warnings = _match(sheet, questions, contents.people_of(questions))
        listed = {key: sheet.participants[row] for row, key in students.items()}
    else:
        _check_one_assignment(questions)

    def file_name(person: Student, grade: Grade) -> str:
        number = _number(grade) if listed is None else listed.get(person.student_id)
        # Moodle reads only the number, but an underscore before it would move it.
        name = " ".join(re.findall(r"[^\W_]+", person.name))[:40] or "Student"
        return f"{name}_{number}_assignsubmission_file_feedback.html" if number else ""

    def private(grade: Grade) -> bool:
        return not (of_teams if sheet else grade.lms_ids.get("moodle_group"))

    lacking = "no page, for want of Moodle's number, which the worksheet has except for group work"
    made = feedback_files(contents, questions, file_name, lacking, private)
    return made._replace(warnings=[*warnings, *made.warnings])


def _number(grade: Grade) -> str:
    return _participant(grade) or grade.lms_ids.get("moodle_group", "")


def _imported_questions(contents: Contents) -> list[Question]:
    """Those that were chosen, or else the released ones whose work came from Moodle."""
    questions = contents.questions()
    found = [q for q in questions if any(grade.released and _number(grade) for grade in q.grades)]
    return found if found and not contents.chosen else questions


def _check_one_assignment(questions: Sequence[Question]) -> None:
    """Questions of one assignment share numbers, and give no student two."""
    numbers = {
        q.id: {key: number for key, grade in q.by_student.items() if (number := _number(grade))}
        for q in questions
    }
    for (one, ours), (other, theirs) in itertools.combinations(numbers.items(), 2):
        both = ours.keys() & theirs.keys()
        if ours and theirs and not (both and all(ours[key] == theirs[key] for key in both)):
            raise InputError(
                f"{one!r} and {other!r} came from different assignments in Moodle, which would "
                "hand one's pages to other students. Choose the question of one assignment."
            )
