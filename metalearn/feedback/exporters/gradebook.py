"""A table with a row for each student."""

from metalearn._io.cells import column_key
from metalearn._io.sheets import csv_file, text_cell
from metalearn.feedback.exporters.contents import Contents, Made, Question, naming
from metalearn.feedback.exporters.files import figure
from metalearn.feedback.exporters.scores import totals
from metalearn.feedback.pages.rendering import counted

_BEFORE, _AFTER = ("student_id", "name", "email"), ("total",)


def gradebook_csv(contents: Contents) -> Made:
    """Each student's score on each question, and their total. What is not known is blank."""
    questions = contents.questions()
    total = totals(questions, contents.people)
    rows = (
        [
            *map(text_cell, (key, person.name, person.email)),
            *(_score(question, key) for question in questions),
            figure(total.scores.get(key)),
        ]
        for key, person in contents.people.items()
    )
    pointless = (question.id for question in questions if not question.has_points)
    absent = (
        person
        for key, person in contents.people.items()
        if not any(key in question.by_student for question in questions)
    )
    finished = sum(score is not None for score in total.scores.values())
    return Made(
        csv_file([*_BEFORE, *map(_title, questions), *_AFTER], rows),
        f"{counted(len(contents.people), 'student')}, {finished:,} with a total.",
        [
            *total.warnings,
            *naming("Questions left blank, because their rubric gives no points", pointless),
            *naming("Students left blank, because they handed in nothing", absent),
        ],
    )


def _title(question: Question) -> str:
    """A question that is named as one of the other columns must not be read for it."""
    taken = column_key(question.id) in map(column_key, _BEFORE + _AFTER)
    return f"{question.id} (question)" if taken else text_cell(question.id)


def _score(question: Question, student_id: str) -> str:
    grade = question.by_student.get(student_id)
    return figure(grade.page.score) if grade else ""
