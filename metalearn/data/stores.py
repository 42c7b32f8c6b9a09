"""One way to search and read a folder or a zip archive. Paths are relative and use `/`."""

import os
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from metalearn.data.cache import cached_file

MAX_FILE_BYTES = 2**29
SEARCH_DEPTH = 3
IMAGE_FOLDERS = ("img_align_celeba", "images")

# What reading a damaged, encrypted or oddly compressed archive raises. A bad offset gives an
# OSError, and a bad name a ValueError.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)


class Folder:
    """The files under a directory."""

    def __init__(self, location: Path) -> None:
        self.location = location

    def find(self, names: Collection[str], under: str = "") -> list[str]:
        """The entries near `under` with one of the lower-case `names`, shallowest first."""
        found, level = [], [under]
        for _ in range(SEARCH_DEPTH + 1):
            entries = [pair for folder in level for pair in self._entries(folder)]
            found += sorted(path for path, entry in entries if entry.name.lower() in names)
            level = [
                f"{path}/"
                for path, entry in entries
                if entry.is_dir()
                and entry.name.lower() not in IMAGE_FOLDERS
                and os.access(entry, os.R_OK | os.X_OK)
            ]
        return found

    def stamps(self, under: str = "") -> dict[str, str]:
        """Each file below `under`, with a string that changes when the file does."""
        stamps, pending, seen = {}, [under], set()
        while pending:
            folder = pending.pop()
            target = (self.location / folder).resolve()
            if target in seen or not target.is_dir():
                continue
            seen.add(target)
            for path, entry in self._entries(folder):
                if entry.is_dir():
                    pending.append(f"{path}/")
                elif entry.is_file():
                    stat = entry.stat()
                    stamps[path] = f"{stat.st_size}:{stat.st_mtime_ns}"
        return stamps

    def read(self, path: str) -> bytes:
        """The contents of one file."""
        file = self.location / path
        _check_size(self, path, file.stat().st_size)
        return file.read_bytes()

    def _entries(self, folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        with os.scandir(self.location / folder) as entries:
            yield from ((folder + e.name, e) for e in entries if not e.name.startswith("."))


class Archive:
    """The files in a zip archive, with the methods of `Folder`. Close it after use.

    Args:
        location: Where the user has it.
        copy: The file to open in its place.
    """

    def __init__(self, location: Path, copy: Path | None = None) -> None:
        self.location = location
        try:
            self.zip = zipfile.ZipFile(copy or location)
        except PermissionError:
            raise
        except ZIP_ERRORS as error:
            raise ValueError(f"{location} is not a complete zip archive: {error}") from None
        self.members = {
            info.filename.replace("\\", "/"): info
            for info in self.zip.infolist()
            if not info.is_dir() and not info.filename.startswith("__MACOSX/")
        }

    def find(self, names: Collection[str], under: str = "") -> list[str]:
        folders = {path.rpartition("/")[0] for path in self.members}
        for _ in range(SEARCH_DEPTH):
            folders |= {folder.rpartition("/")[0] for folder in folders}
        found = [
            path
            for path in (*self.members, *folders)
            if path.rpartition("/")[2].lower() in names and path.startswith(under)
        ]
        return sorted(found, key=lambda path: (path.count("/"), path))

    def stamps(self, under: str = "") -> dict[str, str]:
        members = self.members.items()
        return {path: f"{i.file_size}:{i.CRC}" for path, i in members if path.startswith(under)}

    def read(self, path: str) -> bytes:
        _check_size(self, path, self.members[path].file_size)
        try:
            return self.zip.read(self.members[path])
        except ZIP_ERRORS as error:
            raise ValueError(f"cannot read {path} in {self.location}: {error}") from None

    def close(self) -> None:
        self.zip.close()


Store = Folder | Archive


def open_archive(store: Store, path: str, cache: Path) -> Archive:
    """A zip in `store`. A zip inside a zip cannot seek, so it is copied to the cache."""
    origin = store.location / path
    if isinstance(store, Folder):
        return Archive(origin)
    member = store.members[path]

    def write(file: BinaryIO) -> None:
        try:
            with store.zip.open(member) as source:
                shutil.copyfileobj(source, file)
        except ZIP_ERRORS as error:
            raise ValueError(
                f"cannot copy {path} in {store.location} to {cache}: {error}"
            ) from None

    copy = cached_file(cache, origin, "images.zip", [str(member.CRC)], member.file_size, write)
    return Archive(origin, copy)


def read_npz(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The arrays `names` of an `.npz` file, or a ValueError that names it. No pickle is read."""
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                arrays = {name: stored[name] for name in names if name in stored}
        except Exception as error:  # NumPy parses each header as Python, which raises many types.
            raise ValueError(f"{path} is damaged or is not an .npz file: {error}") from None
    if missing := [name for name in names if not isinstance(arrays.get(name), np.ndarray)]:
        raise ValueError(f"{path} lacks the arrays: {', '.join(missing)}")
    return arrays


def _check_size(store: Store, path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"{store.location / path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}"
        )
