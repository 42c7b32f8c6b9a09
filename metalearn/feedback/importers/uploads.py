"""Recognises the form of a file or folder, and applies the instructor's choices to it."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from metalearn.feedback.importers import limits
from metalearn.feedback.importers.evaluations import is_evaluations, read_evaluations
from metalearn.feedback.importers.folders import read_files
from metalearn.feedback.importers.grids import SHEET_SUFFIXES, Grid, key, read_grids
from metalearn.feedback.importers.languages import suffix
from metalearn.feedback.importers.layout import LAYOUT_FILES, read_layout
from metalearn.feedback.importers.notes import listed, note
from metalearn.feedback.importers.sheets import read_sheets
from metalearn.feedback.importers.trees import Entry, open_tree
from metalearn.feedback.records import RubricOption, Upload


def read_uploads(
    path: str | os.PathLike[str],
    *,
    question: str | None = None,
    options: Sequence[str] | None = None,
    language: str | None = None,
    encoding: str = "utf-8-sig",
) -> list[Upload]:
    """Reads a sheet, a folder or a zip, with an `Upload` for each question. It writes nothing.

    Args:
        question: Names the question if there is one (by default, after the file), or picks one
            of several.
        options: The rubric options, in place of those that the file suggests.
        language: The answers' language, in place of a guess.
        encoding: That of CSV files, and of students' files that do not declare their own.

    Raises:
        OSError: If `path` cannot be read.
        ValueError: For malformed input or input past a limit, with its file and row.
    """
    path = Path(path).expanduser()
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}: try utf-8, cp1252 or utf-16") from None
    language = (language or "").strip().lower() or None
    uploads = _read(path, options, language, encoding)
    if not any(upload.work for upload in uploads):
        raise ValueError(f"{path} has no submissions")
    name, count = Counter(upload.question_id for upload in uploads).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{path} has the question {name!r} in more than one table")
    if question := (question or "").strip():
        uploads = [_pick(path, uploads, question)]
    return [upload._replace(language=language or upload.language) for upload in uploads]


def _read(
    path: Path, options: Sequence[str] | None, language: str | None, encoding: str
) -> list[Upload]:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.name in LAYOUT_FILES:
        return _with_options(path, read_layout(path.parent), options)
    if any((path / name).is_file() for name in LAYOUT_FILES):
        return _with_options(path, read_layout(path), options)
    if path.is_dir() or suffix(path.name) == ".zip":
        with open_tree(path) as entries:
            return _read_tree(path, entries, options, language, encoding)
    if not path.is_file():
        raise ValueError(f"{path} is neither a file nor a folder")
    if suffix(path.name) in (".tar", ".gz", ".tgz", ".bz2", ".xz", ".rar", ".7z"):
        raise ValueError(f"{path} is not a zip archive; unpack it and import the folder")
    entry = Entry((path.name,), path.stat().st_size, path.read_bytes)
    return _read_tables(path, _grids(str(path), entry, encoding), path.stem, options)


def _read_tree(
    path: Path,
    entries: list[Entry],
    options: Sequence[str] | None,
    language: str | None,
    encoding: str,
) -> list[Upload]:
    files = [entry for entry in entries if entry.read]
    if not files:
        raise ValueError(f"{path} has no files")
    if {entry.parts[-1] for entry in files}.issuperset(LAYOUT_FILES):
        raise ValueError(
            f"{path} holds {LAYOUT_FILES[0]} inside it; import the unpacked folder that has it"
        )
    tables = [entry for entry in files if suffix(entry.name) in SHEET_SUFFIXES]
    if len(files) == len(tables) == 1:
        grids = _grids(f"{path}/{files[0].name}", files[0], encoding)
        return _read_tables(path, grids, PurePosixPath(files[0].name).stem, options)
    if 2 * len(tables) >= len(files) and (found := [e for e in tables if _is_export(e)]):
        limits.check(str(path), len(found), limits.MAX_QUESTIONS, "questions")
        limits.check(str(path), sum(e.size for e in found), limits.MAX_SHEET_BYTES, "bytes of CSV")
        taken = {entry.name for entry in found}
        left = note("Left out", (entry.name for entry in files if entry.name not in taken))
        uploads = [
            read_evaluations(grid, PurePosixPath(entry.name).stem)
            for entry in found
            for grid in _grids(f"{path}/{entry.name}", entry, encoding)
        ]
        uploads = [upload._replace(notes=upload.notes + left) for upload in uploads]
    else:
        stem = path.resolve().name if path.is_dir() else path.stem
        uploads = read_files(str(path), entries, stem, language, encoding)
    return _with_options(path, uploads, options)


def _is_export(entry: Entry) -> bool:
    try:
        content = entry.content(entry.name, limits.MAX_SHEET_BYTES)
    except ValueError:
        return False
    return b"assignment submission id" in content[:1024].lower()


def _grids(source: str, entry: Entry, encoding: str) -> list[Grid]:
    return read_grids(source, entry.content(source, limits.MAX_SHEET_BYTES), encoding)


def _read_tables(
    path: Path, grids: list[Grid], stem: str, options: Sequence[str] | None
) -> list[Upload]:
    if not all(map(is_evaluations, grids)):
        return read_sheets(grids, stem, options)
    uploads = [read_evaluations(grid, grid.title if len(grids) > 1 else stem) for grid in grids]
    return _with_options(path, uploads, options)


def _with_options(path: Path, uploads: list[Upload], names: Sequence[str] | None) -> list[Upload]:
    """Keeps the named options of a form that has a rubric, and gives them to one that has none."""
    if names is None:
        return uploads
    limits.check("--options", len(names), limits.MAX_OPTIONS, "options")
    known = {key(o.option_id): o.option_id for upload in uploads for o in upload.options}
    if not known:
        rubric = tuple(RubricOption(name, name) for name in dict.fromkeys(names))
        return [upload._replace(options=rubric) for upload in uploads]
    if missing := [name for name in names if key(name) not in known]:
        raise ValueError(f"{path} has no option {missing[0]!r}; it has {listed(known.values())}")
    return [_keep(upload, set(map(key, names))) for upload in uploads]


def _keep(upload: Upload, keys: set[str]) -> Upload:
    kept = {o.option_id: o for o in upload.options if key(o.option_id) in keys}
    work = (w._replace(marks={o: w.marks[o] for o in kept if o in w.marks}) for w in upload.work)
    left = note(
        "Left out by --options", (o.option_id for o in upload.options if o.option_id not in kept)
    )
    return upload._replace(
        options=tuple(kept.values()), work=tuple(work), notes=upload.notes + left
    )


def _pick(path: Path, uploads: list[Upload], question: str) -> Upload:
    if len(uploads) == 1:
        return uploads[0]._replace(question_id=question)
    for upload in uploads:
        if upload.question_id == question:
            return upload
    names = listed(upload.question_id for upload in uploads)
    raise ValueError(f"{path} has no question {question!r}; it has {names}")
