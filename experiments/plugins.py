"""Methods of the user's own, from the Python files that --plugin names."""

import runpy
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

from absl import flags

from metalearn import METHODS, InputError


def define_flag(own: flags.FlagValues) -> None:
    text = "A Python file that calls metalearn.register. It is run first."
    flags.DEFINE_multi_string("plugin", [], text, own, module_name="methods")


def load(files: Iterable[str]) -> None:
    for file in files:
        path = Path(file).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"--plugin={file} is not a file")
        sys.path.append(str(path.parent))  # So that it can import the files beside it.
        runpy.run_path(str(path))


def checksum(method: str, files: Iterable[str]) -> str:
    """Of the `files`, whose old runs must not pass for an edited `method`'s. "" if it is ours."""
    if method in METHODS:
        return ""
    return f"{zlib.crc32(b''.join(Path(file).expanduser().read_bytes() for file in files)):08x}"
