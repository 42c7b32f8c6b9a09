"""A run's work directory: its lock, its record of settings, and its Orbax checkpoints."""

import contextlib
import json
import logging
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax

from metalearn._io.atomic import write_atomically, write_error
from metalearn.base import PyTree
from metalearn.errors import InputError, as_input_error
from metalearn.training import storage

_FORMAT, _VERSION = "metalearn run", 1
_KEPT = 2
_CHECKSUMS = "checksums.json"
_LONGEST_PATH = 140
"""What Orbax's temporary folders and hashed names add to the work directory's path."""


class Checkpoints:
    """The latest few states of a run. `open_run` makes one."""

    def __init__(self, checkpointer: Any) -> None:
        self._checkpointer = checkpointer
        self._failed = False

    @property
    def latest(self) -> int | None:
        """The step of the newest checkpoint, if there is one."""
        latest = self._checkpointer.latest
        return None if latest is None else latest.step

    def save(self, step: int, tree: PyTree) -> None:
        """Writes a tree of arrays and waits for it, unless that step is already stored."""
        if step == self.latest:
            return
        arrays, folder = storage.to_host(tree), Path(self._checkpointer.directory) / str(step)
        previous = self.latest
        try:
            self._checkpointer.save(step, arrays, force=True)
        except Exception as error:
            self._failed = True
            failure = write_error(folder, _system_error(error))
            failure.add_note(describe(previous))
            raise failure from error
        write_atomically(folder / _CHECKSUMS, json.dumps(_checksums(folder)).encode())

    def restore(self, like: PyTree) -> PyTree:
        """The newest checkpoint, as a tree of the same structure and shapes as `like`."""
        latest = self._checkpointer.latest
        try:
            _verify(Path(latest.path))
            stored = self._checkpointer.load(latest.step, storage.to_host(like))
        except (PermissionError, MemoryError):
            raise
        except Exception as error:  # Orbax's readers raise many types, bare Exception among them.
            raise InputError(
                f"The checkpoint {latest.path} is damaged or incomplete. Delete that folder to "
                "resume from the checkpoint before it, or to start again if there is none."
            ) from error
        return storage.from_host(stored, like)

    def close(self) -> None:
        """Waits for Orbax, and gives back the space that a failed save took."""
        if not self._failed:
            self._checkpointer.close()
            return
        with contextlib.suppress(Exception):  # Orbax raises the failure a second time.
            self._checkpointer.close()
        for partial in Path(self._checkpointer.directory).glob("*.orbax-checkpoint-tmp*"):
            shutil.rmtree(partial, ignore_errors=True)


def describe(step: int | None) -> str:
    """A sentence on the newest checkpoint, for the message of a run that stops."""
    return "There is no checkpoint." if step is None else f"The checkpoint of step {step} is kept."


@contextlib.contextmanager
def open_run(directory: Path, settings: dict[str, Any], like: PyTree) -> Iterator[Checkpoints]:
    """Holds a work directory for one run, creating it if need be.

    Args:
        directory: The work directory.
        settings: JSON-able values that a resumed run must share with the stored one.
        like: A tree of the arrays that a checkpoint holds.

    Raises:
        RuntimeError: If another run is using the directory.
        InputError: If it has checkpoints of other settings, shapes or format.
    """
    from absl import logging as absl_logging
    from orbax.checkpoint import v1 as orbax

    record = {
        "format": _FORMAT,
        "version": _VERSION,
        "settings": settings,
        "arrays": storage.layout(like),
    }
    with as_input_error("config and recipe must be JSON-able", TypeError):
        text = json.dumps(record, indent=2)

    directory.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(directory / ".lock", timeout=0))
        except filelock.Timeout:
            raise RuntimeError(f"Another run is using the work directory {directory}") from None
        _check_path_length(directory)
        absl_logging.get_absl_logger().addFilter(_not_from_orbax)
        stack.callback(absl_logging.get_absl_logger().removeFilter, _not_from_orbax)
        _write_or_check_record(directory, text)
        context = orbax.Context()
        if jax.process_count() > 1:  # Only process 0 comes here, so Orbax must wait for no other.
            context.multiprocessing.active_processes = {0}
        checkpointer = orbax.training.Checkpointer(
            directory / "checkpoints",
            context=context,
            preservation_policy=orbax.training.preservation_policies.LatestN(_KEPT),
            cleanup_tmp_directories=True,
        )
        yield stack.enter_context(contextlib.closing(Checkpoints(checkpointer)))


def _check_path_length(directory: Path) -> None:
    """Tries a path as long as a checkpoint's now, since Windows allows only 260 by default."""
    probe = directory / ".path".ljust(_LONGEST_PATH, "_")
    try:
        probe.touch()
    except OSError as error:
        raise InputError(
            f"Checkpoints add {_LONGEST_PATH} characters to the path {directory}, and such a file "
            f"cannot be made: {error.strerror}. Use a shorter path, or enable Windows' long paths."
        ) from error
    probe.unlink()


def _not_from_orbax(entry: logging.LogRecord) -> bool:
    """Even its errors are dropped, which each of its threads logs before one is raised here."""
    return "orbax" not in Path(entry.pathname).parts


def _write_or_check_record(directory: Path, text: str) -> None:
    """A run with no checkpoint takes the record `text`. One that has any must have the same."""
    file = directory / "run.json"
    started = any(path.name.isdigit() for path in directory.glob("checkpoints/*"))
    stored = _read_record(file) if started or file.exists() else None
    if started and stored is not None:
        _check_same(directory, stored, json.loads(text))
    else:
        write_atomically(file, text.encode() + b"\n")


def _system_error(error: Exception) -> OSError:
    """The cause of a failed save. TensorStore raises a ValueError with the code in its text."""
    if isinstance(error, OSError):
        return error
    if code := re.search(r"os_error_code='(\d+)'", str(error)):
        return OSError(int(code[1]), os.strerror(int(code[1])))
    return OSError(str(error))


def _checksums(folder: Path) -> dict[str, int]:
    files = (file for file in folder.glob("state/**/*") if file.is_file())
    return {file.relative_to(folder).as_posix(): zlib.crc32(file.read_bytes()) for file in files}


def _verify(folder: Path) -> None:
    """Finds damage before Orbax does, whose failed reads go on printing errors in the background.

    A run that was killed just after saving has a whole checkpoint and no checksums.
    """
    if (folder / _CHECKSUMS).exists():
        stored = json.loads((folder / _CHECKSUMS).read_bytes())
        if not stored.items() <= _checksums(folder).items():
            raise ValueError("Its files do not match their checksums")


def _read_record(file: Path) -> dict[str, Any]:
    if not file.exists():
        raise InputError(
            f"{file.parent} has checkpoints but no {file.name}. Use another work directory."
        )
    with as_input_error(f"{file} is damaged", ValueError):
        stored = json.loads(file.read_bytes())
    storage.check_format(file, stored, _FORMAT, _VERSION)
    return stored


def _check_same(directory: Path, stored: dict[str, Any], given: dict[str, Any]) -> None:
    for part, what in (
        ("settings", "another configuration"),
        ("arrays", "params or optimiser state of other shapes"),
    ):
        if lines := storage.differences(stored.get(part, {}), given[part]):
            heading = f"{directory} holds a run with {what}. Use another work directory, or undo:"
            raise InputError("\n  ".join([heading, *lines]))
    if list(stored["arrays"]) != list(given["arrays"]):  # A checkpoint holds them by position.
        raise InputError(f"{directory} holds the same arrays in another order, so it cannot resume")
