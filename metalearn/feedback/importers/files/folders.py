"""Whose files are whose in a folder or zip: an LMS's download, nbgrader's, or plain."""

import collections
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from metalearn._io.archives import Entry
from metalearn.errors import InputError, check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.files import attempts, canvas, moodle, selection
from metalearn.feedback.importers.files.submitters import METADATA, read_metadata, submitters
from metalearn.feedback.importers.files.texts import TextReader, with_files, with_own_prose
from metalearn.feedback.importers.languages import commonest_language, language_of_texts, suffix
from metalearn.feedback.importers.notes import listed, note
from metalearn.feedback.records.uploads import Known, Person, Upload, Work

_GRADESCOPE = re.compile(r"submission_(\d+)|(\d+)\.pdf")
_NBGRADER = "nbgrader's submissions"


class FileChoices(NamedTuple):
    """What the instructor has said of students' files. `patterns` pick those that count."""

    language: str | None
    encoding: str
    patterns: Sequence[str]
    known: Known
    starter: Sequence[Entry] = ()


class _Claim(NamedTuple):
    """A submission, and one of its files if it has any. Without a question, it is the file's."""

    work: Work
    entry: Entry | None = None
    question_id: str = ""


_Rule = Callable[[Entry], _Claim | None]


def read_files(source: str, entries: list[Entry], stem: str, choices: FileChoices) -> list[Upload]:
    """A submission for each student, with the text of their answer's files."""
    entries, environments = selection.without_environments(entries)
    entries, wrapper, lists = _unwrap(entries, stem, choices)
    form, rule, known = _recognise(source, entries, wrapper, choices)
    claims = [(entry, rule(entry)) for entry in entries]
    left = (entry.name for entry, claim in claims if claim is None and entry.is_file)
    notes = (
        f"Read as {form}.",
        *note("Left out", (name for name in left if name != METADATA)),
        *note("Left out for being about the class, and no student's work", lists),
        *note("Python environments, left out", environments),
    )
    questions: dict[str, dict[str, tuple[Work, list[Entry]]]] = {}
    for claim in (*map(_Claim, known), *(claim for _, claim in claims if claim)):
        students = questions.setdefault(claim.question_id or stem, {})
        _, files = students.setdefault(claim.work.submission_id, (claim.work, []))
        files += [claim.entry] if claim.entry else []
    check_limit(source, len(questions), limits.MAX_QUESTIONS, "questions")
    reader = TextReader(source, choices.encoding)
    handed_out, _ = selection.without_environments(list(choices.starter))
    starter = {reader.read(entry).content for entry in reader.unpacked(handed_out)}
    uploads = (
        _upload(key, list(students.values()), reader, choices, starter, form == _NBGRADER)
        for key, students in questions.items()
    )
    return [upload._replace(notes=notes + upload.notes) for upload in uploads]


