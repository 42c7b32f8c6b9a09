"""Recognises the form of a file or folder, and applies the instructor's choices to it."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from metalearn._io.archives import Entry, file_entry, open_entries
from metalearn._io.cells import column_key
from metalearn._io.tables import MAX_SHEET_BYTES, TABLE_SUFFIXES, Table, TableSpec, read_tables
from metalearn.errors import InputError, as_input_error, check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.columns import NONE, SheetChoices
from metalearn.feedback.importers.evaluations import is_evaluations, read_evaluations
from metalearn.feedback.importers.files.folders import FileChoices, read_files
from metalearn.feedback.importers.languages import language_named, suffix
from metalearn.feedback.importers.notes import listed, note
from metalearn.feedback.importers.quizzes import is_quiz, read_quiz
from metalearn.feedback.importers.sheets import read_sheets
from metalearn.feedback.records.columns import ANY_ID, moodle_headers
from metalearn.feedback.records.rubrics import RubricOption
from metalearn.feedback.records.uploads import Known, Upload

GRADED_WORK_FILES = ("questions.jsonl", "submissions.jsonl")

_ENCODING_ADVICE = "or give --encoding a value such as cp1252"


@contextlib.contextmanager
def open_uploads(
    path: str | os.PathLike[str],
    *,
    question: str | None = None,
    language: str | None = None,
    encoding: str = "utf-8-sig",
    files: Sequence[str] = (),
    starter: str | os.PathLike[str] | None = None,
    known: Known | None = None,
    **of_sheet: Any,
) -> Iterator[list[Upload]]:
    """Reads a sheet, a folder or a zip, with an `Upload` for each question. It writes nothing.

    Args:
        question: Names the question if there is one (by default, after the file), or picks one
            of several.
        language: The answers' language, in place of a guess.
        encoding: That of CSV files, and of students' files that are not in Unicode.
        files: Patterns, such as "*.py", for those of a student's files that make the answer.
        starter: The file, folder or zip that was handed out.
        known: Who is in the course.
        of_sheet: The fields of `SheetChoices`. Its `options` hold for every form.

    Raises:
        OSError: If `path` cannot be read.
        InputError: For malformed input or input past a limit, with its file and row.
    """
    path = checked_path(path, encoding)
    language = language_named(language or "") or None
    sheet = SheetChoices(**of_sheet)
    sheet = sheet._replace(is_work=bool(question or sheet.id_column))
    if sheet.options is not None:
        names = [sheet.options] if isinstance(sheet.options, str) else list(sheet.options)
        sheet = sheet._replace(options=[] if names == [NONE] else names)
    if sheet.points and not sheet.score_column:
        raise InputError("--points is for the values of a column, so name it with --score_column")
    with contextlib.ExitStack() as stack:
        handed_out = _entries(checked_path(starter, encoding), stack) if starter else []
        choices = FileChoices(language, encoding, files, known or Known(), handed_out)
        uploads = _read(path, sheet, choices, stack)
        if not any(upload.work for upload in uploads):
            raise InputError(f"{path} has no submissions")
        name, count = Counter(upload.question_id for upload in uploads).most_common(1)[0]
        if count > 1:
            raise InputError(f"{path} has the question {name!r} in more than one table")
        if question := (question or "").strip():
            uploads = [_pick(path, uploads, question)]
        yield [upload._replace(language=language or upload.language) for upload in uploads]


def checked_path(path: str | os.PathLike[str], encoding: str) -> Path:
    """Refuses a path that does not exist, and an encoding that does not."""
    unknown = f"unknown encoding {encoding!r}; try utf-8, cp1252 or utf-16"
    with as_input_error(unknown, LookupError, ValueError):
        "a".encode(encoding)
    if not (path := Path(path).expanduser()).exists():
        raise FileNotFoundError(f"{path} does not exist")
    return path


def filled_tables(
    source: str,
    entry: Entry,
    encoding: str,
    keys: Sequence[str] = ANY_ID,
    advice: str = "If the ids are in another column, name it with --id_column",
) -> list[Table]:
    """The tables of a file that have rows, read in full. `advice` is for one without `keys`."""
    spec = TableSpec(keys, limits.MAX_ROWS, limits.MAX_CELLS, True, encoding, lacking_key=advice)
    spec = spec._replace(advice=f"{spec.advice}, {_ENCODING_ADVICE}")
    tables = read_tables(source, entry.content(source, MAX_SHEET_BYTES), spec)
    if filled := [table._replace(rows=rows) for table in tables if (rows := list(table.rows))]:
        return filled
    raise InputError(f"{source} has no rows below its header")


def _entries(path: Path, stack: contextlib.ExitStack) -> list[Entry]:
    if path.is_dir() or suffix(path.name) == ".zip":
        entries = stack.enter_context(open_entries(path, str(path)))
    elif not path.is_file():
        raise InputError(f"{path} is neither a file nor a folder")
    elif suffix(path.name) in (".tar", ".gz", ".tgz", ".bz2", ".xz", ".rar", ".7z"):
        raise InputError(f"{path} is not a zip archive; unpack it and import the folder")
    else:
        entries = [file_entry(path, path.name)]
    if not any(entry.is_file for entry in entries):
        raise InputError(f"{path} has no files")
    return entries


def _read(
    path: Path, sheet: SheetChoices, choices: FileChoices, stack: contextlib.ExitStack
) -> list[Upload]:
    folder = path.parent if path.name in GRADED_WORK_FILES else path
    if any((folder / name).is_file() for name in GRADED_WORK_FILES):
        # Only this form needs `metalearn.data`, which loads JAX.
        from metalearn.feedback.importers.graded_work import read_graded_work

        return _with_options(path, read_graded_work(folder), sheet)
    entries = _entries(path, stack)
    if path.is_file() and suffix(path.name) != ".zip":
        return _read_table(str(path), entries[0], sheet, choices)
    files, encoding = [entry for entry in entries if entry.is_file], choices.encoding
    if {entry.parts[-1] for entry in files}.issuperset(GRADED_WORK_FILES):
        raise InputError(
            f"{path} holds {GRADED_WORK_FILES[0]} inside it; import the unpacked folder that has it"
        )
    sheets = [entry for entry in files if suffix(entry.name) in TABLE_SUFFIXES]
    if len(files) == len(sheets) == 1:
        return _read_table(f"{path}/{files[0].name}", files[0], sheet, choices)
    if 2 * len(sheets) >= len(files) and (found := [e for e in sheets if _is_export(e)]):
        check_limit(path, len(found), limits.MAX_QUESTIONS, "questions")
        check_limit(path, sum(e.size for e in found), MAX_SHEET_BYTES, "bytes of CSV")
        taken = {entry.name for entry in found}
        left = note("Left out", (entry.name for entry in files if entry.name not in taken))
        uploads = [
            read_evaluations(table, PurePosixPath(entry.name).stem)
            for entry in found
            for table in filled_tables(f"{path}/{entry.name}", entry, encoding)
        ]
        uploads = [upload._replace(notes=upload.notes + left) for upload in uploads]
    else:
        stem = path.resolve().name if path.is_dir() else path.stem
        uploads = read_files(str(path), entries, stem, choices)
    return _with_options(path, uploads, sheet)


def _is_export(entry: Entry) -> bool:
    try:
        return b"assignment submission id" in entry.content("", MAX_SHEET_BYTES)[:1024].lower()
    except InputError:
        return False


def _read_table(
    source: str, entry: Entry, sheet: SheetChoices, choices: FileChoices
) -> list[Upload]:
    if choices.starter:
        raise InputError(f"{source} is a sheet, and --starter is for students' own files")
    stem, keys = PurePosixPath(entry.name).stem, [sheet.id_column] if sheet.id_column else ANY_ID
    tables = filled_tables(source, entry, choices.encoding, keys)
    if all(map(is_evaluations, tables)) and not sheet.text_column:
        uploads = [read_evaluations(t, t.title if len(tables) > 1 else stem) for t in tables]
        return _with_options(source, uploads, sheet)
    if (is_report := is_quiz(tables[0])) and not _has_grades(tables[0], sheet):
        uploads = read_quiz(tables[0], stem, sheet.text_column)
        left = note("Sheets left out", (table.title for table in tables[1:]))
        uploads = [upload._replace(notes=upload.notes + left) for upload in uploads]
        return _with_options(source, uploads, sheet._replace(text_column=None, id_column=None))
    if is_report or moodle_headers(tables[0]):  # None of an LMS's own columns is an option.
        if not sheet.text_column:
            raise InputError(
                f"{source} is from an LMS. To take one question from it as from your own sheet, "
                "name its answers with --text_column. A list of the class is imported as a roster."
            )
        sheet = sheet._replace(options=sheet.options or [])
    return read_sheets(tables, stem, sheet, choices.known.ids)


def _has_grades(table: Table, sheet: SheetChoices) -> bool:
    """Whether the instructor has graded in a quiz's report itself."""
    return bool(sheet.score_column) or table.column(*sheet.options or ()) is not None


