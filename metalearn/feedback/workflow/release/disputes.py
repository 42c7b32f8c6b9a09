"""A grader's side of the conversation about a remark.

Each action names the `last` message that the grader saw. That picks the thread, keeps them from
answering over something that they have not read, and makes the action safe to repeat.
"""

from metalearn._io.text import storable
from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError, NotFoundError
from metalearn.feedback.records.feedback import CLOSE, MAX_COMMENT, REOPEN, REPLY, Thread
from metalearn.feedback.store import responses
from metalearn.feedback.store.submissions import read_submission
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.release import changes


def threads(course: Course, question_id: str, submission_id: str) -> list[Thread]:
    """Those in which the student has disagreed or commented, whether or not they still wait."""
    with course.reading():
        return _threads(course, read_submission(course, question_id, submission_id).key)


def question_threads(
    course: Course, question_id: str, start: int, count: int
) -> tuple[list[Thread], int]:
    """The `threads` of `count` submissions from `start`, latest first, and how many have any."""
    with course.reading():
        keys = responses.disputing(course, question_id)
        found = [thread for key in keys[start : start + count] for thread in _threads(course, key)]
    return found, len(keys)


def reply(
    course: Course, question_id: str, submission_id: str, last: int, text: str, grader: str
) -> None:
    """Answers one thread, which closes it. The student sees that now, with any corrected label."""
    if not (text := within_limit(text, "reply")):
        raise InputError("Write a reply, or choose to close this without one")
    _add(course, question_id, submission_id, last, (REPLY, text, grader))


def close(course: Course, question_id: str, submission_id: str, last: int, grader: str) -> None:
    """`reply`, with no words."""
    _add(course, question_id, submission_id, last, (CLOSE, "", grader))


def reopen(course: Course, question_id: str, submission_id: str, last: int, grader: str) -> None:
    """Puts a thread back in the queue."""
    _add(course, question_id, submission_id, last, (REOPEN, "", grader))


def within_limit(text: str, what: str) -> str:
    """`text` as it is stored."""
    if len(text := storable(text).replace("\r\n", "\n").strip()) > MAX_COMMENT:
        raise InputError(f"The {what} has {len(text):,} characters; the limit is {MAX_COMMENT:,}")
    return text


def _threads(course: Course, key: int) -> list[Thread]:
    found = responses.as_threads(course, responses.read_messages(course, key))
    return [thread for thread in found if thread.disputed]


def _add(
    course: Course, question_id: str, submission_id: str, last: int, said: tuple[str, str, str]
) -> None:
    kind, text, grader = said
    with course.writing():
        found = threads(course, question_id, submission_id)
        thread = next((t for t in found if any(m.number == last for m in t.messages)), None)
        if not thread:
            raise NotFoundError(f"{submission_id!r} has no such conversation")
        if later := [message for message in thread.messages if message.number > last]:
            if (later[0].kind, later[0].text, later[0].grader) == said:
                return
            who = later[-1].grader or "The student"
            raise ConflictError(f"{who} has written since. Read that, and then try again.")
        release = thread.messages[-1].release
        responses.add_message(course, release, thread.option_id, kind, text, grader=grader)
        if kind != REOPEN:
            changes.show_corrections(course, question_id, submission_id)
