"""A course's questions and their rubrics."""

import json

from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.records.rubrics import Rubric, RubricOption
from metalearn.feedback.store.course import Course
from metalearn.feedback.store.tables import next_number


def question_ids(course: Course) -> list[str]:
    """The ids of the course's questions, in the order in which they were imported."""
    return [key for (key,) in course.rows("SELECT question_id FROM questions ORDER BY rowid")]


def read_rubric(course: Course, question_id: str, /) -> Rubric:
    """A question's prompt, options and promise. Raises LookupError if there is no such one."""
    with course.reading():
        query = """SELECT question_id, prompt, language, base_points, revision,
            max_wrong, reference_answers, max_points, floor, ceiling
            FROM questions WHERE question_id = ?"""
        found = course.rows(query, question_id)
        if not found:
            known = ", ".join(question_ids(course)[:20]) or "none"
            raise NotFoundError(f"The course has no question {question_id!r}. It has: {known}")
        rubric = Rubric._make((*found[0][:5], stored_options(course, question_id), *found[0][5:]))
    return rubric._replace(references=tuple(json.loads(found[0][6])))


def stored_options(
    course: Course, question_id: str, *, removed: bool = False
) -> tuple[RubricOption, ...]:
    """The options on the rubric, or those that were `removed` from it."""
    query = """SELECT option_id, name, item, feedback, points, exclusive, test FROM options
        WHERE question_id = ? AND (position IS NULL) = ? ORDER BY position, rowid"""
    rows = course.rows(query, question_id, removed)
    return tuple(RubricOption._make((*row, bool(one), test)) for *row, one, test in rows)


def add_question(course: Course, question_id: str) -> None:
    statement = "INSERT OR IGNORE INTO questions (question_id, revision) VALUES (?, ?)"
    course.write(statement, question_id, next_number(course, "questions") - 1)


def former_names(course: Course, question_id: str) -> list[tuple[str, str, str]]:
    """Each option's id with an item and a name that it had before an edit, oldest first."""
    query = "SELECT option_id, item, name FROM former_names WHERE question_id = ? ORDER BY rowid"
    return course.rows(query, question_id)


def write_rubric(course: Course, new: Rubric) -> None:
    """Replaces a question's rubric. An option that it leaves out is kept, with no position."""
    course.write(
        """UPDATE questions SET prompt = ?, language = ?, base_points = ?,
        max_wrong = ?, reference_answers = ?, max_points = ?, floor = ?, ceiling = ?,
        revision = revision + 1 WHERE question_id = ?""",
        *(new.prompt, new.language, new.base_points, new.max_wrong),
        *(json.dumps(new.references), new.max_points, new.floor, new.ceiling, new.question_id),
    )
    course.write_each(
        """INSERT OR IGNORE INTO former_names (question_id, option_id, item, name)
        SELECT question_id, option_id, item, name FROM options
        WHERE question_id = ? AND option_id = ? AND (item, name) != (?, ?)""",
        ((new.question_id, option.option_id, option.item, option.name) for option in new.options),
    )
    course.write("UPDATE options SET position = NULL WHERE question_id = ?", new.question_id)
    rows = ((new.question_id, *option, position) for position, option in enumerate(new.options))
    statement = """INSERT OR REPLACE INTO options
        (question_id, option_id, name, item, feedback, points, exclusive, test, position)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    course.write_each(statement, rows)


def revision(course: Course, question_id: str) -> int:
    return course.value("SELECT revision FROM questions WHERE question_id = ?", question_id)


def touch_students(course: Course) -> None:
    """Has every gradebook read again for its students' ids, and outdates no prediction or page."""
    for table in ("questions", "predictions", "released_questions"):
        course.write(f"UPDATE {table} SET revision = revision + 1")


def touch(course: Course, question_id: str) -> None:
    """Marks the question's predictions as out of date."""
    course.write("UPDATE questions SET revision = revision + 1 WHERE question_id = ?", question_id)
