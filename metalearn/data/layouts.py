"""Finding the tables and images of CelebA, WBCAtt or a user's own set, in folders and zips."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalearn.data import attribute_tables
from metalearn.data.attribute_tables import ATTRIBUTE_COLUMNS, FILE_COLUMNS, Group, file_key
from metalearn.data.celeba import celeba_groups
from metalearn.data.images import EncodedImages
from metalearn.data.stores import IMAGE_FOLDERS, Archive, Folder, Store, open_archive
from metalearn.data.tables import Table, read_delimited, read_spaced

logger = logging.getLogger(__name__)

VALUE_TABLES = ("attributes.csv", "list_attr_celeba.txt", "list_attr_celeba.csv")
_CELEBA_PARTITIONS = ("list_eval_partition.txt", "list_eval_partition.csv")


class Listing(NamedTuple):
    """A data set before its images are decoded.

    Attributes:
        images: The `N` images.
        names: The `A` attribute names.
        values: Returns bool `[N, A]`, which in some forms takes a pass over the data.
        groups: The group of each attribute that is to be used.
        image_split: Split codes `[N]`.
    """

    images: EncodedImages
    names: tuple[str, ...]
    values: Callable[[], NDArray[np.bool_]]
    groups: dict[str, Group]
    image_split: NDArray[np.int8]


def list_files(data_dir: Path, cache: Path, stack: ExitStack) -> Listing | None:
    """The set at `data_dir`, or None if it has no attribute table. `stack` closes its archives."""
    for store in _stores(data_dir, stack):
        if tables := store.find(VALUE_TABLES):
            nearest = [path for path in tables if path.count("/") == tables[0].count("/")]
            if len({posixpath.dirname(path) for path in nearest}) > 1:
                raise ValueError(
                    f"{store.location} holds several data sets ({', '.join(nearest)}); "
                    "name the folder of one"
                )
            return _list(store, tables[0], cache, stack)
    return None


def _stores(data_dir: Path, stack: ExitStack) -> Iterator[Store]:
    if data_dir.is_dir():
        yield Folder(data_dir)
    for path in sorted(data_dir.glob("[!.]*.zip")) if data_dir.is_dir() else [data_dir]:
        yield stack.enter_context(closing(Archive(path)))


def _list(store: Store, path: str, cache: Path, stack: ExitStack) -> Listing:
    folder, name = posixpath.split(path)
    is_celeba = name.lower() != "attributes.csv"
    if posixpath.basename(folder).lower() == "anno":
        folder = posixpath.dirname(folder)
    root = f"{folder}/" if folder else ""

    table = _table(store, path, FILE_COLUMNS)
    names = table.columns[1:]
    files, values = attribute_tables.read_values(table)
    if is_celeba:
        groups = celeba_groups(table.source, names)
    elif found := store.find(["attribute_split.csv"], root):
        groups = attribute_tables.read_groups(_table(store, found[0], ATTRIBUTE_COLUMNS), names)
    else:
        groups = {name: Group(name, None) for name in names}
    partitions = store.find(_CELEBA_PARTITIONS if is_celeba else ["partition.csv"], root)
    if is_celeba and not partitions:
        raise FileNotFoundError(
            f"CelebA at {store.location / root} lacks {' or '.join(_CELEBA_PARTITIONS)}"
        )

    folders = IMAGE_FOLDERS if is_celeba else ("images",)
    rows, images = _find_images(store, root, folders, files, cache, stack)
    if len(rows) < len(files):
        logger.warning(
            "Using %d of the %d images in %s; the others, such as %s, are not in %s",
            *(len(rows), len(files), table.source),
            *(files[min(set(range(len(files))) - set(rows))], images.origin),
        )
    files = [files[row] for row in rows]
    if partitions:
        partition = _table(store, partitions[0], FILE_COLUMNS, ["split"])
        image_split = attribute_tables.read_partition(partition, files)
    else:
        image_split = attribute_tables.hash_partition(files)
    return Listing(images, names, lambda: values[rows], groups, image_split)


def _table(
    store: Store, path: str, keys: Sequence[str], headerless: Sequence[str] | None = None
) -> Table:
    source = str(store.location / path)
    if path.lower().endswith(".txt"):
        return read_spaced(source, store.read(path), headerless)
    return read_delimited(source, store.read(path), keys)


def _find_images(
    store: Store,
    root: str,
    folders: Sequence[str],
    files: Sequence[str],
    cache: Path,
    stack: ExitStack,
) -> tuple[list[int], EncodedImages]:
    """The positions in `files` that have an image, in order of its path, and those images."""
    for name in (name for folder in folders for name in (folder, f"{folder}.zip")):
        for path in store.find([name], root):
            if name.endswith(".zip"):
                archive = open_archive(store, path, cache)
                holder: Store = stack.enter_context(closing(archive))
                under = ""
            else:
                holder, under = store, f"{path}/"
            stamps = holder.stamps(under)
            if matched := _match(holder, under, list(stamps), files):
                rows = sorted(matched, key=lambda row: file_key(matched[row]))
                paths = [matched[row] for row in rows]
                return rows, _encoded(store.location / path, holder, paths, stamps)
    places = " or ".join(f"{folder}/ or {folder}.zip" for folder in folders)
    raise FileNotFoundError(
        f"no images found in {store.location / root}: expected the files that the table names, "
        f"such as {files[0]}, in {places}"
    )


def _match(store: Store, under: str, paths: Sequence[str], files: Sequence[str]) -> dict[int, str]:
    """For each position in `files` that has one, the path that ends with that file key."""
    by_name = defaultdict(list)
    for path in paths:
        by_name[file_key(path.rpartition("/")[2])].append(path)
    rows: dict[str, int] = {}
    for row, file in enumerate(files):
        candidates = by_name.get(file.rpartition("/")[2], [])
        if "/" in file:
            candidates = [p for p in candidates if f"/images/{file_key(p)}".endswith(f"/{file}")]
        if len(candidates) > 1:
            exact = [p for p in candidates if file_key(p.removeprefix(under)) == file]
            if len(exact) != 1:
                raise ValueError(
                    f"file name {file!r} is repeated in {store.location}: "
                    f"{' and '.join(sorted(candidates)[:2])}. Give the subfolder in the table"
                )
            candidates = exact
        if candidates and (first := rows.setdefault(candidates[0], row)) != row:
            raise ValueError(f"{files[first]!r} and {file!r} both name the image {candidates[0]}")
    return {row: path for path, row in rows.items()}


def _encoded(origin: Path, store: Store, paths: list[str], stamps: dict[str, str]) -> EncodedImages:
    def read() -> Iterator[tuple[str, bytes]]:
        for path in paths:
            yield f"{path} in {store.location}", store.read(path)

    return EncodedImages(origin, len(paths), [f"{path}:{stamps[path]}" for path in paths], read)
