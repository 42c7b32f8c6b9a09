"""Reading all that a search looks through, which is only what its results can show."""

from typing import NamedTuple

from metalearn.feedback.store.course import Course


class Searchable(NamedTuple):
    name: str
    text: str


def searchable(course: Course, question_id: str, *, with_text: bool) -> dict[int, Searchable]:
    """By each submission's number. The texts are empty unless they are asked for."""
    query = """SELECT submission, name, CASE WHEN ? THEN coalesce(text, '') ELSE '' END
        FROM submissions s JOIN students USING (student_id) JOIN answers USING (answer)
        WHERE s.question_id = ?"""
    keys, names, texts = course.columns(3, query, with_text, question_id)
    return dict(zip(keys, map(Searchable, names, texts), strict=True))
