"""One way to search a data set's folder or zip archive. Paths are relative and use `/`."""

import os
import shutil
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from metalearn._io.archives import Entry, file_entry, folder_entries, is_litter, open_entries
from metalearn._io.cache import cached_file

MAX_FILE_BYTES = 2**29
SEARCH_DEPTH = 3
IMAGE_FOLDERS = ("img_align_celeba", "images")


class Folder:
    """The files under a directory."""

    def __init__(self, location: Path) -> None:
        self.location = location

    def find(self, names: Collection[str], under: str = "") -> list[str]:
        """The entries near `under` with one of the lower-case `names`, shallowest first."""
        found, level = [], [under]
        for _ in range(SEARCH_DEPTH + 1):
            entries = [(at + e.name, e) for at in level for e in os.scandir(self.location / at)]
            found += sorted(path for path, entry in entries if entry.name.lower() in names)
            level = [
                f"{path}/"
                for path, entry in entries
                if entry.is_dir()
                and not is_litter(entry.name)
                and entry.name.lower() not in IMAGE_FOLDERS
                and os.access(entry, os.R_OK | os.X_OK)
            ]
        return found

    def files(self, under: str = "") -> dict[str, Entry]:
        """The files below the folder `under`, by path."""
        folder = self.location / under
        entries = folder_entries(folder, trusted=True) if folder.is_dir() else []
        return {under + entry.name: entry for entry in entries if entry.is_file}

    def file(self, path: str) -> Entry:
        return file_entry(self.location / path)


class Archive:
    """The files in the zip at `location`, or in a `copy` of it, until `stack` closes."""

    def __init__(self, location: Path, stack: ExitStack, copy: Path | None = None) -> None:
        self.location = location
        entries = stack.enter_context(open_entries(copy or location, str(location), trusted=True))
        self._files = {entry.name: entry for entry in entries if entry.is_file}

    def find(self, names: Collection[str], under: str = "") -> list[str]:
        folders = {path.rpartition("/")[0] for path in self._files}
        for _ in range(SEARCH_DEPTH):
            folders |= {folder.rpartition("/")[0] for folder in folders}
        found = [
            path
            for path in (*self._files, *folders)
            if path.rpartition("/")[2].lower() in names and path.startswith(under)
        ]
        return sorted(found, key=lambda path: (path.count("/"), path))

    def files(self, under: str = "") -> dict[str, Entry]:
        return {path: entry for path, entry in self._files.items() if path.startswith(under)}

    def file(self, path: str) -> Entry:
        return self._files[path]


Store = Folder | Archive


def open_archive(store: Store, path: str, cache: Path, stack: ExitStack) -> Archive:
    """A zip in `store`. A zip inside a zip cannot seek, so it is copied to the cache."""
    origin = store.location / path
    if isinstance(store, Folder):
        return Archive(origin, stack)
    entry = store.file(path)
    checksum = entry.stamp.partition(":")[2]

    def write(file: BinaryIO) -> None:
        assert entry.open
        with entry.open() as source:
            shutil.copyfileobj(source, file)

    copy = cached_file(cache, origin, "images.zip", [checksum], entry.size, write)
    return Archive(origin, stack, copy)
