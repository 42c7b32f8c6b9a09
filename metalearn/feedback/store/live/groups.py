"""What graders have done with groups of alike answers."""

from collections.abc import Iterable

from metalearn.feedback.store.course import Course


def labelled_with(course: Course, answer: int) -> list[str]:
    """A submission's id for each other text of the latest group that the text `answer` led."""
    query = """SELECT max(action) FROM labels own JOIN actions USING (action)
        WHERE answer = ? AND undone IS NULL AND NOT imported
            AND label = (SELECT min(label) FROM labels WHERE action = own.action)
            AND EXISTS (SELECT 1 FROM labels WHERE action = own.action AND answer != own.answer)"""
    action = course.value(query, answer)
    query = """SELECT answer, submission_id FROM labels JOIN submissions USING (submission, answer)
        WHERE action = ? AND answer != ? ORDER BY label"""
    return list(dict(course.rows(query, action, answer)).values())


def unticked(course: Course, answer: int) -> set[int]:
    """The texts that are not to be labelled together with the text `answer`."""
    query = """SELECT other FROM unticked WHERE answer = ?1
        UNION SELECT answer FROM unticked WHERE other = ?1"""
    return {other for (other,) in course.rows(query, answer)}


def set_ticks(course: Course, answer: int, others: Iterable[int], ticked: bool) -> None:
    tick = "DELETE FROM unticked WHERE answer = ? AND other = ?"
    untick = "INSERT OR IGNORE INTO unticked (answer, other) VALUES (?, ?)"
    pairs = (tuple(sorted((answer, other))) for other in others)
    course.write_each(tick if ticked else untick, pairs)
