"""What a student's link shows, and what the student says back."""

import json
from typing import NamedTuple

from metalearn.feedback.course import Course, now

WHOLE = ""
"""In place of an option's id: the feedback as a whole, or the lack of a remark."""
MAX_COMMENT = 5_000
MAX_RESPONSES = 200
"""For one submission, changes of mind included."""


class Student(NamedTuple):
    """`token` is the secret in the student's link."""

    student_id: str
    name: str
    email: str
    token: str


class Remark(NamedTuple):
    """An option that is true. `lines` count from 1. `source` is None in a blind trial."""

    option_id: str
    item: str
    text: str
    points: float
    lines: list[int]
    source: str | None


class Response(NamedTuple):
    """A student's latest word on a remark. `reply` is the instructor's, once it is `resolved`."""

    agrees: bool
    comment: str
    resolved: bool
    reply: str


class Feedback(NamedTuple):
    """One released submission.

    Attributes:
        pending: The names of the options that nobody has decided. It is not known to be free of
            them, and while any of them has points, `score` is None.
        has_points: Whether the rubric gives points at all.
        source: "human" if a person checked every option, else "model", or None in a blind trial.
        responses: By option id, or `WHOLE`.
    """

    question_id: str
    submission_id: str
    prompt: str
    language: str
    text: str
    remarks: list[Remark]
    pending: list[str]
    score: float | None
    base_points: float
    has_points: bool
    source: str | None
    responses: dict[str, Response]
    rating: int | None


class Dispute(NamedTuple):
    """A disagreement that waits for the instructor."""

    submission_id: str
    option_id: str
    comment: str
    time: str


def released_students(course: Course) -> list[Student]:
    """The students who have feedback to read."""
    rows = course.rows(
        """SELECT student_id, name, email, token FROM students WHERE student_id IN
        (SELECT student_id FROM releases JOIN submissions USING (submission)) ORDER BY rowid"""
    )
    return [Student(*row) for row in rows]


def student_feedback(course: Course, token: str) -> tuple[Student, list[Feedback]]:
    """The student with this token, and their released work. Raises LookupError if there is none."""
    with course.reading():
        query = "SELECT student_id, name, email, token FROM students WHERE token = ?"
        if not (found := course.rows(query, token)):
            raise LookupError("This link belongs to no student. Check that you have all of it.")
        rows = course.rows(
            """SELECT submission, content, rating,
                s.question_id, submission_id, prompt, language, coalesce(text, '')
            FROM submissions s JOIN releases r USING (submission)
                JOIN questions q USING (question_id) JOIN answers a ON a.answer = r.answer
                LEFT JOIN ratings USING (submission)
            WHERE student_id = ? ORDER BY q.rowid, submission""",
            found[0][0],
        )
        return Student(*found[0]), [_feedback(course, *row) for row in rows]


def respond(
    course: Course,
    token: str,
    question_id: str,
    submission_id: str,
    option_id: str,
    agrees: bool,
    comment: str = "",
) -> None:
    """Records a student's response to a remark, or to the `WHOLE`. Repeating it changes nothing."""
    if len(comment := comment.strip()) > MAX_COMMENT:
        raise ValueError(
            f"The comment has {len(comment):,} characters; the limit is {MAX_COMMENT:,}"
        )
    with course.writing() as db:
        key, content = _own_release(course, token, question_id, submission_id)
        sources = {remark["option_id"]: remark["source"] for remark in content["remarks"]}
        sources[WHOLE] = content["source"]
        if option_id not in sources:
            raise LookupError("This remark is no longer in your feedback. Load the page again.")
        earlier = course.rows(
            """SELECT option_id, agrees, comment FROM responses WHERE submission = ?
            ORDER BY response""",
            key,
        )
        if {row[0]: row[1:] for row in earlier}.get(option_id) == (agrees, comment):
            return
        if len(earlier) >= MAX_RESPONSES:
            raise ValueError(f"A submission takes at most {MAX_RESPONSES} responses")
        db.execute(
            """INSERT INTO responses (submission, option_id, source, agrees, comment, time)
            VALUES (?, ?, ?, ?, ?, ?)""",
            (key, option_id, sources[option_id], bool(agrees), comment, now()),
        )


def rate(course: Course, token: str, question_id: str, submission_id: str, rating: int) -> None:
    """Records how helpful a student found the feedback, from 1 to 5."""
    if rating not in range(1, 6):
        raise ValueError(f"A rating is a whole number from 1 to 5, not {rating!r}")
    with course.writing() as db:
        key, _ = _own_release(course, token, question_id, submission_id)
        db.execute("INSERT OR REPLACE INTO ratings VALUES (?, ?, ?)", (key, rating, now()))


def open_disputes(course: Course, question_id: str) -> list[Dispute]:
    """Oldest first. One that the student has taken back is left out."""
    columns = course.columns(
        4,
        """SELECT submission_id, option_id, comment, time
        FROM responses r CROSS JOIN submissions USING (submission)
        WHERE NOT agrees AND resolved IS NULL AND question_id = ? AND response = (
            SELECT max(response) FROM responses
            WHERE submission = r.submission AND option_id = r.option_id)
        ORDER BY response""",
        question_id,
    )
    return [*map(Dispute, *columns)]


def resolve_disputes(
    course: Course,
    question_id: str,
    submission_id: str,
    *,
    reply: str = "",
    grader: str = "instructor",
) -> None:
    """Closes a submission's disagreements. The student sees `reply` at once.

    A changed label reaches the student at the next release.
    """
    if len(reply := reply.strip()) > MAX_COMMENT:
        raise ValueError(f"The reply has {len(reply):,} characters; the limit is {MAX_COMMENT:,}")
    with course.writing() as db:
        db.execute(
            """UPDATE responses SET reply = ?, resolved_by = ?, resolved = ?
            WHERE NOT agrees AND resolved IS NULL AND submission =
                (SELECT submission FROM submissions WHERE question_id = ? AND submission_id = ?)""",
            (reply, grader, now(), question_id, submission_id),
        )


def _own_release(
    course: Course, token: str, question_id: str, submission_id: str
) -> tuple[int, dict]:
    found = course.rows(
        """SELECT submission, content
        FROM submissions JOIN releases USING (submission) JOIN students USING (student_id)
        WHERE token = ? AND question_id = ? AND submission_id = ?""",
        *(token, question_id, submission_id),
    )
    if not found:
        raise LookupError("This link has no such feedback")
    return found[0][0], json.loads(found[0][1])


def _feedback(course: Course, key: int, stored: str, rating: int | None, *work: str) -> Feedback:
    content = json.loads(stored)
    hidden = {"source": None} if content.pop("blind") else {}
    content["remarks"] = [Remark(**remark | hidden) for remark in content["remarks"]]
    rows = course.rows(
        """SELECT option_id, agrees, comment, resolved, reply FROM responses WHERE submission = ?
        ORDER BY response""",
        key,
    )
    responses = {o: Response(bool(a), said, bool(done), reply) for o, a, said, done, reply in rows}
    fields = dict(zip(Feedback._fields, work, strict=False)) | content | hidden
    return Feedback(**fields, responses=responses, rating=rating)
