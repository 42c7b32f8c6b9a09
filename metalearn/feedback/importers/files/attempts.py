"""The downloads of Blackboard and Brightspace, which have each attempt under its time."""

import contextlib
import datetime
import io
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from metalearn._io.archives import Entry
from metalearn._io.text import decode_text
from metalearn.errors import InputError
from metalearn.feedback.importers import limits
from metalearn.feedback.records.uploads import Work

BLACKBOARD = re.compile(
    r"(.+_.+?)_(?i:attempt|intento|poging|tentativ[aeo]|versuch)_(\d{4}(?:-\d\d){5})(?:_(.+)|\.txt)"
)
BRIGHTSPACE = re.compile(r"(\d+)-\d+ ?- (.+?) ?- ((?:(?!- ).)*\b20\d\d\b(?:(?! - ).)+)(?: - (.+))?")

_SENDER = re.compile(r"[^:\n]+: *(.*?)(?: \(([^()\n]+)\))? *\n")
_TYPED = re.compile(r"^Submission Field:\n(.*?)\s*^Comments:\n", re.DOTALL | re.MULTILINE)
_NOT_TYPED = "There is no student submission text data"
_TIME = re.compile(r"(.*?20\d\d(?:-\d\d-\d\d)?)[ ,]+(\d?\d)[:_.h]?(\d\d)\s*([AP]M)?")
_DATES = "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%Y-%m-%d"


class Attempt(NamedTuple):
    """What a file or folder belongs to. `file` is the student's own name for it, if it is one."""

    work: Work
    time: str  # Digits that rise with it, or else as it is written.
    file: str = ""
    typed: Entry | None = None  # In place of a receipt, the answer that was typed into the form.
    assignment: str = ""


def blackboard(source: str, entries: Sequence[Entry], encoding: str) -> dict[str, Attempt]:
    """The last attempts among files named `<assignment>_<user>_attempt_<time>[_<file>]`."""
    names = {e.parts[0]: (e, found) for e in entries if (found := BLACKBOARD.fullmatch(e.parts[0]))}
    receipts = {top: _text(entry, encoding) for top, (entry, m) in names.items() if not m[3]}
    senders = {names[top][1][1]: _SENDER.match(text) for top, text in receipts.items()}
    attempts, with_files = {}, {m.group(1, 2) for _, m in names.values() if m[3]}
    for top, (entry, found) in names.items():
        stem, sender = found[1], senders.get(found[1])
        # Both parts may have an underscore. The receipt has the user, or else the group.
        user = sender[2] or sender[1] if sender else ""
        if not stem.endswith(f"_{user}"):
            user = stem.partition("_")[2]
            if "_" in user:
                raise InputError(
                    f"{source}: {top!r} is from Blackboard, and its user name is unclear without "
                    "its receipt. Import the download with its .txt files."
                )
        time, typed = found[2].replace("-", ""), _TYPED.search(receipts.get(top, ""))
        work = Work(user, "", name=sender[1] if sender else "", lms_ids={"attempt": time})
        text = typed[1].encode() if typed and _NOT_TYPED not in typed[1] else b""
        if not typed and found.group(1, 2) not in with_files:  # A receipt in another language.
            text = receipts[top].partition("\n\n")[2].encode()
        kind = "typed.html" if text.lstrip().startswith(b"<") else "typed.txt"
        own = entry._replace(parts=(kind,), size=len(text), open=partial(io.BytesIO, text))
        assignment = stem[: -len(user) - 1]
        attempts[top] = Attempt(work, time, found[3] or "", own if text else None, assignment)
    return _last(source, attempts)


def brightspace(source: str, entries: Sequence[Entry]) -> dict[str, Attempt]:
    """The last attempts among those named `<user>-<folder> - <name> - <time>[ - <file>]`."""
    attempts = {}
    for top in dict.fromkeys(entry.parts[0] for entry in entries):
        if found := BRIGHTSPACE.fullmatch(top):
            user, name, time = found[1], found[2].rpartition(" - ")[2], _digits(found[3])
            work = Work(user, "", name=name, lms_ids={"brightspace": user, "attempt": time})
            folder = top.partition("-")[2].split("-")[0].strip()
            attempts[top] = Attempt(work, time, found[4] or "", assignment=folder)
    return _last(source, attempts)


def _last(source: str, attempts: dict[str, Attempt]) -> dict[str, Attempt]:
    """Each student's last attempt. Its `assignment` stays only if there are several."""
    times: dict[tuple[str, str], set[str]] = {}
    for each in attempts.values():
        times.setdefault((each.assignment, each.work.submission_id), set()).add(each.time)
    several, last = len({assignment for assignment, _ in times}) > 1, {}
    for top, each in attempts.items():
        own = times[each.assignment, each.work.submission_id]
        if len(own) > 1 and not each.time.isdecimal():
            raise InputError(
                f"{source}: {each.work.name} has several attempts, and the time in {top!r} cannot "
                "be read. Delete the earlier ones, or download them in English."
            )
        if each.time == max(own):
            work = each.work._replace(notes=("last of several attempts",) * (len(own) > 1))
            last[top] = each._replace(work=work, assignment=each.assignment * several)
    return last


def _digits(written: str) -> str:
    """A time as Brightspace writes it in English, as digits. Any other stays as it is.

    >>> _digits("Mar 1, 2026 905 PM"), _digits("1 March 2026 12_05 AM")
    ('202603012105', '202603010005')
    """
    if found := _TIME.fullmatch(written.upper().replace("SEPT ", "SEP ")):
        day, hour = re.sub("[.,]", "", found[1]), int(found[2])
        hour = hour % 12 + 12 * (found[4] == "PM") if found[4] else hour
        for form in _DATES:
            with contextlib.suppress(ValueError):
                return f"{datetime.datetime.strptime(day, form):%Y%m%d}{hour:02}{found[3]}"
    return written


def _text(entry: Entry, encoding: str) -> str:
    content = entry.content(entry.name, limits.MAX_FILE_BYTES)
    return decode_text(entry.name, content, encoding, "give --encoding a value such as cp1252")
