"""CIFAR-100 in each form that needs no pickle, and its two few-shot splits.

The images are from A. Krizhevsky, "Learning Multiple Layers of Features from Tiny Images", 2009.
CIFAR-FS is the split of Bertinetto et al. 2019, and FC100 that of Oreshkin et al. 2018, both as
Torchmeta lists them.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from metalearn._io.archives import Entry
from metalearn._io.cache import kept_rows
from metalearn._io.cells import column_key
from metalearn._io.checksums import checksum
from metalearn.data.classes.folders import Labelled, decoded, list_classes
from metalearn.data.images.decoding import cached_images, central_square
from metalearn.data.images.stores import MAX_FILE_BYTES, open_store
from metalearn.data.images.tfds import open_prepared
from metalearn.errors import InputError

SIZE = 32
_RECORD = np.dtype([("superclass", "u1"), ("label", "u1"), ("planes", "u1", (3, SIZE, SIZE))])
_RESIZED_AT_ONCE = 256

_MEMBERS = {
    "aquatic_mammals": "beaver dolphin otter seal whale",
    "fish": "aquarium_fish flatfish ray shark trout",
    "flowers": "orchid poppy rose sunflower tulip",
    "food_containers": "bottle bowl can cup plate",
    "fruit_and_vegetables": "apple mushroom orange pear sweet_pepper",
    "household_electrical_devices": "clock keyboard lamp telephone television",
    "household_furniture": "bed chair couch table wardrobe",
    "insects": "bee beetle butterfly caterpillar cockroach",
    "large_carnivores": "bear leopard lion tiger wolf",
    "large_man-made_outdoor_things": "bridge castle house road skyscraper",
    "large_natural_outdoor_scenes": "cloud forest mountain plain sea",
    "large_omnivores_and_herbivores": "camel cattle chimpanzee elephant kangaroo",
    "medium_mammals": "fox porcupine possum raccoon skunk",
    "non-insect_invertebrates": "crab lobster snail spider worm",
    "people": "baby boy girl man woman",
    "reptiles": "crocodile dinosaur lizard snake turtle",
    "small_mammals": "hamster mouse rabbit shrew squirrel",
    "trees": "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "vehicles_1": "bicycle bus motorcycle pickup_truck train",
    "vehicles_2": "lawn_mower rocket streetcar tank tractor",
}
SUPERCLASS = dict(sorted((name, top) for top, names in _MEMBERS.items() for name in names.split()))
"""Of each class. The files number both in alphabetical order."""


def _split(validation: str, test: str) -> dict[str, int]:
    """Each class's split code, from the classes or superclasses that are held out."""
    codes = dict.fromkeys(validation.split(), 1) | dict.fromkeys(test.split(), 2)
    return {name: codes.get(name, codes.get(top, 0)) for name, top in SUPERCLASS.items()}


CIFAR_FS = _split(
    """
        beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle
        otter sea shark television tractor
    """,
    """
        baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail
        sweet_pepper table telephone wardrobe whale woman worm
    """,
)
FC100 = _split(
    "large_carnivores large_omnivores_and_herbivores non-insect_invertebrates small_mammals",
    "aquatic_mammals insects medium_mammals people",
)


def read_cifar(
    location: Path,
    size: int,
    cache: Path,
    splits: dict[str, int],
    check: Callable[[list[str], Mapping[str, int]], None],
) -> Labelled:
    """All the images at `location`, once `check(classes, splits)` has passed.

    They are in order of class and then of content, so every form gives the same episodes.
    """
    images, classes = _read(location, cache, splits)
    check(classes, splits)
    order = np.lexsort(([zlib.crc32(image.tobytes()) for image in images], classes))
    images = _resized(images[order], size, cache)
    return Labelled(images, [classes[row] for row in order], splits, "published")


def _read(location: Path, cache: Path, splits: dict[str, int]) -> tuple[np.ndarray, list[str]]:
    if location.name.lower().endswith((".tar.gz", ".tgz", ".tar")):
        raise InputError(f"Unpack {location}, and name its folder. It must be the binary version")
    if prepared := open_prepared(location, "cifar100", ("train", "test")):
        labels = prepared.integers(("coarse_label", "label"), np.int16, cache)
        return cached_images(prepared.images, SIZE, cache), _classes(
            labels[:, 0], labels[:, 1], location
        )
    with ExitStack() as stack:
        files = open_store(location, stack).files()
        named = {path.rpartition("/")[2].lower(): path for path in sorted(files)}
        if paths := [named[name] for name in ("train.bin", "test.bin") if name in named]:
            records = np.concatenate([_records(f"{p} in {location}", files[p]) for p in paths])
            classes = _classes(records["superclass"], records["label"], location)
            return records["planes"].transpose(0, 2, 3, 1), classes
        if {"meta", "train", "test"} <= named.keys():
            raise InputError(
                f"{location} is CIFAR-100's Python version, which is pickled and so is never read. "
                "Download cifar-100-binary.tar.gz from the same page, and unpack it"
            )
        listing = list_classes(location, files, splits, tables=False)
        images, classes, *_ = decoded(location, files, listing, SIZE, cache)
    own = {column_key(name): name for name in SUPERCLASS}
    return images, [own[column_key(name)] for name in classes]


def _records(source: str, file: Entry) -> np.ndarray:
    if file.size % _RECORD.itemsize:
        raise InputError(f"{source} is cut short, or is not made of CIFAR-100's 3,074-byte records")
    return np.frombuffer(file.content(source, MAX_FILE_BYTES), _RECORD)


def _classes(superclasses: np.ndarray, labels: np.ndarray, location: Path) -> list[str]:
    """The names of `labels` [N], which must lie in their `superclasses` [N]."""
    names, tops = list(SUPERCLASS), sorted(_MEMBERS)
    pairs = {(tops.index(top), label) for label, top in enumerate(SUPERCLASS.values())}
    if wrong := set(zip(superclasses.tolist(), labels.tolist(), strict=True)) - pairs:
        raise InputError(
            f"{location} is damaged or is not CIFAR-100: it has an image of class {min(wrong)[1]} "
            f"in superclass {min(wrong)[0]}"
        )
    return [names[label] for label in labels]


def _resized(images: NDArray[np.uint8], size: int, cache: Path) -> NDArray[np.uint8]:
    if size == SIZE:
        return np.ascontiguousarray(images)

    def batches(done: int) -> Iterator[NDArray[np.uint8]]:
        for start in range(done, len(images), _RESIZED_AT_ONCE):
            some = images[start : start + _RESIZED_AT_ONCE]
            yield np.stack([central_square(Image.fromarray(image), size) for image in some])

    name, shape = ("images", f"{size} px of CIFAR-100"), (len(images), size, size, 3)
    return kept_rows(cache, name, checksum(images), shape, np.uint8, batches)