def _with_options(path: object, uploads: list[Upload], sheet: SheetChoices) -> list[Upload]:
    """Keeps the named options of a form that has a rubric, and gives them to one that has none."""
    given = sheet._replace(options=None, is_work=False)._asdict()
    if unused := [flag for flag, value in given.items() if value]:
        raise InputError(f"--{unused[0]} is for a sheet of your own, which {path} is not")
    if (names := sheet.options) is None:
        return uploads
    check_limit("--options", len(names), limits.MAX_OPTIONS, "options")
    known = {column_key(o.option_id): o.option_id for upload in uploads for o in upload.options}
    if not known:
        rubric = tuple(RubricOption(name, name) for name in dict.fromkeys(names))
        return [upload._replace(options=rubric) for upload in uploads]
    if missing := [name for name in names if column_key(name) not in known]:
        raise InputError(f"{path} has no option {missing[0]!r}; it has {listed(known.values())}")
    return [_only_options(upload, set(map(column_key, names))) for upload in uploads]


def _only_options(upload: Upload, keys: set[str]) -> Upload:
    kept = {o.option_id: o for o in upload.options if column_key(o.option_id) in keys}
    work = (w._replace(marks={o: w.marks[o] for o in kept if o in w.marks}) for w in upload.work)
    left = (o.option_id for o in upload.options if o.option_id not in kept)
    notes = upload.notes + (lacking := note("Left out by --options", left))
    if lacking and upload.limits:
        notes += ("Without them, the scores can differ from the file's.",)
        upload = upload._replace(limits=None)
    return upload._replace(options=tuple(kept.values()), work=tuple(work), notes=notes)


def _pick(path: Path, uploads: list[Upload], question: str) -> Upload:
    if len(uploads) == 1:
        return uploads[0]._replace(question_id=question)
    for upload in uploads:
        if upload.question_id == question:
            return upload
    names = listed(upload.question_id for upload in uploads)
    raise InputError(f"{path} has no question {question!r}; it has {names}")
