"""Finding each image's class and each class's split in a folder or zip, before any is decoded."""

import hashlib
import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalearn._io.archives import Entry
from metalearn._io.cells import column_key
from metalearn.data.classes.split_files import CLASS_COLUMNS, add_class, class_table
from metalearn.data.images.decoding import (
    SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    cached_images,
    stored_images,
)
from metalearn.data.images.splits import SPLIT_CODES
from metalearn.errors import InputError

logger = logging.getLogger(__name__)

SplitSource = Literal["published", "given", "hashed"]

_VALIDATION_SHARE, _TEST_SHARE = 0.16, 0.2  # As in miniImageNet's 64, 16 and 20 classes.
_FILE_COLUMNS = "filename", "file", "image", "path"


class Listing(NamedTuple):
    """The class of each image's path, the split code of each class, and where those come from."""

    classes: dict[str, str]
    splits: dict[str, int]
    source: SplitSource


class Labelled(NamedTuple):
    """Decoded images, before their classes are numbered.

    Attributes:
        images: uint8 `[N, s, s, channels]`.
        classes: The class name of each of the `N` images.
        splits: The split code of each class name.
        source: As `ClassSet.split_source`.
        benchmark: As in `ClassSet`.
    """

    images: NDArray[np.uint8]
    classes: list[str]
    splits: dict[str, int]
    source: SplitSource
    benchmark: str | None = None


def image_paths(paths: Iterable[str], suffixes: tuple[str, ...]) -> list[str]:
    """Those of `paths` that are named as images, sorted."""
    return sorted(path for path in paths if path.lower().endswith(suffixes))


def list_classes(
    location: Path, files: Mapping[str, Entry], split: Mapping[str, int] | None, *, tables: bool
) -> Listing:
    """The classes among the `files` at `location`.

    Args:
        location: For messages.
        files: By path.
        split: Each class's split code, in place of the split that the layout has.
        tables: Whether tables of the images count even if there are class folders.
    """
    paths = image_paths(files, SUFFIXES + UNSUPPORTED_SUFFIXES)
    # Accents are composed alike, whether macOS or another system wrote the names.
    folders = _unwrapped({p: unicodedata.normalize("NFC", p).split("/")[:-1] for p in paths})
    classes, splits = _by_folders(folders, location, pooled=split is not None)
    if not splits and (tables or len(set(classes.values())) < 2):
        classes, splits = _by_tables(location, files, paths) or (classes, splits)
    if not classes:
        archives = [path for path in files if path.lower().endswith(".zip")]
        raise FileNotFoundError(
            f"no classes found in {location}: expected Omniglot, or a folder for each class "
            f"with images in it ({', '.join(SUFFIXES)})"
            + (f". To read {min(archives)}, name that file or unpack it" if archives else "")
        )
    read = {path: classes[path] for path in image_paths(classes, SUFFIXES)}
    if left := [path for path in paths if path not in read]:
        message = "Ignoring %d images in %s that are in no class or in another format, such as %s"
        logger.warning(message, len(left), location, left[0])
    names = set(classes.values())
    splits = splits if split is None else chosen_classes(names, split, location)
    if lost := set(splits or names).difference(read.values()):  # The others' split would change.
        raise InputError(
            f"The class {min(lost)!r} in {location} has no image in a format that can be read. "
            "Convert its images to JPEG or PNG, or move its folder"
        )
    if not splits:
        return Listing(read, _hashed(names), "hashed")
    return Listing({path: name for path, name in read.items() if name in splits}, splits, "given")


def decoded(
    location: Path, files: Mapping[str, Entry], listing: Listing, size: int, cache: Path
) -> Labelled:
    """The images of `listing`, as RGB `[N, size, size, 3]`."""
    paths = sorted(listing.classes, key=listing.classes.__getitem__)
    encoded = stored_images(location, [(path, files[path]) for path in paths])
    classes = [listing.classes[path] for path in paths]
    return Labelled(cached_images(encoded, size, cache), classes, listing.splits, listing.source)


def chosen_classes(
    names: Collection[str], split: Mapping[str, int], location: Path
) -> dict[str, int]:
    """The code of each of the data's `names` that `split` has, if need be in another spelling."""
    spellings = defaultdict(list)
    for name in names:
        spellings[column_key(name)].append(name)
    chosen: dict[str, int] = {}
    for name, code in split.items():
        found = [name] if name in names else spellings[column_key(name)]
        if len(found) != 1:
            raise InputError(
                f"The split names the class {name!r}, which {location} does not have. Its "
                f"{len(names)} classes include {', '.join(map(repr, sorted(found or names)[:3]))}"
            )
        add_class(chosen, found[0], code, "The split file")
    if left := sorted(set(names) - chosen.keys()):
        logger.warning(
            "Leaving out %d classes that are in no split, such as %r", len(left), left[0]
        )
    return chosen


