"""The examples in a folder of class folders, and images read a few at a time."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from metalearn._io.archives import Entry, is_litter
from metalearn._io.cells import fold
from metalearn.classify.estimator import MAX_EXAMPLES
from metalearn.data.images.loading import decode_files, outer_folders
from metalearn.errors import InputError, check_limit

_AT_ONCE = 64
_NEGATIVE = re.compile(r"(no|not|non|neg|negatives?|without|others?|false|absent)(_.*)?")

Warn = Callable[[str], None]


class Read(NamedTuple):
    """The `files` [n] that could be read, and the `rows` [n, ...] that were made of them."""

    files: list[Entry]
    rows: np.ndarray


def printable(name: str) -> str:
    """`name`, with escapes for the bytes of a file's name that are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def find_examples(files: list[Entry], labelled: Path, unlabelled: Path, warn: Warn) -> list[Entry]:
    """Those `files` of `labelled` that are in a class's folder, named from that folder on."""
    labelled, unlabelled = labelled.resolve(), unlabelled.resolve()
    if unlabelled != labelled and unlabelled.is_relative_to(labelled):
        inside = unlabelled.relative_to(labelled).parts
        files = [file for file in files if file.parts[: len(inside)] != inside]
    for _ in range(outer_folders(files)):
        if len(splits := sorted({file.parts[0] for file in files if len(file.parts) > 1})) > 1:
            first = next((name for name in splits if fold(name).startswith("train")), splits[0])
            raise InputError(
                f"{labelled} holds the splits {', '.join(splits)}, which are no classes. Give one "
                f"of them, such as {labelled / first}"
            )
        _name_empty_classes(files, labelled, unlabelled, warn)
        labelled /= splits[0]
        files = [file.below(1) for file in files]
    examples = [file for file in files if len(file.parts) > 1]
    check_limit(labelled, len(examples), MAX_EXAMPLES, "examples")
    _check_classes(examples, labelled)
    for file in files:
        if len(file.parts) == 1:
            warn(f"Passed over {printable(file.name)}: it is in no class's folder")
    _name_empty_classes(files, labelled, unlabelled, warn)
    return examples


def _name_empty_classes(files: list[Entry], labelled: Path, unlabelled: Path, warn: Warn) -> None:
    filled = {file.parts[0] for file in files}
    for folder in sorted(labelled.glob("*/")) if labelled.is_dir() else ():
        is_class = folder.is_dir() and not is_litter(folder.name)
        if is_class and folder.name not in filled and not unlabelled.is_relative_to(folder):
            warn(f"Passed over the class {printable(folder.name)}: it has no images")


def _check_classes(examples: Sequence[Entry], source: Path) -> None:
    classes = sorted({file.parts[0] for file in examples})
    if len(classes) < 2:
        found = f"only {printable(classes[0])!r}" if classes else "none"
        raise InputError(
            f"{source} needs a folder of images for each of two or more classes, and has {found}"
        )


def positive_last(classes: list[str], positive: str | None) -> list[str]:
    """Two `classes` as a model of attributes takes them. By default their names decide.

    >>> positive_last(["hat", "no hat"], None), positive_last(["negative", "positive"], None)
    (['no hat', 'hat'], ['negative', 'positive'])
    """
    if positive is None:
        return sorted(classes, key=lambda name: not _NEGATIVE.fullmatch(fold(name)))
    if positive not in classes or len(classes) != 2:
        raise InputError(f"{positive!r} must be one of two classes, but they are {classes}")
    return sorted(classes, key=lambda name: name == positive)


def read(
    files: Sequence[Entry], size: int, use: Callable[[np.ndarray], np.ndarray], warn: Warn
) -> Read:
    """`use(pixels)` for uint8 pixels [m, size, size, 3], of which few are in memory at once."""
    kept: list[Entry] = []
    rows = np.empty(0)
    with tqdm(total=len(files), unit="image", delay=2, leave=False, disable=None) as bar:
        for start in range(0, len(files), _AT_ONCE):
            chunk, images = files[start : start + _AT_ONCE], []
            for file, image in zip(chunk, decode_files(chunk, size), strict=True):
                if isinstance(image, str):
                    warn(f"Cannot read {printable(file.name)}: {image}")
                else:
                    if (image == image[:1, :1]).all():
                        warn(f"{printable(file.name)} is of one colour, once read")
                    kept.append(file)
                    images.append(image)
            if images:
                made = use(np.stack(images))
                rows = rows if rows.size else np.empty((len(files), *made.shape[1:]), made.dtype)
                rows[len(kept) - len(made) : len(kept)] = made
            bar.update(len(chunk))
    return Read(kept, rows[: len(kept)])
