"""A question's distinct texts during an import: which are one, and which stand alone."""

import hashlib
from typing import NamedTuple

from metalearn.feedback.records.uploads import Original, Work
from metalearn.feedback.store import intake, submissions, tables
from metalearn.feedback.store.intake import Text
from metalearn.feedback.workflow import Course
from metalearn.prototransformer.code import syntax

MAX_READ_BYTES = 256_000
"""A longer answer is kept and shown, and left to a person. No byte makes more than one token."""

_HASH_BYTES = 32
_PARSED_ANSWERS, _PARSED_CHARACTERS = 2_000, 3_000_000
"""Parsing is most of a large import's time, so past both it waits until an answer is opened."""


def fingerprint(text: str, originals: tuple[Original, ...] = ()) -> bytes:
    """Equal for two answers that differ in nothing but the white space at their end."""
    files = b"".join(b"\0" + original.digest for original in originals)
    return hashlib.sha256(text.rstrip().encode() + files).digest()


def is_blank(work: Work) -> bool:
    return not (work.originals or (work.text or "").strip())


class Seal(NamedTuple):
    """What tells answers apart: the `fingerprint` of the text, and `Work.whole`."""

    text: bytes
    whole: bytes = b""


def seal_of(stored: Text) -> Seal | None:
    """None while only its marks are known."""
    if stored.digest and len(stored.digest) > _HASH_BYTES:
        whole = stored.digest[_HASH_BYTES : 2 * _HASH_BYTES]
        return Seal(stored.digest[:_HASH_BYTES], whole if len(whole) == _HASH_BYTES else b"")
    return None if stored.text is None else Seal(fingerprint(stored.text))


class Answers:
    """Submissions with one `Seal` are one answer, and share labels. Empty and unreadable never do.

    An answer's digest is its seal, followed by its own number if it stands alone.
    """

    def __init__(self, course: Course, question_id: str) -> None:
        self.course, self.question_id = course, question_id
        self.stored = intake.read_texts(course, question_id)
        self.seals = {key: seal_of(text) for key, text in self.stored.items()}
        self._next = tables.next_number(course, "answers")
        self._shared = {
            seal: key
            for key, seal in reversed(self.seals.items())
            if seal and not self.stands_alone(key)
        }
        self._new: list[tuple[int, Text, str]] = []
        self._originals: list[tuple[int, Original]] = []
        self._characters = 0

    def fingerprint(self, answer: int) -> bytes | None:
        """None while only its marks are known."""
        return seal.text if (seal := self.seals[answer]) else None

    def stands_alone(self, answer: int) -> bool:
        size = len(self.stored[answer].digest or b"")
        return size > _HASH_BYTES and size % _HASH_BYTES > 0

    def has_content(self, answer: int) -> bool:
        return self.fingerprint(answer) not in (None, fingerprint(""))

    def add(self, work: Work, seal: Seal | None, language: str) -> int:
        """The number of the answer that has the work's `seal`, or of one without text."""
        alone = bool(work.originals) or is_blank(work)
        if seal and not alone and seal in self._shared:
            return self._shared[seal]
        key, self._next = self._next, self._next + 1
        if seal and not alone:
            self._shared[seal] = key
        digest = b"".join(seal) + key.to_bytes(8) * alone if seal else None
        self.stored[key], self.seals[key] = Text(digest, work.text if seal else None), seal
        note = self._note(work, language) if seal else submissions.NO_TEXT
        self._new.append((key, self.stored[key], note))
        self._originals += [(key, original) for original in work.originals if seal]
        return key

    def save(self) -> None:
        intake.add_texts(self.course, self.question_id, self._new)
        intake.add_originals(self.course, self._originals)

    def _note(self, work: Work, language: str) -> str:
        text = work.text or ""
        if work.originals:
            return submissions.UNREADABLE
        if len(text.encode()) > MAX_READ_BYTES:
            return submissions.TOO_LONG
        if not text.strip():
            return submissions.EMPTY
        self._characters += len(text)
        is_large = len(self._new) >= _PARSED_ANSWERS and self._characters > _PARSED_CHARACTERS
        if is_large and language in syntax.LANGUAGES:
            return submissions.UNPARSED
        return submissions.syntax_note(text, language)
