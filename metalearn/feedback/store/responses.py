"""The messages about released feedback: students' responses and ratings, and graders' replies."""

import collections
import datetime
import json

from metalearn.feedback.records.feedback import RATE, Message, Release, Thread
from metalearn.feedback.store.course import Course, now

_MESSAGES = """SELECT submission, message, release, r.answer, option_id, kind, text, grader, source,
        m.time, written
    FROM submissions JOIN releases r USING (submission) JOIN messages m USING (release)"""
_NEEDS_ANSWER = "(m.kind IN ('disagree', 'reopen') OR m.kind = 'agree' AND m.text != '')"


def add_message(
    course: Course,
    release: int,
    option_id: str,
    kind: str,
    text: str,
    *,
    grader: str = "",
    source: str = "",
    written: str | None = None,
) -> None:
    statement = """INSERT INTO messages
        (release, option_id, kind, text, grader, source, time, written)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)"""
    written = written or instant(datetime.datetime.now(datetime.UTC))
    course.write(statement, release, option_id, kind, text, grader, source, now(), written)


def confirm(course: Course, message: Message, written: str | None) -> None:
    """Notes that the student said the same again, at `written` or else now."""
    statement = "UPDATE messages SET written = max(written, ?) WHERE message = ?"
    course.write(statement, written or instant(datetime.datetime.now(datetime.UTC)), message.number)


def instant(time: datetime.datetime) -> str:
    """A message's `written`. These sort by time."""
    return time.astimezone(datetime.UTC).isoformat(timespec="microseconds")


def read_messages(course: Course, key: int) -> list[Message]:
    """All of a submission's, oldest first."""
    rows = course.rows(f"{_MESSAGES} WHERE submission = ? ORDER BY message", key)
    return [Message._make(row[1:]) for row in rows]


def question_messages(course: Course, question_id: str) -> dict[int, list[Message]]:
    """`read_messages` for each of a question's submissions that has any, by its number."""
    query = f"{_MESSAGES} WHERE question_id = ? ORDER BY message"
    keys, *fields = course.columns(1 + len(Message._fields), query, question_id)
    found = collections.defaultdict(list)
    for key, message in zip(keys, map(Message, *fields), strict=True):
        found[key].append(message)
    return dict(found)


def as_threads(course: Course, messages: list[Message]) -> list[Thread]:
    """One submission's `messages`, by the text and the remark that they are about."""
    grouped = collections.defaultdict(list)
    for message in messages:
        if message.kind != RATE:
            grouped[message.answer, message.option_id].append(message)
    return [_thread(course, own) for own in grouped.values()]


def open_disputes(course: Course, question_id: str) -> list[int]:
    """The submission of each thread that waits for a grader. The oldest is first."""
    query = f"""SELECT submission
        FROM messages m CROSS JOIN releases r USING (release) CROSS JOIN submissions
            USING (submission)
        WHERE {_NEEDS_ANSWER} AND question_id = ? AND NOT EXISTS (
            SELECT 1 FROM releases other JOIN messages later USING (release)
            WHERE other.submission = r.submission AND other.answer = r.answer
                AND later.option_id = m.option_id AND later.kind != 'rate'
                AND later.message > m.message)
        ORDER BY message"""
    return course.columns(1, query, question_id)[0]


def disputing(course: Course, question_id: str) -> list[int]:
    """The submissions whose students have ever done more than agree, the latest to do so first."""
    query = f"""SELECT submission
        FROM messages m CROSS JOIN releases USING (release) CROSS JOIN submissions
            USING (submission)
        WHERE {_NEEDS_ANSWER} AND question_id = ? GROUP BY submission ORDER BY max(message) DESC"""
    return course.columns(1, query, question_id)[0]


def _thread(course: Course, messages: list[Message]) -> Thread:
    option_id = messages[-1].option_id
    query = """SELECT submission_id, students.name, coalesce(text, ''), coalesce(o.name, ''),
            release, submission, r.answer, content
        FROM releases r JOIN submissions s USING (submission) JOIN answers a ON a.answer = r.answer
            JOIN students USING (student_id)
            LEFT JOIN options o ON o.question_id = s.question_id AND option_id = ?
        WHERE release = ?"""
    (found,) = course.rows(query, option_id, messages[-1].release)
    submission_id, student, text, name, *row, content = found
    seen = Release._make((*row, json.loads(content)))
    # Version 1 kept only the latest release, which may have lost the remark.
    remark = seen.remark(option_id) or {"text": name, "lines": []}
    return Thread(
        *(submission_id, student, option_id, remark["text"], remark["lines"]),
        *(seen.answer, text, messages, remark.get("spans", ())),
    )
