"""Writes after which a reader or a crash finds the old content, or all of the new."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A hidden file beside `path`, which takes its place if the block ends without an error.

    The hidden file always has the same name, so the next write of `path` clears what a killed
    process left. Two writers of one path take turns.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        with _create(partial) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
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


def write_atomically(path: Path, content: bytes) -> None:
    """Replaces the file `path`, or creates it."""
    with replacing(path) as file:
        file.write(content)


def write_error(path: Path, error: OSError) -> OSError:
    """`error` with `path` in its message. The system names no file when a disk is full."""
    return OSError(error.errno or errno.EIO, error.strerror or str(error), str(path))


def _create(partial: Path) -> BinaryIO:
    """The new file `partial`, which no other writer touches until it is closed."""
    while True:
        try:
            file = partial.open("xb")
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
