"""Few-shot benchmarks by name. A copy whose counts are not the published ones is refused."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from metalearn._io.cache import cache_folder
from metalearn._io.cells import column_key
from metalearn.data.classes import cifar
from metalearn.data.classes.folders import Listing, decoded, list_classes
from metalearn.data.classes.sets import ClassSet, numbered
from metalearn.data.classes.split_files import read_split
from metalearn.data.images.decoding import checked_request
from metalearn.data.images.splits import SPLIT_NAMES
from metalearn.data.images.stores import open_store
from metalearn.errors import InputError


class Benchmark(NamedTuple):
    """A benchmark's published sizes.

    Attributes:
        title: Its name in papers.
        image_size: The usual side of its images.
        classes: The classes for training, validation and testing.
        images: The images of those three or, where papers choose the classes differently, of all.
    """

    title: str
    image_size: int
    classes: tuple[int, int, int]
    images: tuple[int, int, int] | int


BENCHMARKS = {
    "cifar_fs": Benchmark("CIFAR-FS", cifar.SIZE, (64, 16, 20), (38_400, 9_600, 12_000)),
    "fc100": Benchmark("FC100", cifar.SIZE, (60, 20, 20), (36_000, 12_000, 12_000)),
    "mini_imagenet": Benchmark("miniImageNet", 84, (64, 16, 20), (38_400, 9_600, 12_000)),
    "tiered_imagenet": Benchmark("tieredImageNet", 84, (351, 97, 160), (448_695, 124_261, 206_209)),
    "cub": Benchmark("CUB", 84, (100, 50, 50), 11_788),
}
"""The names that `read_benchmark` takes, each with its published sizes."""

_CIFAR = {"cifar_fs": cifar.CIFAR_FS, "fc100": cifar.FC100}

# The validation and test classes of Ravi and Larochelle 2017.
_MINI_VALIDATION = """
    n01855672 n02091244 n02114548 n02138441 n02174001 n02950826 n02971356 n02981792 n03075370
    n03417042 n03535780 n03584254 n03770439 n03773504 n03980874 n09256479
"""
_MINI_TEST = """
    n01930112 n01981276 n02099601 n02110063 n02110341 n02116738 n02129165 n02219486 n02443484
    n02871525 n03127925 n03146219 n03272010 n03544143 n03775546 n04146614 n04149813 n04418357
    n04522168 n07613480
"""
_MINI_HELD_OUT = dict.fromkeys(_MINI_VALIDATION.split(), 1) | dict.fromkeys(_MINI_TEST.split(), 2)


def read_benchmark(
    name: str,
    data_dir: str | os.PathLike[str],
    *,
    image_size: int | None = None,
    split_file: str | os.PathLike[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> ClassSet:
    """Reads your copy of a benchmark, and checks its counts against the published ones.

    Nothing is downloaded. The layouts are in docs/researchers/class-data.md.

    Args:
        name: "cifar_fs", "fc100", "mini_imagenet", "tiered_imagenet" or "cub".
        data_dir: A folder or a zip. For the first two it is CIFAR-100, and their splits are built
            in. The others take theirs from its split folders or CSV files, or from `split_file`.
        image_size: As in `read_class_set`. By default the benchmark's usual one.
        split_file: As in `read_class_set`.
        cache_dir: By default `cache_root()`.

    Returns:
        RGB images `[N, s, s, 3]`, with the benchmark's title as `benchmark`.

    Raises:
        FileNotFoundError: The folder is missing, or holds no classes.
        InputError: There is no split, a count differs, or as in `read_class_set`.
    """
    name = benchmark_name(name)
    benchmark = BENCHMARKS[name]
    size = benchmark.image_size if image_size is None else image_size
    location, size = checked_request(data_dir, size)
    cache = cache_folder(cache_dir, location)

    def check(classes: Iterable[str], splits: Mapping[str, int]) -> None:
        _check_counts(benchmark, Counter(classes), splits, location)

    if name in _CIFAR:
        if split_file is not None:
            raise InputError(f"{benchmark.title} has its published split, and takes no split file")
        found = cifar.read_cifar(location, size, cache, _CIFAR[name], check)
        return numbered(found._replace(benchmark=benchmark.title))
    split = None if split_file is None else read_split(Path(split_file).expanduser())
    with ExitStack() as stack:
        files = open_store(location, stack).files()
        listing = list_classes(location, files, split, tables=True)
        if listing.source == "hashed":
            raise InputError(
                f"{location} does not say how {benchmark.title}'s classes are split. Give a split "
                "file, or arrange them in train, val and test folders"
            )
        check(listing.classes.values(), listing.splits)
        listing = _compared_with_mini(listing, location) if name == "mini_imagenet" else listing
        found = decoded(location, files, listing, size, cache)
    return numbered(found._replace(benchmark=benchmark.title))


def benchmark_name(name: str) -> str:
    """The key of `BENCHMARKS` that `name` spells, as "CIFAR-FS" does "cifar_fs"."""
    for known in BENCHMARKS:
        if column_key(known) == column_key(name):
            return known
    raise InputError(f"Unknown benchmark {name!r}. Choose from: {', '.join(BENCHMARKS)}")


def _check_counts(
    benchmark: Benchmark, sizes: Counter[str], splits: Mapping[str, int], location: Path
) -> None:
    parts = [[size for name, size in sizes.items() if splits[name] == code] for code in range(3)]
    classes, images = tuple(map(len, parts)), tuple(map(sum, parts))
    counted = sum(images) if isinstance(benchmark.images, int) else images
    if (classes, counted) != (benchmark.classes, benchmark.images):
        raise InputError(
            f"{benchmark.title} has {_counts(benchmark.classes)} classes for training / validation "
            f"/ testing, and {_counts(benchmark.images)} images, but {location} has "
            f"{_counts(classes)} and {_counts(counted)}. Fetch it again, or read it without the "
            "benchmark's name"
        )


def _counts(counts: tuple[int, ...] | int) -> str:
    return f"{counts:,}" if isinstance(counts, int) else " / ".join(map(_counts, counts))


def _compared_with_mini(listing: Listing, location: Path) -> Listing:
    """Classes that are named by WordNet ids can be checked one by one."""
    if _MINI_HELD_OUT.keys().isdisjoint(listing.splits):
        return listing
    for name, code in _MINI_HELD_OUT.items():
        if listing.splits.get(name) != code:
            raise InputError(
                f"{name} is one of miniImageNet's {SPLIT_NAMES[code]} classes, but not in "
                f"{location}. Use Ravi and Larochelle's CSV files as the split"
            )
    return listing._replace(source="published")
