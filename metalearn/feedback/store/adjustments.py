"""The points and words that a grader gave to one submission, beside the rubric."""

from collections.abc import Mapping
from typing import NamedTuple

from metalearn.feedback.store.course import Course, now

_LATEST = """SELECT adjustment, submission, points, comment FROM adjustments WHERE adjustment IN (
    SELECT max(adjustment) FROM adjustments JOIN submissions USING (submission)
    WHERE question_id = ? GROUP BY submission)"""


class Adjustment(NamedTuple):
    """`points` are added to one submission's score, and its student reads `comment`."""

    points: float = 0.0
    comment: str = ""


def read_adjustments(course: Course, question_id: str) -> dict[int, Adjustment]:
    """By submission key, for the submissions that have points or a comment."""
    query = f"SELECT submission, points, comment FROM ({_LATEST}) WHERE points OR comment != ''"
    keys, points, comments = course.columns(3, query, question_id)
    return dict(zip(keys, map(Adjustment, points, comments), strict=True))


def read_adjustment(course: Course, key: int) -> Adjustment:
    """That of the submission `key`, which is empty if it has none."""
    query = """SELECT points, comment FROM adjustments WHERE submission = ?
        ORDER BY adjustment DESC LIMIT 1"""
    found = course.rows(query, key)
    return Adjustment(*found[0]) if found else Adjustment()


def set_adjustments(
    course: Course, question_id: str, grader: str, wanted: Mapping[int, Adjustment]
) -> list[int]:
    """Replaces the adjustments of these submission keys. Returns those that were different."""
    with course.writing():
        changed = [key for key, each in wanted.items() if each != read_adjustment(course, key)]
        if changed:
            statement = """INSERT INTO adjustments (submission, points, comment, grader, time)
                VALUES (?, ?, ?, ?, ?)"""
            time = now()
            course.write_each(statement, ((key, *wanted[key], grader, time) for key in changed))
            for table in ("questions", "predictions"):  # No prediction depends on an adjustment.
                statement = f"UPDATE {table} SET revision = revision + 1 WHERE question_id = ?"
                course.write(statement, question_id)
    return changed


def earlier_comments(course: Course, question_id: str) -> list[Adjustment]:
    """The 50 comments most in use on a question, commonest first, with their latest points."""
    # Beside max(), SQLite takes the other columns from the row that has the maximum.
    query = f"""SELECT points, comment, max(adjustment) AS latest FROM ({_LATEST})
        WHERE comment != '' GROUP BY comment ORDER BY count(*) DESC, latest DESC LIMIT 50"""
    return [Adjustment(points, comment) for points, comment, _ in course.rows(query, question_id)]
