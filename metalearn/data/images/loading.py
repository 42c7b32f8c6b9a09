"""A user's own images, from a folder, a zip or a list of files. A bad file stops nothing."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalearn._io.archives import Entry, file_entry, is_litter, open_entries
from metalearn.data.images.decoding import (
    SUFFIXES,
    THREADS,
    UNSUPPORTED_SUFFIXES,
    checked_size,
    decode_square,
)
from metalearn.data.images.stores import MAX_FILE_BYTES
from metalearn.errors import InputError, check_limit

MAX_IMAGES = 250_000
MAX_LOADED_BYTES = 16 << 30
_SPLIT = re.compile(
    r"(train|test)(ing)?(.?(set|data))?|(val|valid|validation|dev|eval)(.?set)?", re.I
)

PathLike = str | os.PathLike[str]


class LoadedImages(NamedTuple):
    """The `n` images that could be read.

    Attributes:
        pixels: RGB, uint8 `[n, size, size, 3]`. Learners take `pixels / 255`.
        files: Their names: relative to the folder or zip, or else as they were given.
        labels: The top folder that each is in, which is its class if there is a folder a class.
            Folders that hold all the others do not count, nor splits such as train and val. It is
            "" for an image that is in none, and for a list of files.
        unreadable: Why each of the other images could not be read, by name.
    """

    pixels: NDArray[np.uint8]
    files: list[str]
    labels: list[str]
    unreadable: dict[str, str]


def load_images(source: PathLike | Iterable[PathLike], *, image_size: int = 224) -> LoadedImages:
    """Reads images into memory as training does: upright, in RGB, each one's central square.

    Args:
        source: A folder or a zip, which is read at every depth in order of name, or a list of
            files. In a folder, hidden files and those not named as images are passed over.
        image_size: The side to which the square is resized. A saved model's is in
            `training.load_inputs`.

    Raises:
        FileNotFoundError: If there is no such folder or zip.
        InputError: Past 250,000 images, or 16 GiB of pixels.
    """
    size = checked_size(image_size)
    with open_images(source) as files:
        check_limit("The result", len(files) * size * size * 3, MAX_LOADED_BYTES, "bytes")
        pixels = np.empty((len(files), size, size, 3), np.uint8)
        read: list[Entry] = []
        unreadable = {}
        for file, image in zip(files, decode_files(files, size), strict=True):
            if isinstance(image, str):
                unreadable[file.name] = image
            else:
                pixels[len(read)] = image
                read.append(file)
    depth = outer_folders(files)
    labels = [file.parts[depth] if len(file.parts) > depth + 1 else "" for file in read]
    return LoadedImages(pixels[: len(read)], [file.name for file in read], labels, unreadable)


def outer_folders(files: Sequence[Entry]) -> int:
    """How many folders lie above the classes': one that holds all, or splits such as train."""
    depth, deepest = 0, max((len(file.parts) for file in files), default=0)
    while depth + 2 < deepest:
        tops = {file.parts[depth] for file in files if len(file.parts) > depth + 1}
        is_only = len({file.parts[: depth + 1] for file in files}) == 1
        if not (is_only or all(map(_SPLIT.fullmatch, tops))):
            break
        depth += 1
    return depth


@contextlib.contextmanager
def open_images(
    source: PathLike | Iterable[PathLike], warn: Callable[[str], None] | None = None
) -> Iterator[list[Entry]]:
    """The image files of `source`, which is as in `load_images`. None has been read.

    `warn` is told of the other files.
    """
    if not isinstance(source, str | os.PathLike):
        yield [_listed_file(Path(path).expanduser(), os.fspath(path)) for path in source]
        return
    location = Path(source).expanduser()
    if not location.exists():
        raise FileNotFoundError(f"There is no folder {location}")
    if location.is_file() and _may_be_image(location.name):
        yield [_listed_file(location, location.name)]
        return
    with open_entries(location, str(location), trusted=True) as entries:
        files = [entry for entry in entries if entry.is_file] + _broken_links(location)
        images = [file for file in files if _may_be_image(file.name)]
        check_limit(location, len(images), MAX_IMAGES, "images")
        if warn and (others := [file.name for file in files if not _may_be_image(file.name)]):
            more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
            warn(f"Passed over {others[0]!r}{more}: not named as an image")
        yield images


def decode_files(files: Sequence[Entry], size: int) -> Iterator[NDArray[np.uint8] | str]:
    """For each of `files`, its central square `[size, size, 3]`, or why it cannot be read."""
    at_once = 8 * THREADS  # The pool would otherwise run ahead, and hold every image.
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(files), at_once):
            yield from pool.map(functools.partial(_decoded, size), files[start : start + at_once])


def _decoded(size: int, file: Entry) -> NDArray[np.uint8] | str:
    try:
        return decode_square(file.content("it", MAX_FILE_BYTES), size)
    except InputError as error:
        return str(error)
    except OSError as error:
        return error.strerror or str(error)


def _may_be_image(name: str) -> bool:
    """Formats that cannot be read count, so that such a file is reported and not passed over."""
    return PurePath(name).suffix.lower() in ("", *SUFFIXES, *UNSUPPORTED_SUFFIXES)


def _listed_file(path: Path, *parts: str) -> Entry:
    """The file `path`. If it is missing, that is reported when it is read."""
    try:
        return file_entry(path, *parts)
    except OSError:
        return Entry(parts, open=lambda: path.open("rb"))


def _broken_links(folder: Path) -> list[Entry]:
    broken = [path for path in folder.rglob("*") if path.is_symlink() and not path.exists()]
    entries = [_listed_file(path, *path.relative_to(folder).parts) for path in broken]
    return [entry for entry in entries if not any(map(is_litter, entry.parts))]
