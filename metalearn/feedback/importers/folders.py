"""Whose files are whose in a folder or zip: Gradescope, Canvas, Moodle, nbgrader, or plain."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from metalearn.feedback.importers import limits
from metalearn.feedback.importers.languages import language_of_files, language_of_texts
from metalearn.feedback.importers.notes import note
from metalearn.feedback.importers.submitters import METADATA, read_submitters
from metalearn.feedback.importers.texts import TextReader, with_files
from metalearn.feedback.importers.trees import Entry
from metalearn.feedback.records import Upload, Work

_GRADESCOPE = re.compile(r"submission_(\d+)|(\d+)\.pdf")
_MOODLE = re.compile(r"(.*?)_(\d+)_assignsubmission_(?:file|onlinetext)(?:_(.*))?")
_CANVAS = re.compile(
    r"(?:(?:LATE_)?(?P<anonymous>anon_[A-Za-z0-9]+)(?:_LATE)?"
    r"|(?P<name>[^_]*(?:_[^_\d]+)*?)(?:_LATE)?_(?P<id>\d+))"
    r"_(?:\d+_(?P<file>.+)|(?P<entry>(?:text|link)\.html))"
)


class _Claim(NamedTuple):
    """A submission, and one of its files if it has any. Without a question, it is the file's."""

    work: Work
    entry: Entry | None = None
    question_id: str = ""


_Rule = Callable[[Entry], _Claim | None]


def read_files(
    source: str, entries: list[Entry], stem: str, language: str | None, encoding: str
) -> list[Upload]:
    """A submission for each student, with the text of all their files."""
    entries, wrapper = _unwrap(entries, stem)
    form, rule, known = _recognise(source, entries, wrapper)
    claims = [(entry, rule(entry)) for entry in entries]
    left = (entry.name for entry, claim in claims if claim is None and entry.read)
    notes = (f"Read as {form}.", *note("Left out", (name for name in left if name != METADATA)))
    questions: dict[str, dict[str, tuple[Work, list[Entry]]]] = {}
    for claim in (*map(_Claim, known), *(claim for _, claim in claims if claim)):
        students = questions.setdefault(claim.question_id or stem, {})
        _, files = students.setdefault(claim.work.submission_id, (claim.work, []))
        files += [claim.entry] if claim.entry else []
    limits.check(source, len(questions), limits.MAX_QUESTIONS, "questions")
    reader = TextReader(source, encoding)
    return [
        _upload(question_id, students.values(), reader, language, notes)
        for question_id, students in questions.items()
    ]


def _upload(
    question_id: str,
    students: Iterable[tuple[Work, list[Entry]]],
    reader: TextReader,
    language: str | None,
    notes: tuple[str, ...],
) -> Upload:
    read = [(work, reader.read(entries)) for work, entries in students]
    files = [file for _, own in read for file in own if file.text]
    language = (
        language
        or language_of_files(file.name for file in files)
        or language_of_texts([file.text or "" for file in files])
    )
    work = tuple(with_files(work, own, language) for work, own in read)
    return Upload(question_id, work, language=language, notes=notes)


def _unwrap(entries: list[Entry], wrapper: str) -> tuple[list[Entry], str]:
    """The entries without the folders that hold them all, and the innermost one's name."""
    while len({entry.parts[0] for entry in entries}) == 1:
        top, inner = entries[0].parts[0], [e.below(1) for e in entries if len(e.parts) > 1]
        if not inner or wrapper == "submitted" or _GRADESCOPE.fullmatch(top) or _MOODLE.match(top):
            break
        entries, wrapper = inner, top
    return entries, wrapper


def _recognise(source: str, entries: list[Entry], wrapper: str) -> tuple[str, _Rule, list[Work]]:
    """The form's name, the rule that gives each file its owner, and the submissions it lists."""
    tops = {entry.parts[0] for entry in entries}
    if metadata := next((entry for entry in entries if entry.name == METADATA), None):
        submitters = read_submitters(f"{source}/{METADATA}", metadata).items()
        known = [Work(_gradescope_id(key) or key, "", *person) for key, person in submitters]
        return "Gradescope's submissions", _gradescope, known
    files = [entry for entry in entries if entry.read]
    folders = {entry.parts[0] for entry in entries if len(entry.parts) > 1 or not entry.read}
    if _most((top in folders and _gradescope_id(top) for top in tops), len(tops)):
        return "Gradescope's submissions", _gradescope, []
    if _most(map(_MOODLE.fullmatch, tops), len(tops)):
        return "Moodle's submissions", _moodle, []
    # Files such as hw_1_0042_answer.py fit Canvas's pattern, but would all be one student's.
    owned = {(c.work.submission_id, c.entry.parts) for c in map(_canvas, files) if c and c.entry}
    if _most(owned, len(files)):
        return "Canvas's submissions", _canvas, []
    if any(entry.parts[0] == "submitted" and len(entry.parts) > 3 for entry in files):
        return "nbgrader's submissions", _nbgrader_course, []
    if wrapper == "submitted" and _most((len(entry.parts) > 2 for entry in files), len(files)):
        return "nbgrader's submissions", _nbgrader, []
    return "a file or a folder for each student", _plain, []


def _most(matches: Iterable[object], total: int) -> bool:
    return 2 * sum(map(bool, matches)) > total


def _inside(entry: Entry, levels: int) -> Entry | None:
    """A file, named from below the student's folder if it is in one."""
    return entry.below(min(levels, len(entry.parts) - 1)) if entry.read else None


def _gradescope_id(name: str) -> str:
    match = _GRADESCOPE.fullmatch(name)
    return match[1] or match[2] if match else ""


def _gradescope(entry: Entry) -> _Claim | None:
    submission_id = _gradescope_id(entry.parts[0])
    return _Claim(Work(submission_id, ""), _inside(entry, 1)) if submission_id else None


def _moodle(entry: Entry) -> _Claim | None:
    if not (match := _MOODLE.fullmatch(entry.parts[0])):
        return None
    name, participant, file = match.groups()
    own = entry._replace(parts=(file,)) if file and len(entry.parts) == 1 else entry
    return _Claim(Work(participant, "", name=name), _inside(own, 1))


def _canvas(entry: Entry) -> _Claim | None:
    if not entry.read or not (match := _CANVAS.fullmatch(entry.parts[0])):
        return None
    part = "file" if match["file"] else "entry"
    late = "LATE" in entry.parts[0][: match.start(part)].split("_")
    name = "" if match["name"] in (None, "LATE") else match["name"]
    work = Work(match["id"] or match["anonymous"], "", name=name, notes=("late",) * late)
    return _Claim(work, entry._replace(parts=(match[part], *entry.parts[1:])))


def _nbgrader(entry: Entry) -> _Claim | None:
    if len(entry.parts) < (3 if entry.read else 2):
        return None
    student, assignment, *rest = entry.parts
    stamp = len(rest) == 1 and rest[0] in ("timestamp.txt", "submission_secret.txt")
    return _Claim(Work(student, "", student), None if stamp else _inside(entry, 2), assignment)


def _nbgrader_course(entry: Entry) -> _Claim | None:
    return _nbgrader(entry.below(1)) if entry.parts[0] == "submitted" else None


def _plain(entry: Entry) -> _Claim:
    top = entry.parts[0]
    loose = entry.read and len(entry.parts) == 1
    return _Claim(Work(PurePosixPath(top).stem if loose else top, ""), _inside(entry, 1))
