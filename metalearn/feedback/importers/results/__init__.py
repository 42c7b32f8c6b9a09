"""Reads what autograders wrote. Nothing is run."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from xml.etree import ElementTree

from metalearn._io.archives import Entry, file_entry, open_entries
from metalearn._io.tables import TABLE_SUFFIXES
from metalearn._io.text import decode_text
from metalearn.errors import InputError
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.files import attempts, canvas, moodle
from metalearn.feedback.importers.files.submitters import METADATA, read_metadata, submitters
from metalearn.feedback.importers.languages import CODE_SUFFIXES, suffix
from metalearn.feedback.importers.notes import listed, note
from metalearn.feedback.importers.results import check50, gradescope, junit, sheets
from metalearn.feedback.importers.results.values import without_mix_ups
from metalearn.feedback.importers.uploads import checked_path
from metalearn.feedback.records.uploads import Results

_AFFIX = re.compile(
    r"^(?:results?|report|junit|test|check50)[_-]|[_.-](?:results?|report|junit|check50)$", re.I
)
_REPORTS = ".json", ".xml"
_SUFFIXES = {*_REPORTS, *CODE_SUFFIXES, ".zip", ".txt", ".md", ".pdf", ".docx", ".html"}
"""Those of a file that is named after a student. Any other dot is part of the id."""
_Found = tuple[list[Results], tuple[str, ...]]


def read_result_files(
    path: str | os.PathLike[str], question: str, tests: Sequence[str] | None, encoding: str
) -> _Found:
    """The results in a file, a folder or a zip, and sentences on what was left out."""
    path, tests = checked_path(path, encoding), [tests] if isinstance(tests, str) else tests
    of_sheet = functools.partial(sheets.read_sheet, question=question, tests=tests)
    if path.is_dir() or suffix(path.name) == ".zip":
        with open_entries(path, str(path)) as entries:
            files = [entry for entry in entries if entry.is_file]
            found, notes = _read(str(path), files, path.stem, encoding, of_sheet)
    elif path.is_file():
        files, folder = [file_entry(path, path.name)], path.resolve().parent.name
        found, notes = _read(str(path), files, folder, encoding, of_sheet)
    else:
        raise InputError(f"{path} is neither a file nor a folder")
    if all(each.tool == sheets.TOOL for each in found):
        return found, notes
    if tests is not None:
        raise InputError(f"--tests names the columns of a sheet, which {path} is not")
    return without_mix_ups(found), notes


def id_forms(name: str) -> Iterator[str]:
    """The ids that the name of a file or folder may hold, the most literal first."""
    yield from (name, _stem(name), _AFFIX.sub("", _stem(name)))
    yield from (reading.user for reading in canvas.readings(name)[:1])
    if found := moodle.reading(name):
        yield found.number or found.name
    if match := attempts.BRIGHTSPACE.fullmatch(name):
        yield match[1]
    if match := attempts.BLACKBOARD.fullmatch(name):
        yield match[1].partition("_")[2]


def has_affix(name: str) -> bool:
    """Whether the name is like `test_1.xml`, where "1" may be a student's id or a test's number."""
    return bool(_AFFIX.search(_stem(name)))


def _stem(name: str) -> str:
    return name[: -len(suffix(name))] if suffix(name) in _SUFFIXES else name


def _only(source: str, entries: list[Entry]) -> Entry:
    if len(entries) > 1:
        names = listed([entry.name for entry in entries])
        raise InputError(f"{source} has several sets of results: {names}. Import one at a time.")
    return entries[0]


def _read(
    source: str, files: list[Entry], folder: str, encoding: str, of_sheet: Callable[..., _Found]
) -> _Found:
    # In an export, every other file is a student's own, and so proves nothing.
    if exports := {entry.parts[:-1]: entry for entry in files if entry.parts[-1] == METADATA}:
        outer = [
            e for at, e in exports.items() if not any(at[:i] in exports for i in range(len(at)))
        ]
        return _of_export(source, _only(source, outer))
    found, faulty = [], []
    for entry in files:
        try:
            if own := _of_file(entry, encoding):
                found.append(own._replace(path=(folder, *entry.parts)))
        except (ValueError, ElementTree.ParseError, RecursionError, LookupError) as error:
            faulty.append(f"{entry.name}: {error}")
    tables = [entry for entry in files if suffix(entry.name) in TABLE_SUFFIXES]
    notes = note("Could not be read", faulty)
    if found:
        taken = {each.place for each in found}
        other = (entry.name for entry in files if entry.name not in taken)
        unread = (name for name in other if suffix(name) in (*_REPORTS, *TABLE_SUFFIXES))
        return found, notes + note("Left out", unread)
    if tables := [e for e in tables if len(tables) == 1 or e.parts[-1] == "final_grades.csv"]:
        return of_sheet(source, _only(source, tables), encoding)
    raise InputError(
        f"{source} has no results that can be read: results.json, JUnit XML, check50's JSON, "
        f"Gradescope's export or one sheet of numbers. {notes[0] if notes else ''}".strip()
    )


def _of_file(entry: Entry, encoding: str) -> Results | None:
    if (kind := suffix(entry.name)) not in _REPORTS:
        return None
    content = entry.content(entry.name, limits.MAX_FILE_BYTES)
    if kind == ".xml":
        tool, tests = "JUnit XML", junit.read_tests(content)
    elif check50.is_report(
        report := json.loads(decode_text("the file", content, encoding), strict=False)
    ):
        tool, tests = "check50", check50.read_tests(report)
    else:
        tool, tests = gradescope.TOOL, gradescope.read_tests(report)
    return Results(entry.name, tool, tests) if tests else None


def _of_export(source: str, metadata: Entry) -> _Found:
    records = read_metadata(f"{source}/{metadata.name}", metadata, ":submitters", ":results")
    found, lacking = [], []
    for folder, record in records.items():
        people = submitters(record)
        ids = folder, *(key for p in people for key in (p.student_id, p.email) if key)
        if tests := gradescope.read_tests(record.get(":results")):
            found.append(Results(folder, gradescope.TOOL, tests, ids))
        else:
            lacking.append(folder)
    if not found:
        raise InputError(f"{source} has no autograder's results for {listed(lacking) or 'anyone'}")
    return found, note("Without results in the export", lacking)