def _upload(
    question_id: str,
    students: list[tuple[Work, list[Entry]]],
    reader: TextReader,
    choices: FileChoices,
    starter: set[tuple],
    only_source: bool,
) -> Upload:
    handed_out = selection.handed_out([entries for _, entries in students])
    read, left, reader.undecoded = [], dict[str, None](), []
    unchanged, details = dict[str, None](), []
    for each, entries in students:
        own = reader.unpacked(entries)
        taken = selection.answer_files(own, choices.patterns, handed_out, only_source)
        if len(taken) < len(own):
            names = {entry.name for entry in taken}
            left |= dict.fromkeys(entry.name for entry in own if entry.name not in names)
        files = [reader.read(entry) for entry in taken]
        read.append([f for f in files if f.content not in starter] if starter else files)
        unchanged |= dict.fromkeys(f.name for f in files if starter and f.content in starter)
        each = each._replace(whole=whole) if (whole := reader.whole(own, files)) else each
        details.append((each, "only starter code" if files else "no files"))
    if choices.patterns and not (any(read) or unchanged):
        raise InputError(f"No student's file fits --files. {reader.source} has {listed(left)}")
    read = with_own_prose(read)
    language = (
        choices.language
        or commonest_language((file.language for file in own if file.text) for own in read)
        or language_of_texts([file.text for own in read for file in own if file.text])
    )
    work = tuple(
        with_files(w, own, language, lack) for (w, lack), own in zip(details, read, strict=True)
    )
    notes = note("Not part of the answers, unless --files names them", left)
    notes += note("Starter code, set aside where it is unchanged", unchanged)
    if starter and not unchanged:
        notes += ("No student has a file of the starter code unchanged.",)
    copies = collections.Counter((f.name, f.text) for own in read if own[1:] for f in own if f.text)
    notes += note(
        "The same for most of the class. If you handed them out, set them aside with --starter",
        (name for (name, _), count in copies.items() if count > max(2, len(read) // 2)),
    )
    notes += note(
        "In another encoding. To read them, give --encoding a value such as cp1252",
        reader.undecoded,
    )
    if partly := sum(bool(each.originals and each.text) for each in work):
        notes += (
            f"{partly:,} answers have a file that cannot be read beside their text, so a person "
            "must grade them. If that file does not count, name those that do with --files.",
        )
    return Upload(question_id, work, language=language, notes=notes)


def _unwrap(
    entries: list[Entry], wrapper: str, choices: FileChoices
) -> tuple[list[Entry], str, list[str]]:
    """The entries without the folders that hold them all and without lists of the class.

    Also returns the innermost of those folders, and the lists' names.
    """
    lists: list[str] = []
    while True:
        names = {entry.name for entry in selection.class_lists(entries, choices.encoding)}
        entries, lists = [e for e in entries if e.name not in names], lists + sorted(names)
        if len({entry.parts[0] for entry in entries}) != 1:
            return entries, wrapper, lists
        top, inner = entries[0].parts[0], [e.below(1) for e in entries if len(e.parts) > 1]
        is_named = _GRADESCOPE.fullmatch(top) or attempts.BRIGHTSPACE.fullmatch(top)
        is_known = top in choices.known.ids or _logins(top, choices.known)
        is_student = is_known or is_named or moodle.reading(top)
        if not inner or wrapper == "submitted" or is_student:
            return entries, wrapper, lists
        entries, wrapper = inner, top


def _recognise(
    source: str, entries: list[Entry], wrapper: str, choices: FileChoices
) -> tuple[str, _Rule, list[Work]]:
    """The form's name, the rule that gives each file its owner, and the submissions it lists."""
    tops, known = list(dict.fromkeys(entry.parts[0] for entry in entries)), choices.known
    if metadata := next((entry for entry in entries if entry.name == METADATA), None):
        records = read_metadata(f"{source}/{METADATA}", metadata, ":submitters").items()
        work = [_submission(gradescope_id(key) or key, submitters(each)) for key, each in records]
        return "Gradescope's submissions", _gradescope, work
    files = [entry for entry in entries if entry.is_file]
    folders = {entry.parts[0] for entry in entries if len(entry.parts) > 1 or not entry.is_file}
    if _is_majority((top in folders and gradescope_id(top) for top in tops), len(tops)):
        return "Gradescope's submissions", _gradescope, []
    if _is_majority(map(moodle.reading, tops), len(tops)):
        participants = moodle.read_names(tops, known.names)
        return "Moodle's submissions", functools.partial(_moodle, participants), []
    if _is_majority(map(attempts.BLACKBOARD.fullmatch, tops), len(tops)):
        last = attempts.blackboard(source, entries, choices.encoding)
        return "Blackboard's submissions", functools.partial(_attempt, last), []
    named = [top for top in tops if top != "index.html"]
    if _is_majority(map(attempts.BRIGHTSPACE.fullmatch, named), len(named)):
        last = attempts.brightspace(source, entries)
        return "Brightspace's submissions", functools.partial(_attempt, last), []
    if canvas.is_download(names := {top: canvas.readings(top) for top in tops}, known.ids):
        users = canvas.choose(source, names, known.ids)
        return "Canvas's submissions", functools.partial(_canvas, users), []
    if any(entry.parts[0] == "submitted" and len(entry.parts) > 3 for entry in files):
        return _NBGRADER, _nbgrader_course, []
    if wrapper == "submitted" and _is_majority((len(e.parts) > 2 for e in files), len(files)):
        return _NBGRADER, _nbgrader, []
    starts = collections.Counter(start for top in folders for start in _logins(top, known))
    if starts and 2 * (commonest := starts.most_common(1)[0])[1] > len(folders) and commonest[0]:
        return "GitHub Classroom's repositories", functools.partial(_plain, commonest[0]), []
    return "a file or a folder for each student", functools.partial(_plain, ""), []


def _logins(name: str, known: Known) -> list[str]:
    """Each start that leaves a known login of a name such as `<assignment>-<login>`."""
    ends = [0, *(i + 1 for i, letter in enumerate(name) if letter == "-")] if known.logins else []
    return [name[:end] for end in ends if name[end:].casefold() in known.logins]


def _is_majority(matches: Iterable[object], total: int) -> bool:
    return 2 * sum(map(bool, matches)) > total


def _inside(entry: Entry, levels: int) -> Entry | None:
    """A file, named from below the student's folder if it is in one."""
    return entry.below(min(levels, len(entry.parts) - 1)) if entry.is_file else None


def gradescope_id(name: str) -> str:
    """The submission's id in the name of a file or folder from Gradescope, or ""."""
    match = _GRADESCOPE.fullmatch(name)
    return match[1] or match[2] if match else ""


def _submission(key: str, people: Sequence[Person] = ()) -> Work:
    one, *others = people or [Person()]
    return Work(key, "", *one[:3], partners=tuple(others), lms_ids={"gradescope": key})


def _gradescope(entry: Entry) -> _Claim | None:
    key = gradescope_id(entry.parts[0])
    return _Claim(_submission(key), _inside(entry, 1)) if key else None


def _moodle(names: dict[str, moodle.MoodleName], entry: Entry) -> _Claim | None:
    if not (found := names.get(entry.parts[0])):
        return None
    name, number, file = found
    own = entry._replace(parts=(file,)) if file and len(entry.parts) == 1 else entry
    ids = {"moodle_group" if found.is_group else "moodle": number}
    return _Claim(Work(number or name, "", name=name, lms_ids=ids), _inside(own, 1))


def _canvas(names: dict[str, canvas.CanvasName], entry: Entry) -> _Claim | None:
    if not entry.is_file or not (found := names.get(entry.parts[0])):
        return None
    ids = {"canvas": found.user, "canvas_attachment": found.attachment}
    work = Work(found.user, "", name=found.name, notes=("late",) * found.late, lms_ids=ids)
    return _Claim(work, entry._replace(parts=(found.file, *entry.parts[1:])))


def _attempt(last: dict[str, attempts.Attempt], entry: Entry) -> _Claim | None:
    if not (found := last.get(entry.parts[0])):
        return None
    if found.file:
        own = entry._replace(parts=(found.file, *entry.parts[1:])) if entry.is_file else None
    else:  # It is in an attempt's folder, or is a receipt.
        own = _inside(entry, 1) if len(entry.parts) > 1 else found.typed
    return _Claim(found.work, own, found.assignment)


def _nbgrader(entry: Entry) -> _Claim | None:
    if len(entry.parts) < (3 if entry.is_file else 2):
        return None
    student, assignment, *rest = entry.parts
    stamp = len(rest) == 1 and rest[0] in ("timestamp.txt", "submission_secret.txt")
    return _Claim(Work(student, "", student), None if stamp else _inside(entry, 2), assignment)


def _nbgrader_course(entry: Entry) -> _Claim | None:
    return _nbgrader(entry.below(1)) if entry.parts[0] == "submitted" else None


def _plain(start: str, entry: Entry) -> _Claim:
    top = entry.parts[0].removeprefix(start)
    end = len(suffix(top)) if entry.is_file and len(entry.parts) == 1 else 0
    return _Claim(Work(top[: len(top) - end], ""), _inside(entry, 1))
