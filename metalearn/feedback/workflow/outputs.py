"""Where an output may be written, and replacing a folder of them whole."""

import glob
import os
import shutil
import tempfile
from pathlib import Path

from metalearn._io.atomic import copy_access, create_private, make_private_folder, write_error
from metalearn.errors import InputError
from metalearn.feedback.exporters.contents import Folder
from metalearn.feedback.exporters.files import Files
from metalearn.feedback.store.course import belongs_to_course
from metalearn.feedback.workflow import PathLike

_SQLITE = b"SQLite format 3\0"
_LITTER = ".DS_Store", "Thumbs.db", "desktop.ini", ".*.partial"


def output_file(output: PathLike, *sources: PathLike | None) -> Path:
    """Refuses a path that cannot be written, or is a course's or one of `sources`."""
    path = _outside_courses(output)
    if path.is_dir():
        raise IsADirectoryError(f"The output {output} is a folder. Give a file's name.")
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise OSError(f"The output's folder {path.parent} is missing or cannot be written")
    if not path.exists():
        return path
    for source in filter(None, sources):
        if (given := Path(source).expanduser()).exists() and path.samefile(given):
            raise InputError(f"The output would overwrite {source}. Give it another name.")
    if not path.is_file():
        raise InputError(f"The output {output} is a device or a pipe. Give a file's name.")
    with path.open("rb") as file:
        if file.read(len(_SQLITE)) == _SQLITE:
            raise InputError(f"The output would overwrite the database {output}. Name another.")
    return path


def output_folder(output: PathLike, kind: Folder) -> Path:
    """Refuses a folder that has anything but an earlier export of this `kind`."""
    path = _outside_courses(output).resolve()
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"The output {output} is a file. Give a folder's name.")
    advice = "An export replaces its whole folder, so name a new one."
    if path == Path.cwd():
        raise InputError(f"The output is the current folder. {advice}")
    for file in path.rglob("*"):
        if (file.is_dir() and not file.is_symlink()) or any(map(file.match, _LITTER)):
            continue
        name = file.relative_to(path)
        placed = name.match(kind.pattern) and len(name.parts) == len(Path(kind.pattern).parts)
        if not (placed and file.is_file() and kind.mark in file.read_bytes()):
            raise InputError(f"{output} has {name}, which is not from such an export. {advice}")
    return path


def replace_folder(path: Path, files: Files) -> None:
    """Makes `path` hold just `files`. If this is killed, it has all the old or all the new.

    Between two renamings it is absent. The next call clears what a killed one left beside it.
    What is new is its owner's alone, and what is replaced keeps its mode.
    """
    make_private_folder(path.parent)
    prefix = f".{path.name}.partial-"
    left = list(path.parent.glob(f"{glob.escape(prefix)}*"))
    work = Path(tempfile.mkdtemp(prefix=prefix, dir=path.parent))
    new, old = work / "new", work / "old"
    try:
        for other in left:  # If its writer lives, that fails, and does not finish half a folder.
            other.rename(work / other.name)
        new.mkdir(0o700)
        for name, content in files:
            if (file := new / name).parent != new:
                file.parent.mkdir(0o700, exist_ok=True)
            with create_private(file) as opened:
                opened.write(content)
        if path.exists():
            for each in (new, *new.rglob("*")):
                if (earlier := path / each.relative_to(new)).exists():
                    copy_access(earlier, each)
            path.rename(old)
        new.rename(path)
    except OSError as error:
        raise write_error(path, error) from error
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(work, ignore_errors=True)


def _outside_courses(output: PathLike) -> Path:
    if belongs_to_course(path := Path(output).expanduser()):
        raise InputError(f"The output {output} would overwrite part of a course. Name another.")
    return path
