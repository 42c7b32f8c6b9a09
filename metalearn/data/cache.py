"""Files derived from a data set, built once and replaced when their inputs change."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import filelock
import platformdirs

VERSION = 1
"""Raise this whenever the same input would give different cached bytes."""

MAX_ENTRY_BYTES = 64 * 2**30


def cache_folder(
    cache_dir: str | os.PathLike[str] | None, data_dir: Path, subfolder: str = "attribute-sets"
) -> Path:
    """`cache_dir`, else `$METALEARN_CACHE`, else the user's cache; never inside `data_dir`."""
    chosen = cache_dir or os.environ.get("METALEARN_CACHE")
    folder = Path(chosen or platformdirs.user_cache_dir("metalearn")).expanduser().resolve()
    if folder.is_relative_to(data_dir):
        raise ValueError(
            f"the cache {folder} lies inside the data folder {data_dir}, which is never written "
            "to; name the data set's own folder, or set METALEARN_CACHE to another place"
        )
    return folder / subfolder


def cached_file(
    folder: Path,
    origin: Path,
    kind: str,
    stamps: Iterable[str],
    size: int,
    write: Callable[[BinaryIO], None],
) -> Path:
    """The path of a file that `write` has filled, in this call or an earlier one.

    Args:
        folder: The cache.
        origin: What the file is derived from.
        kind: The end of its name. The cache keeps one file for each origin and kind.
        stamps: Strings that change whenever the contents would.
        size: A lower bound on the bytes that `write` writes. A shorter file is rebuilt.
        write: Fills an open file. If it raises, nothing is kept.
    """
    slot = _digest([str(origin), kind])
    path = folder / f"{slot}-v{VERSION}-{_digest(stamps)}-{kind}"
    if _is_whole(path, size):
        return path
    if size > MAX_ENTRY_BYTES:
        raise ValueError(
            f"caching {origin} takes {size:,} bytes; the limit is {MAX_ENTRY_BYTES:,}. "
            "Use a smaller image_size or fewer images"
        )
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / f"{slot}.lock"):
        if _is_whole(path, size):  # Another process built it while this one waited.
            return path
        for stale in folder.glob(f"{slot}-*"):
            with contextlib.suppress(PermissionError):  # Windows keeps a file that is mapped.
                stale.unlink()
        if size > (free := shutil.disk_usage(folder).free):
            raise ValueError(
                f"caching {origin} takes {size:,} bytes, and {folder} has {free:,} free; "
                "set METALEARN_CACHE to a larger disk, or use a smaller image_size"
            )
        partial = folder / f"{slot}-partial"
        try:
            with partial.open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path


def _is_whole(path: Path, size: int) -> bool:
    return path.exists() and path.stat().st_size >= size


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:16]
