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

from metalearn._io.atomic import replacing
from metalearn.errors import InputError

VERSION = 1
"""Raise this whenever the same input would give different cached bytes."""

MAX_ENTRY_BYTES = 64 * 2**30


def cache_root() -> Path:
    """The folder of every cache: `$METALEARN_CACHE`, or else the user's cache folder."""
    chosen = os.environ.get("METALEARN_CACHE") or platformdirs.user_cache_dir("metalearn")
    return Path(chosen).expanduser()


def keep_compiled_programs() -> None:
    """Has JAX store what it compiles, unless the user has set up its cache. For commands alone."""
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_root() / "compiled"))
        # The many small programs add up to seconds.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def cache_folder(
    cache_dir: str | os.PathLike[str] | None, data_dir: Path, subfolder: str = "attribute-sets"
) -> Path:
    """`subfolder` of `cache_dir`, or else of `cache_root()`. It may not lie inside `data_dir`."""
    folder = Path(cache_dir or cache_root()).expanduser().resolve()
    if folder.is_relative_to(data_dir):
        raise InputError(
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
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / f"{slot}.lock"):
        if _is_whole(path, size):  # Another process built it while this one waited.
            return path
        for stale in folder.glob(f"*{slot}-*"):  # With what a killed process left half written.
            with contextlib.suppress(PermissionError):  # Windows keeps a file that is mapped.
                stale.unlink()
        check_room(folder, origin, size)
        with replacing(path) as file:
            write(file)
    return path


def check_room(folder: Path, what: object, size: int, *, written: int = 0) -> None:
    """Refuses a file of `size` bytes, `written` of which exist, that `folder` may not hold."""
    if size > MAX_ENTRY_BYTES:
        raise InputError(
            f"caching {what} takes {size:,} bytes; the limit is {MAX_ENTRY_BYTES:,}. "
            "Use a smaller image_size or fewer images"
        )
    if size - written > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"caching {what} takes {size:,} bytes, and {folder} has {free:,} free; "
            "set METALEARN_CACHE to a larger disk, or use a smaller image_size"
        )


def _is_whole(path: Path, size: int) -> bool:
    return path.exists() and path.stat().st_size >= size


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:16]
