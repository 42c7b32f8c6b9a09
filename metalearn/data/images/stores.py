"""One way to search a data set's folder or zip archive. Paths are relative and use `/`."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from metalearn._io import archives, cache
from metalearn._io.archives import Entry, file_entry, folder_entries, is_litter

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

    def __init__(self, location: Path, stack: ExitStack, copy: BinaryIO | None = None) -> None:
        self.location, source = location, str(location)
        file = stack.enter_context(copy or location.open("rb"))
        archive = stack.enter_context(archives.open_trusted(source, file))
        entries = archives.zip_entries(source, archive, trusted=True)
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


def open_store(location: Path, stack: ExitStack) -> Store:
    """The folder or zip at `location`."""
    return Folder(location) if location.is_dir() else Archive(location, stack)


def open_archive(store: Store, path: str, folder: Path, stack: ExitStack) -> Archive:
    """A zip in `store`. A zip inside a zip cannot seek, so it is copied to the cache `folder`."""
    origin = store.location / path
    if isinstance(store, Folder):
        return Archive(origin, stack)
    entry = store.file(path)

    def fill(done: int) -> Iterator[bytes]:
        assert entry.open
        with entry.open() as source:
            source.seek(done)
            yield from iter(lambda: source.read(1 << 24), b"")

    # A zip is read from its end, so the entry's header does no harm.
    copy = cache.Entry(folder, ("archives", str(origin)), entry.stamp).filled(entry.size, fill)
    return Archive(origin, stack, copy)
