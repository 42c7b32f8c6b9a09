"""What a student reads, and the conversation that follows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MAX_COMMENT = 5_000
"""The characters in a student's comment, or in a reply."""

AGREE, DISAGREE, RATE = "agree", "disagree", "rate"
"""The kinds of message that a student sends."""
REPLY, CLOSE, REOPEN = "reply", "close", "reopen"
"""The kinds that a grader sends. `CLOSE` ends a thread with no reply."""


def named(name: str, key: str) -> str:
    """How a list calls a student's submission.

    >>> named("Ada One", "s01"), named("", "s01")
    ('Ada One (s01)', 's01')
    """
    return f"{name} ({key})" if name and name != key else key


class Remark(NamedTuple):
    """An option that is true. `lines` count from 1. `source` is None in a blind trial."""

    option_id: str
    item: str
    text: str
    points: float
    lines: list[int]
    source: str | None
    tested: bool = False  # Whether the failure of an autograder's test decided it.
    spans: Sequence[Sequence[int]] = ()  # In prose, the start and stop of each marked passage.


class Page(NamedTuple):
    """A submission's result, as both its student's page and every export have it."""

    remarks: list[Remark]
    pending: list[str]  # The names of the options that nobody has decided. They may be true.
    score: float | None  # None while a pending option has points, and if there are no points.
    base_points: float
    has_points: bool  # Whether there is a score to wait for.
    source: str | None  # "human" if a person checked every option, else "model". None in a trial.
    out_of: float | None = None
    adjustment: float = 0.0
    comment: str = ""  # In a grader's own words.
    open: Sequence[str] = ()  # The ids of the pending options.
    labelled: Sequence[str] = ()  # The ids of those that a person decided.

    @property
    def blind(self) -> bool:
        return self.source is None


def page_of(content: Mapping[str, Any]) -> Page:
    """What may be shown of a `Release`'s content."""
    page = Page(**{name: content[name] for name in Page._fields if name in content})
    remarks = [Remark(**remark) for remark in content["remarks"]]
    if content["blind"]:
        # Only the model leaves a score unfinished, and only a person adjusts one or comments.
        remarks = [remark._replace(source=None, tested=False) for remark in remarks]
        return Page(remarks, [], None, page.base_points, True, None, page.out_of)
    return page._replace(remarks=remarks, score=page.score if page.has_points else None)


class Release(NamedTuple):
    """What the submission `key` was shown at one time, of its text `answer`.

    `content` has the fields of `Page` as they are outside a trial, and whether it was `blind`.
    """

    number: int
    key: int
    answer: int
    content: dict[str, Any]

    def remark(self, option_id: str) -> dict[str, Any] | None:
        return next((r for r in self.content["remarks"] if r["option_id"] == option_id), None)


class Message(NamedTuple):
    """One thing said of a `release`, about a remark or, with no `option_id`, about all of it."""

    number: int
    release: int
    answer: int
    option_id: str
    kind: str
    text: str  # A comment, a reply, or a rating's digit.
    grader: str  # Empty in a student's message.
    source: str  # Whose feedback a student spoke of: "human", "model" or "both".
    time: str
    written: str  # When the student last said it, which for a file is before its `time`.

    @property
    def from_student(self) -> bool:
        return self.kind in (AGREE, DISAGREE, RATE)

    @property
    def needs_answer(self) -> bool:
        return self.kind in (DISAGREE, REOPEN) or (self.kind == AGREE and bool(self.text))


class Thread(NamedTuple):
    """All that was said of one remark on one text. A later release of that text continues it."""

    submission_id: str
    name: str  # The student's, if it is known.
    option_id: str  # Empty for the feedback as a whole.
    remark: str  # The words that the student saw last.
    lines: list[int]
    answer: int  # The number of the text, which is not the submission's if they have resubmitted.
    text: str
    messages: list[Message]
    spans: Sequence[Sequence[int]] = ()

    @property
    def student(self) -> str:
        return named(self.name, self.submission_id)

    @property
    def last(self) -> int:
        """The latest message's number. It names the thread, and how much of it a grader saw."""
        return self.messages[-1].number

    @property
    def waiting(self) -> bool:
        return self.messages[-1].needs_answer

    @property
    def disputed(self) -> bool:
        """Whether the student has ever done more than agree."""
        return any(message.needs_answer for message in self.messages)

    @property
    def agrees(self) -> bool:
        """Whether the student's latest word is that they agree."""
        return next(each for each in reversed(self.messages) if each.from_student).kind == AGREE


class Feedback(NamedTuple):
    """One released submission, with the fields of its `Page` from `remarks` to `comment`."""

    question_id: str
    submission_id: str
    prompt: str
    language: str
    text: str
    release: int
    answer: int
    remarks: list[Remark]
    pending: list[str]
    score: float | None
    base_points: float
    has_points: bool
    source: str | None
    out_of: float | None = None
    adjustment: float = 0.0
    comment: str = ""
    threads: Sequence[Thread] = ()  # Those on an earlier text too.
    rating: int | None = None

    @property
    def last(self) -> int:
        """The number of the latest message in its `threads`, or 0."""
        return max((thread.last for thread in self.threads), default=0)
