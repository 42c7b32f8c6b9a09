"""The files of a folder or a zip archive, listed within limits and read only on demand."""

import contextlib
import functools
import io
import os
import stat
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from metalearn.data.stores import ZIP_ERRORS
from metalearn.feedback.importers import limits

_LITTER = {"__macosx", "__pycache__", "node_modules", "thumbs.db", "desktop.ini", "icon\r"}
_UTF8_NAME = 0x800
_ENCRYPTED = 0x1


class Entry(NamedTuple):
    """A file or a folder.

    Attributes:
        parts: Its path, which is only ever used as a name.
        read: Gives its bytes, or raises ValueError or OSError. None for a folder.
    """

    parts: tuple[str, ...]
    size: int = 0
    read: Callable[[], bytes] | None = None

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    def below(self, levels: int) -> "Entry":
        """The same entry, named from `levels` folders further down."""
        return self._replace(parts=self.parts[levels:])

    def content(self, source: str, limit: int) -> bytes:
        """Its bytes, if it has no more than `limit`."""
        limits.check(source, self.size, limit, "bytes")
        return self.read() if self.read else b""


@contextlib.contextmanager
def open_tree(path: Path) -> Iterator[list[Entry]]:
    """The entries of a folder or a zip archive, by name, without hidden files and litter."""
    if path.is_dir():
        yield _folder_entries(path)
    else:
        with path.open("rb") as file, open_zip(str(path), file) as archive:
            yield zip_entries(str(path), archive)


def open_zip(source: str, file: BinaryIO, limit: int | None = None) -> zipfile.ZipFile:
    """An archive that unpacks to at most `limit` bytes, and is no compression bomb."""
    packed = file.seek(0, io.SEEK_END)
    limits.check(source, _declared_members(file, packed), limits.MAX_MEMBERS, "files")
    try:
        archive = zipfile.ZipFile(file)
    except ZIP_ERRORS as error:
        raise ValueError(f"{source} is not a complete zip archive: {error}") from None
    members = archive.infolist()
    limits.check(source, len(members), limits.MAX_MEMBERS, "files")
    unpacked = sum(member.file_size for member in members)
    limits.check(source, unpacked, limit or limits.MAX_UNPACKED_BYTES, "unpacked bytes")
    if unpacked > max(limits.RATIO_FROM_BYTES, limits.MAX_RATIO * packed):
        raise ValueError(
            f"{source} unpacks to {unpacked // packed:,} times its size; the limit is "
            f"{limits.MAX_RATIO}"
        )
    for member in members:
        if member.flag_bits & _ENCRYPTED:
            raise ValueError(f"{source} has a password; unpack it and import the folder")
        # zipfile cannot bound the output of the other methods.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{source} has an unusual compression; unpack it and import that")
    return archive


def zip_entries(source: str, archive: zipfile.ZipFile) -> list[Entry]:
    """The archive's entries. `..` and a leading `/` are dropped from their names."""
    entries = []
    for member in archive.infolist():
        name = _member_name(member).replace("\\", "/")
        parts = tuple(part for part in name.split("/") if part not in ("", ".", ".."))
        if not parts or any(map(_is_litter, parts)):
            continue
        limits.check(source, len(parts), limits.MAX_DEPTH, "levels of folders")
        if name.endswith("/"):
            entries.append(Entry(parts))
        elif stat.S_ISLNK(member.external_attr >> 16):
            entries.append(Entry(parts, 0, functools.partial(_refuse, f"{source}/{name}")))
        else:
            read = functools.partial(_read_member, source, archive, member)
            entries.append(Entry(parts, member.file_size, read))
    return sorted(entries, key=lambda entry: entry.parts)


def _declared_members(file: BinaryIO, size: int) -> int:
    """The count in a large archive's end record, which is known before its directory is read."""
    file.seek(max(size - 98, 0))
    record = file.read(40)
    return int.from_bytes(record[32:], "little") if record.startswith(b"PK\x06\x06") else 0


def _member_name(member: zipfile.ZipInfo) -> str:
    """A Mac writes names in UTF-8 without saying so."""
    if not member.flag_bits & _UTF8_NAME:
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _read_member(source: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    try:
        with archive.open(member) as file:
            return file.read(member.file_size)
    except ZIP_ERRORS as error:
        raise ValueError(f"cannot read {member.filename} in {source}: {error}") from None


def _folder_entries(root: Path) -> list[Entry]:
    entries: list[Entry] = []
    pending: list[tuple[str, tuple[str, ...]]] = [(str(root), ())]
    while pending:
        folder, above = pending.pop()
        with os.scandir(folder) as children:
            for child in (child for child in children if not _is_litter(child.name)):
                parts = (*above, os.fsencode(child.name).decode(errors="backslashreplace"))
                if child.is_dir(follow_symlinks=False):
                    entries.append(Entry(parts))
                    pending.append((child.path, parts))
                elif child.is_file(follow_symlinks=False):
                    entries.append(Entry(parts, child.stat().st_size, Path(child).read_bytes))
                else:
                    entries.append(Entry(parts, 0, functools.partial(_refuse, child.path)))
                limits.check(str(root), len(parts), limits.MAX_DEPTH, "levels of folders")
                limits.check(str(root), len(entries), limits.MAX_MEMBERS, "files")
    return sorted(entries, key=lambda entry: entry.parts)


def _refuse(source: str) -> bytes:
    raise ValueError(f"{source} is a link or a device, not a file")


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER
