"""Renaming a question, deleting it, and moving what was said of its submissions to another."""

from collections.abc import Mapping, Sequence

from metalearn.feedback.store import tables
from metalearn.feedback.store.course import Course


def rename(course: Course, old: str, new: str) -> None:
    tables.begin_removal(course)
    for table, columns in tables.schema(course).items():
        if any(column.name == "question_id" for column in columns):
            course.write(f"UPDATE {table} SET question_id = ? WHERE question_id = ?", new, old)
    # The new name may have been another question's, which a server still remembers.
    rise = tables.next_number(course, "questions")
    for table in ("questions", "predictions", "released_questions"):
        statement = f"UPDATE {table} SET revision = revision + ? WHERE question_id = ?"
        course.write(statement, rise, new)


def delete(course: Course, question_id: str) -> None:
    """With all that is its, and the students who have nothing else and are on no roster."""
    tables.begin_removal(course)
    course.write("DELETE FROM questions WHERE question_id = ?", question_id)
    tables.sweep(course)
    course.write("""DELETE FROM students
        WHERE NOT on_roster AND student_id NOT IN (SELECT student_id FROM submissions)""")
    tables.sweep(course)


def move_grading(
    course: Course,
    source: str,
    target: str,
    moves: Sequence[tuple[int, int, int, int]],
    option_ids: Mapping[str, str],
) -> int:
    """Gives the labels, adjustments and results of some of `source`'s submissions to `target`'s.

    Args:
        course: The course.
        source: A question that is deleted next.
        target: The question that stays.
        moves: A submission's and a text's number in `target`, and then those in `source`.
        option_ids: For an option of `source`, its id in `target`.

    Returns:
        How many labels those options have.
    """
    own = "SELECT action FROM actions WHERE question_id = ?"
    labels = course.rows(f"SELECT option_id, label FROM labels WHERE action IN ({own})", source)
    renamed = [(option_ids[key], label) for key, label in labels if key in option_ids]
    removed = ((label,) for key, label in labels if key not in option_ids)
    course.write_each("DELETE FROM labels WHERE label = ?", removed)
    course.write_each("UPDATE labels SET option_id = ? WHERE label = ?", renamed)
    course.write("UPDATE actions SET question_id = ? WHERE question_id = ?", target, source)
    for table in ("labels", "results"):
        statement = f"""UPDATE OR REPLACE {table} SET submission = ?, answer = ?
            WHERE submission = ? AND answer = ?"""
        course.write_each(statement, moves)
    statement = "UPDATE adjustments SET submission = ? WHERE submission = ?"
    course.write_each(statement, ((new, old) for new, _, old, _ in moves))
    return len(renamed)
