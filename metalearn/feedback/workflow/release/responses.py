"""What a student's link shows, and what the student says back, in a form or in a file.

A form's fields are "agrees:ID@N", "comment:ID@N" and "rating@N". ID is a remark's quoted option id,
or empty for the feedback as a whole, and N is the number of the release that the student saw. Files
of version 1 have no "@N", and name their submission apart. The field "seen" is the number of the
last message that the page had: what a form repeats of a later one, it has sent before.
"""

import datetime
import json
import re
from collections.abc import Sequence
from typing import IO, Literal, NamedTuple
from urllib.parse import unquote

import pydantic

from metalearn.errors import InputError
from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.records.feedback import AGREE, DISAGREE, RATE, Feedback, Message, Release
from metalearn.feedback.records.uploads import Student
from metalearn.feedback.store import releases, responses
from metalearn.feedback.store.releases import student_feedback
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.release import disputes

MAX_RESPONSES = 200
"""For one submission, changes of mind included."""

_MAX_FILE_BYTES = 10**6
_NUMBER = "[0-9]{1,18}"
_FIELD = re.compile(f"(?:agrees:(?P<option>[^@]*)|rating)(?:@(?P<release>{_NUMBER}))?")
_STANCES, _RATINGS = {"yes": AGREE, "no": DISAGREE}, ("1", "2", "3", "4", "5")


class _Form(pydantic.BaseModel):
    fields: dict[str, str]
    q: str | None = None  # The ids of a question and a submission, which only version 1 needs.
    s: str | None = None


class _File1(pydantic.BaseModel):
    format: Literal["metalearn responses 1"]
    token: str
    forms: list[_Form]


class _File2(_Form):
    format: Literal["metalearn responses 2"]
    token: str
    saved: datetime.datetime


_FILE = pydantic.TypeAdapter[_File1 | _File2](_File1 | _File2)


class Recorded(NamedTuple):
    """How many new `responses` came from how many `files`, and why each other was `refused`.

    `notes` say what was left out of the files that were taken.
    """

    responses: int
    files: int
    refused: list[str]
    notes: list[str]


class _Answer(NamedTuple):
    """One choice on a form."""

    release: Release
    option_id: str
    kind: str  # Empty for a comment with no choice beside it.
    text: str
    seen: int | None


def preview(course: Course, question_id: str, submission_id: str) -> tuple[Student, list[Feedback]]:
    """`student_feedback`, of one submission only."""
    if not (token := releases.released_token(course, question_id, submission_id)):
        raise NotFoundError("This submission is not released")
    (student, works), asked = student_feedback(course, token), (question_id, submission_id)
    return student, [work for work in works if (work.question_id, work.submission_id) == asked]


def record_form(course: Course, token: str, fields: dict[str, str]) -> bool:
    """Records all of a form, or none of it. Repeating a response changes nothing.

    Returns False if a choice was passed over, because the student has chosen since the page loaded.
    """
    with course.writing():
        answers, lost = _answers(course, token, [_Form(fields=fields)])
        if lost:
            raise NotFoundError("This is no longer in your feedback. Load the page again.")
        if not answers:
            raise InputError("Choose Agree, Disagree or a rating first")
        taken = [_record_live(course, answer) for answer in answers]
    return all(taken)


def record_files(course: Course, files: Sequence[tuple[str, IO[bytes]]]) -> Recorded:
    """Records the named `files` that students' pages saved. A bad one does not stop the others.

    A file may come again, or after a later one: it never takes back what was said since.
    """
    count, refused, notes = 0, [], []
    for name, file in files:
        try:
            token, forms, saved = _read_file(file)
            with course.writing():
                answers, lost = _answers(course, token, forms)
                if lost and not answers:
                    raise InputError("None of the feedback that it responds to is in this course")
                new = sum(_record_saved(course, answer, saved) for answer in answers)
        except InputError as error:
            refused.append(f"{name}: {error}")
            continue
        count += new
        if lost:
            notes.append(f"{name}: Left out {counted(lost, 'response')} to feedback that is gone.")
        elif not new:
            notes.append(f"{name}: It has nothing new.")
    return Recorded(count, len(files) - len(refused), refused, notes)


def _read_file(file: IO[bytes]) -> tuple[str, list[_Form], str | None]:
    """A student's token, their forms, and when they saved them, if the file says."""
    if len(content := file.read(_MAX_FILE_BYTES + 1)) > _MAX_FILE_BYTES:
        raise InputError(f"It is larger than {_MAX_FILE_BYTES // 10**6} MB")
    try:
        sent = _FILE.validate_python(json.loads(content))  # This takes UTF-16 too.
        if isinstance(sent, _File1):
            return sent.token, sent.forms, None
        return sent.token, [sent], responses.instant(sent.saved)
    except (ValueError, OverflowError, RecursionError):
        raise InputError("It is not a file of responses that a feedback page saved") from None


