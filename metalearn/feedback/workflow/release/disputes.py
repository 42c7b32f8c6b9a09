"""A grader's side of the conversation about a remark.

Each action names the `last` message that the grader saw. That picks the thread, keeps them from
answering over something that they have not read, and makes the action safe to repeat.
"""

from typing import Literal

from metalearn._io.text import storable
from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError, NotFoundError
from metalearn.feedback.records.feedback import MAX_COMMENT, REOPEN, REPLY, Thread
from metalearn.feedback.store import responses
from metalearn.feedback.store.submissions import read_submission
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.release import corrections

Kind = Literal["reply", "close", "reopen"]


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


def write(
    course: Course,
    question_id: str,
    submission_id: str,
    last: int,
    kind: Kind,
    text: str,
    grader: str,
) -> None:
    """Replies to a thread, closes it with no words, or puts it back in the queue.

    A reply closes it too. The student sees either at once, with any corrected label or
    adjustment.
    """
    text = within_limit(text, "reply")
    if kind == REPLY and not text:
        raise InputError("Write a reply, or choose to close this without one")
    if kind != REPLY and text:
        raise InputError(f"You have typed a reply. Send it, or delete it before you {kind} this.")
    with course.writing():
        found = threads(course, question_id, submission_id)
        thread = next((t for t in found if any(m.number == last for m in t.messages)), None)
        if not thread:
            raise NotFoundError(f"{submission_id!r} has no such conversation")
        if later := [message for message in thread.messages if message.number > last]:
            if (later[0].kind, later[0].text, later[0].grader) == (kind, text, grader):
                return
            who = later[-1].grader or "The student"
            raise ConflictError(f"{who} has written since. Read that, and then try again.")
        release = thread.messages[-1].release
        responses.add_message(course, release, thread.option_id, kind, text, grader=grader)
        if kind != REOPEN:
            corrections.show_corrections(course, question_id, submission_id)


def within_limit(text: str, what: str) -> str:
    """`text` as it is stored."""
    if len(text := storable(text).replace("\r\n", "\n").strip()) > MAX_COMMENT:
        raise InputError(f"The {what} has {len(text):,} characters; the limit is {MAX_COMMENT:,}")
    return text


def _threads(course: Course, key: int) -> list[Thread]:
    found = responses.as_threads(course, responses.read_messages(course, key))
    return [thread for thread in found if thread.disputed]