def _unwrapped(folders: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each image's folders, less outer ones that wrap all the classes, as a zip's often does."""
    while True:
        folders = {path: names for path, names in folders.items() if names}
        tops = {names[0] for names in folders.values()}
        is_flat = all(len(names) == 1 for names in folders.values())
        if is_flat or len(tops) != 1 or tops.pop().lower() in SPLIT_CODES:
            return folders
        folders = {path: names[1:] for path, names in folders.items()}


def _by_folders(
    folders: dict[str, list[str]], location: Path, *, pooled: bool
) -> tuple[dict[str, str], dict[str, int]]:
    """Each image's class and, if there are split folders that are not `pooled`, each class's."""
    # A folder called `train` that holds its images directly is a class, such as of vehicles.
    nested = Counter(len(f) > 1 for f in folders.values() if f[0].lower() in SPLIT_CODES)
    tops = {names[0] for names in folders.values()}
    others = sorted(top for top in tops if top.lower() not in SPLIT_CODES)
    if others and nested[True] <= nested[False]:
        return {path: names[0] for path, names in folders.items()}, {}
    if others:
        raise InputError(
            f"{location} has split folders, and also images in {others[0]!r}, which is not "
            "train, val, validation or test; rename it or move it"
        )
    classes, places = {}, dict[str, str]()
    for path, (top, *inner) in folders.items():
        if inner:
            classes[path] = inner[0]
            first = top if pooled else places.setdefault(inner[0], top)
            if SPLIT_CODES[first.lower()] != SPLIT_CODES[top.lower()]:
                raise InputError(
                    f"class {inner[0]!r} is in both {first}/ and {top}/ in {location}. "
                    "Few-shot splits must share no class: keep it in one, or give a benchmark's "
                    "name or a split file, which pool the folders"
                )
    return classes, {name: SPLIT_CODES[top.lower()] for name, top in places.items()}


def _by_tables(
    location: Path, files: Mapping[str, Entry], paths: list[str]
) -> tuple[dict[str, str], dict[str, int]] | None:
    """As `_by_folders`, from miniImageNet's table for each split or Meta-Album's `labels.csv`."""
    stems = {
        path: PurePosixPath(path.lower()).stem for path in files if path[-4:].lower() == ".csv"
    }
    tables = [path for path, stem in stems.items() if stem in SPLIT_CODES]
    tables = tables or [path for path, stem in stems.items() if stem == "labels"]
    if not tables:
        return None
    by_name = defaultdict(list)
    for path in paths:
        by_name[path.rpartition("/")[2]].append(path)
    classes, splits = dict[str, str](), dict[str, int]()
    for file in sorted(tables):
        table = class_table(f"{file} in {location}", files[file])
        image, label = table.column(*_FILE_COLUMNS), table.column(*CLASS_COLUMNS)
        if image is None:
            raise InputError(f"{table.source} has no column named filename")
        for row in table.rows:
            table.check_row(row, image, label)
            given, name = row.cell(image).replace("\\", "/").removeprefix("./"), row.cell(label)
            found = [p for p in by_name[given.rpartition("/")[2]] if f"/{p}".endswith(f"/{given}")]
            if len(found) != 1:
                raise table.error(row, f"{len(found)} images are named {given!r}, and not one")
            if stems[file] in SPLIT_CODES:
                name = add_class(splits, name, SPLIT_CODES[stems[file]], location)
            if classes.setdefault(found[0], name) != name:
                raise table.error(row, f"{given!r} is already in the class {classes[found[0]]!r}")
    return classes, splits


def _hashed(names: Collection[str]) -> dict[str, int]:
    """A split of the classes in order of a hash of their names."""
    names = sorted(names, key=lambda n: hashlib.sha256(n.encode(errors="surrogatepass")).digest())
    validation, test = (round(share * len(names)) for share in (_VALIDATION_SHARE, _TEST_SHARE))
    codes = [0] * (len(names) - validation - test) + [1] * validation + [2] * test
    return dict(zip(names, codes, strict=True))
