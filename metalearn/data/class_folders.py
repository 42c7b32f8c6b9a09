"""Finding a user's classes and their split in a folder or zip of class folders."""

import hashlib
import logging
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalearn.data.images import EncodedImages, cached_images
from metalearn.data.stores import Store

logger = logging.getLogger(__name__)

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm"),
)
_UNSUPPORTED = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".svg", ".dcm", ".dng")
_SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validation"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}
_VALIDATION_SHARE, _TEST_SHARE = 0.16, 0.2


class Labelled(NamedTuple):
    """Decoded images, before their classes are numbered.

    Attributes:
        images: uint8 `[N, s, s, channels]`.
        classes: The class name of each of the `N` images.
        splits: The split code of each class name.
    """

    images: NDArray[np.uint8]
    classes: list[str]
    splits: dict[str, int]


def image_paths(paths: Iterable[str], suffixes: tuple[str, ...] = _SUFFIXES) -> list[str]:
    """Those of `paths` that are named as images and are not hidden, sorted."""
    return sorted(
        path
        for path in paths
        if path.lower().endswith(suffixes)
        and not any(part[0] == "." or part == "__MACOSX" for part in _parts(path))
    )


def read_class_folders(store: Store, stamps: Mapping[str, str], size: int, cache: Path) -> Labelled:
    """The classes in `store`, whose files are the keys of `stamps`, as RGB `[N, size, size, 3]`."""
    paths = image_paths(stamps)
    _warn_of(image_paths(stamps, _UNSUPPORTED), "are in a format that cannot be read", store)
    folders = _unwrapped({path: _parts(path)[:-1] for path in paths})
    classes, splits = _given_split(folders, store) or _own_split(folders)
    if not classes:
        archives = [path for path in stamps if path.lower().endswith(".zip")]
        raise FileNotFoundError(
            f"no classes found in {store.location}: expected Omniglot, or a folder for each class "
            f"with images in it ({', '.join(_SUFFIXES)})"
            + (f". To read {min(archives)}, name that file or unpack it" if archives else "")
        )
    _warn_of([path for path in paths if path not in classes], "are in no class folder", store)
    paths = sorted(classes, key=classes.__getitem__)

    def read() -> Iterator[tuple[str, bytes]]:
        return ((f"{path} in {store.location}", store.read(path)) for path in paths)

    encoded = EncodedImages(store.location, len(paths), [f"{p}:{stamps[p]}" for p in paths], read)
    return Labelled(cached_images(encoded, size, cache), [classes[p] for p in paths], splits)


def _parts(path: str) -> list[str]:
    """A path's names, composed alike whether macOS or another system wrote them."""
    return [part for part in unicodedata.normalize("NFC", path).split("/") if part not in ("", ".")]


def _unwrapped(folders: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each image's folders, less outer ones that wrap all the classes, as a zip's often does."""
    while True:
        folders = {path: names for path, names in folders.items() if names}
        tops = {names[0] for names in folders.values()}
        if len(tops) != 1 or tops.pop().lower() in _SPLIT_FOLDERS:
            return folders
        if all(len(names) == 1 for names in folders.values()):
            return folders
        folders = {path: names[1:] for path, names in folders.items()}


def _given_split(
    folders: dict[str, list[str]], store: Store
) -> tuple[dict[str, str], dict[str, int]] | None:
    """Each image's class and each class's split, or None if there are no split folders."""
    # A folder called `train` that holds its images directly is a class, such as of vehicles.
    nested = Counter(len(f) > 1 for f in folders.values() if f[0].lower() in _SPLIT_FOLDERS)
    tops = {names[0] for names in folders.values()}
    others = sorted(top for top in tops if top.lower() not in _SPLIT_FOLDERS)
    if others and nested[True] <= nested[False]:
        return None
    if others:
        raise ValueError(
            f"{store.location} has split folders, and also images in {others[0]!r}, which is not "
            "train, val, validation or test; rename it or move it"
        )
    classes, places = {}, dict[str, str]()
    for path, (top, *inner) in folders.items():
        if inner:
            classes[path] = inner[0]
            first = places.setdefault(inner[0], top)
            if _SPLIT_FOLDERS[first.lower()] != _SPLIT_FOLDERS[top.lower()]:
                raise ValueError(
                    f"class {inner[0]!r} is in both {first}/ and {top}/ in {store.location}. "
                    "Few-shot splits must share no class: keep it in one, or name a folder of "
                    "class folders to have its classes split"
                )
    return classes, {name: _SPLIT_FOLDERS[top.lower()] for name, top in places.items()}


def _own_split(folders: dict[str, list[str]]) -> tuple[dict[str, str], dict[str, int]]:
    """Each image's class, and a split of the classes in order of a hash of their names."""
    classes = {path: names[0] for path, names in folders.items()}
    names = sorted(
        set(classes.values()),
        key=lambda name: hashlib.sha256(name.encode(errors="surrogatepass")).digest(),
    )
    validation, test = (round(share * len(names)) for share in (_VALIDATION_SHARE, _TEST_SHARE))
    codes = [0] * (len(names) - validation - test) + [1] * validation + [2] * test
    return classes, dict(zip(names, codes, strict=True))


def _warn_of(paths: Collection[str], reason: str, store: Store) -> None:
    if paths:
        logger.warning(
            "Ignoring %d images in %s that %s, such as %s",
            *(len(paths), store.location, reason, min(paths)),
        )
