"""An uploaded file, kept between the preview of its import and the import."""

import inspect
import re
import secrets
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

from metalearn._io.atomic import create_private, make_private_folder
from metalearn._io.checksums import checksum
from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError, NotFoundError
from metalearn.feedback.store.rubrics import question_ids
from metalearn.feedback.workflow import Course, erasing
from metalearn.feedback.workflow.intake import settings
from metalearn.feedback.workflow.intake.importing import Imported, import_work
from metalearn.feedback.workflow.intake.results import ImportedResults, import_results
from metalearn.feedback.workflow.intake.rosters import import_roster

Report = Imported | ImportedResults

_KEPT_SECONDS = 6 * 3600
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["options", "files", "tests"], settings.names),
    **dict.fromkeys(["same_students", "revert", "rerun"], bool),
    "columns": settings.pairs,
    "points": settings.amounts,
}
_IMPORTS: dict[str, Callable[..., Any]] = {"roster": import_roster, "results": import_results}
_STARTER = "@starter"  # No staged file has this name.


def stage(course: Course, file_name: str, content: IO[bytes]) -> Path:
    """Keeps a file, whose folder's name is its ticket. Those that nobody came back for go."""
    erasing.discard_uploads(course, older_than=_KEPT_SECONDS)
    return _keep(course.uploads_dir / secrets.token_hex(16), file_name, content)


def stage_starter(path: Path, file_name: str, content: IO[bytes]) -> None:
    """Keeps the starter code of the staged file `path`, in place of any that it has."""
    drop_starter(path)
    _keep(path.parent / _STARTER, file_name, content)


def drop_starter(path: Path) -> None:
    shutil.rmtree(path.parent / _STARTER, ignore_errors=True)


def starter_of(path: Path) -> Path | None:
    return next((path.parent / _STARTER).glob("*"), None)


def _keep(folder: Path, file_name: str, content: IO[bytes]) -> Path:
    # The name may become the question's id, so it is kept as far as that is safe.
    name = re.sub(r"[^\w .()+-]", "_", re.split(r"[/\\]", file_name)[-1])[-60:].strip(". ")
    make_private_folder(folder)
    with create_private(path := folder / (name or "upload")) as file:
        shutil.copyfileobj(content, file)
    return path


def staged(course: Course, ticket: str) -> Path:
    files = filter(Path.is_file, (course.uploads_dir / ticket).glob("*"))
    if re.fullmatch("[0-9a-f]{32}", ticket) and (path := next(files, None)):
        return path
    raise NotFoundError("That upload is no longer here. Choose the file again.")


def discard(path: Path) -> None:
    shutil.rmtree(path.parent, ignore_errors=True)


def run(course: Course, path: Path, fields: Mapping[str, str], dry_run: bool) -> list[Report]:
    """Imports a file as the form's `kind` says, with those other fields that the kind takes."""
    given = {name: _PARSERS.get(name, str)(text) for name, text in fields.items() if text}
    kind = given.pop("kind", "work")
    function = _IMPORTS.get(kind, import_work)
    if function is import_results and "question" not in given:
        if len(named := question_ids(course)) != 1:
            raise InputError("Say in --question which question the results are for.")
        given["question"] = named[0]
    given |= {"starter": starter_of(path), "dry_run": dry_run}
    taken = given.keys() & inspect.signature(function).parameters
    reports = function(course, path, **{name: given[name] for name in taken})
    return reports if function is import_work else [reports]


def run_as_previewed(
    course: Course, path: Path, fields: Mapping[str, str], seen: str
) -> list[Report]:
    """`run`, if it does what the preview with the `digest` of `seen` said."""
    with course.writing():
        if digest(reports := run(course, path, fields, dry_run=False)) != seen:
            raise ConflictError(
                "The course or the settings have changed since the preview. Here it is again."
            )
    return reports


def digest(reports: list[Report]) -> str:
    return checksum(repr(reports))