def _answers(course: Course, token: str, forms: list[_Form]) -> tuple[list[_Answer], int]:
    """The choices on the forms, and how many more are about nothing that the student was shown."""
    shown = releases.own_releases(course, releases.student_of(course, token))
    answers, lost = [], 0
    for form in forms:
        seen, choices = _choices(form.fields)
        for name, (value, comment) in choices.items():
            field = _FIELD.fullmatch(name)
            allowed = _RATINGS if name.startswith("rating") else (*_STANCES, None)
            if not field or value not in allowed:
                raise InputError(f"The form has no field {name[:40]!r} that takes {value!r:.40}")
            if field["release"]:
                pages = [each for *_, each in shown if each.number == int(field["release"])]
            else:
                pages = [each for *ids, each in shown if ids == [form.q, form.s]]
            option_id = unquote(field["option"] or "")
            release = next((each for each in pages if _source(each, option_id)), None)
            if not release:
                lost += 1
            elif field["option"] is None:
                answers.append(_Answer(release, "", RATE, value or "", seen))
            else:
                comment = disputes.within_limit(comment, "comment")
                answers.append(
                    _Answer(release, option_id, _STANCES.get(value or "", ""), comment, seen)
                )
    return answers, lost


def _choices(fields: dict[str, str]) -> tuple[int | None, dict[str, tuple[str | None, str]]]:
    """A form's "seen", and by each choice's name its value, if it was made, and its comment."""
    seen, choices = None, dict[str, tuple[str | None, str]]()
    for name, value in fields.items():
        if name == "seen" and re.fullmatch(_NUMBER, value):
            seen = int(value)
        elif not name.startswith("comment:"):
            choices[name] = value, fields.get("comment:" + name.removeprefix("agrees:"), "")
        elif value.strip():
            choices.setdefault(name.replace("comment:", "agrees:", 1), (None, value))
    return seen, choices


def _source(release: Release, option_id: str) -> str:
    """Who decided a remark, or with no `option_id` the whole. Empty if there is no such remark."""
    if option_id:
        return (release.remark(option_id) or {}).get("source", "")
    source = release.content["source"]
    return "both" if source == "model" and release.content["labelled"] else source


def _record_live(course: Course, answer: _Answer) -> bool:
    """Records a choice on a live page, unless it would take back one that the page did not show."""
    thread, kind, text = _as_sent(course, answer)
    own = [message for message in thread if message.from_student]
    unseen = [message for message in own if message.number > (answer.seen or 0)]
    # With no "seen", only a comment that nothing has followed is surely a resend.
    if kind != RATE and any(
        m.text == text for m in (thread[-1:] if answer.seen is None else unseen)
    ):
        text = ""
    repeats = any(message.kind == kind for message in unseen)
    may_be_old = repeats or (kind == AGREE and unseen and answer.seen is not None)
    if may_be_old and not text and own[-1].kind != kind:
        return False
    _add(course, answer, own, kind, text, None)
    return True


def _record_saved(course: Course, answer: _Answer, saved: str | None) -> bool:
    """Records a choice in a file, which may say when it was `saved`. Returns whether it was new."""
    thread, kind, text = _as_sent(course, answer)
    own = [message for message in thread if message.from_student]
    if kind != RATE and any(m.text == text and m.number > (answer.seen or 0) for m in own):
        text = ""  # A page keeps its comments, so each file that it saves repeats them.
    if not _outdated(own, kind, text, saved):
        return _add(course, answer, own, kind, text, saved)
    if kind == RATE or not text:
        return False
    # The comment is kept as it was meant, and the student's later word then stands again.
    _write(course, answer, kind, text, saved)
    if (latest := own[-1]).kind != kind:
        unanswered = latest.text if thread[-1] == latest and latest.kind == AGREE else ""
        _write(course, answer, latest.kind, unanswered, latest.written)
    return True


def _as_sent(course: Course, answer: _Answer) -> tuple[list[Message], str, str]:
    """The earlier messages on its subject, its kind and its text.

    A comment alone continues a conversation, with the stance that the student had.
    """
    subject = answer.release.answer, answer.option_id, answer.kind == RATE
    said = responses.read_messages(course, answer.release.key)
    thread = [m for m in said if (m.answer, m.option_id, m.kind == RATE) == subject]
    stances = [message.kind for message in thread if message.from_student]
    if not (answer.kind or stances):
        raise InputError("Choose Agree or Disagree beside each of your comments")
    return thread, answer.kind or stances[-1], answer.text


def _add(
    course: Course, answer: _Answer, own: list[Message], kind: str, text: str, written: str | None
) -> bool:
    """Adds a message after the student's `own`, unless it only repeats their latest."""
    if own and own[-1].kind == kind and text == (own[-1].text if kind == RATE else ""):
        responses.confirm(course, own[-1], written)  # No older file may now overrule it.
        return False
    _write(course, answer, kind, text, written)
    return True


def _write(course: Course, answer: _Answer, kind: str, text: str, written: str | None) -> None:
    release, option_id = answer.release, answer.option_id
    if sum(m.from_student for m in responses.read_messages(course, release.key)) >= MAX_RESPONSES:
        raise InputError(f"A submission takes at most {MAX_RESPONSES} responses")
    source = _source(release, option_id)
    responses.add_message(
        course, release.number, option_id, kind, text, source=source, written=written
    )


def _outdated(earlier: list[Message], kind: str, text: str, saved: str | None) -> bool:
    """Whether the student has spoken since they saved a file."""
    if saved:
        return any(message.written >= saved for message in earlier)
    # A file of version 1 has no time, so it is old if all that it says has been said.
    return any(message.kind == kind and text in ("", message.text) for message in earlier)
