"""Writes that leave the old content or all of the new, and that show it to no more people."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl


@contextlib.contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A hidden file beside `path`, which takes its place if the block ends without an error.

    The hidden file always has the same name, so the next write of `path` clears what a killed
    process left. Two writers of one path take turns.

    Args:
        path: If it exists, it keeps its mode and its group.
        private: Whether a new file is its owner's alone (0600). Otherwise the umask decides.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        with _create(partial, private or path.exists()) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                copy_access(path, partial)
                _close_on_windows(file)
                partial.replace(path)
            except BaseException:
                with contextlib.suppress(OSError):
                    _close_on_windows(file)
                    if file.closed or _is_named(file, partial):
                        partial.unlink()
                raise
    except OSError as error:
        if error.filename not in (None, str(partial)):  # The block failed to read another file.
            raise
        raise write_error(path, error) from error


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replaces the file `path`, or creates it, as `replacing` does."""
    with replacing(path, private=private) as file:
        file.write(content)


def create_private(path: Path) -> BinaryIO:
    """The new file `path`, open to write and read, and its owner's alone from the start."""
    file = open(path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    _set_mode(path, 0o600)
    return file


def make_private_folder(path: Path) -> None:
    """Makes `path` and its missing parents for their owner alone (0700). One that exists stays."""
    for folder in reversed([path, *path.parents]):
        if not folder.is_dir():
            folder.mkdir(0o700, exist_ok=True)
            _set_mode(folder, 0o700)


def write_error(path: Path, error: OSError) -> OSError:
    """`error` with `path` in its message. The system names no file when a disk is full."""
    return OSError(error.errno or errno.EIO, error.strerror or str(error), str(path))


def _set_mode(path: Path, mode: int) -> None:
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        path.chmod(mode)


def copy_access(old: Path, new: Path) -> None:
    """Gives `new` the mode and group of `old`, if that exists. No other group gets its rights."""
    with contextlib.suppress(FileNotFoundError):
        status = old.stat()
        mode = stat.S_IMODE(status.st_mode)
        if sys.platform != "win32" and status.st_gid != new.stat().st_gid:
            try:
                os.chown(new, -1, status.st_gid)
            except OSError:
                mode &= ~stat.S_IRWXG
        _set_mode(new, mode)


def _create(partial: Path, private: bool) -> BinaryIO:
    """The new file `partial`, which no other writer touches until it is closed."""
    while True:
        try:
            file = create_private(partial) if private else partial.open("xb")
        except FileExistsError:
            _wait_or_clear(partial)
            continue
        _lock(file)
        if _is_named(file, partial):  # Before the lock, another writer may have cleared it.
            return file
        file.close()


def _wait_or_clear(partial: Path) -> None:
    """Waits for the writer of `partial`, and deletes the file if that writer has died."""
    if sys.platform == "win32" or partial.is_symlink():  # Windows refuses while it is open.
        partial.unlink(missing_ok=True)
        return
    with contextlib.suppress(FileNotFoundError), partial.open("r+b") as file:
        _lock(file)
        if _is_named(file, partial):
            partial.unlink()


def _lock(file: BinaryIO) -> None:
    """Holds `file` until it is closed or the process ends, if its file system has locks."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)


def _is_named(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _close_on_windows(file: BinaryIO) -> None:
    """Windows cannot rename or delete an open file. Elsewhere it stays open, for its lock."""
    if sys.platform == "win32":
        file.close()
