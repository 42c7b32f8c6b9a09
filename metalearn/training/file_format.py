"""The container of saved weights: a msgpack file with a format's name, version and checksum."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax import serialization

from metalearn._io.atomic import write_atomically
from metalearn._io.checksums import checksum
from metalearn.errors import InputError


def file_at(path: str | os.PathLike[str], name: str) -> Path:
    """The file `path` or, if that is a directory or ends in a slash, the file `name` in it."""
    full = Path(path).expanduser()
    return full / name if full.is_dir() or os.fspath(path).endswith(("/", os.sep)) else full


def check_format(path: Path, content: Any, name: str, version: int) -> None:
    """Raises InputError unless `content` is of the format `name`, at `version` or earlier."""
    ours = isinstance(content, dict) and str(content.get("format")) == name
    if not ours or not isinstance(content.get("version"), int):
        raise InputError(f"{path} is not a {name} file")
    if content["version"] > version:
        raise InputError(
            f"{path} has format version {content['version']}, which is newer than the version "
            f"{version} that this metalearn reads. Upgrade metalearn."
        )


def write_msgpack(
    file: Path, name: str, version: int, content: Mapping[str, Any], *, private: bool = False
) -> None:
    """Writes nested dicts as a file of the format `name`, with a checksum, atomically."""
    content = {"format": name, "version": version, **content}
    file.parent.mkdir(parents=True, exist_ok=True)
    checked = content | {"checksum": checksum(content, digits=64)}
    write_atomically(file, serialization.msgpack_serialize(checked), private=private)


def read_msgpack(file: Path, name: str, version: int) -> dict[str, Any]:
    """The content of a file of the format `name`, at `version` or earlier.

    Its checksum is verified and left out. Only version 1 may lack one.
    """
    if not file.is_file():
        raise FileNotFoundError(f"There is no saved model at {file}")
    try:
        content = serialization.msgpack_restore(file.read_bytes())
    except (ValueError, TypeError, LookupError, SyntaxError) as error:  # NumPy parses type names.
        raise InputError(f"{file} is damaged or is not a {name} file: {error}") from error
    check_format(file, content, name, version)
    stated = content.pop("checksum", None)
    unchecked = content["version"] == 1 and stated is None
    if not unchecked and str(stated) != checksum(content, digits=64):
        raise InputError(
            f"{file} is damaged: its content does not match its checksum. Copy or save it again."
        )
    return content
