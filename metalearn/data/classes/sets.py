"""A set of images in classes, the call that reads one from disk, and its episodes."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from metalearn._checks import check_counts
from metalearn._io.cache import cache_folder
from metalearn.base import Episode, Examples
from metalearn.data.attributes.sets import SPLIT_NAMES, check_codes, check_images
from metalearn.data.classes import omniglot
from metalearn.data.classes.folders import (
    Labelled,
    SplitSource,
    chosen_classes,
    decoded,
    list_classes,
)
from metalearn.data.classes.split_files import read_split
from metalearn.data.images.decoding import checked_request
from metalearn.data.images.stores import open_store
from metalearn.data.sampling.arrays import check_sizes, class_episodes
from metalearn.data.sampling.rows import row_reader, scale_pixels
from metalearn.errors import InputError

_TURNS = 4


@dataclass(frozen=True, eq=False)
class ClassSet:
    """`N` square images of side `s` in `C` classes. A class lies wholly in one split.

    Attributes:
        images: Pixels, uint8 `[N, s, s, channels]`, possibly a read-only memory map.
        labels: Each image's index into `names`, integer `[N]`.
        names: The `C` class names.
        class_split: Each class's split (0 train, 1 validation, 2 test), int8 `[C]`.
        features: If given, `[N, ...]`, which episodes hold in place of the pixels.
        split_source: "published" for a split that is built in or was checked class by class,
            "given" for one from your folders or files, and "hashed" for one that was made up.
        benchmark: The benchmark's title, if the set has its counts. Never with a hashed split.
    """

    images: NDArray[np.uint8]
    labels: NDArray[np.integer]
    names: tuple[str, ...]
    class_split: NDArray[np.int8]
    features: NDArray[np.floating] | None = None
    split_source: SplitSource = "given"
    benchmark: str | None = None

    def __post_init__(self) -> None:
        check_images(self.images, self.features, self.names)
        check_codes("labels", self.labels, len(self.images), len(self.names))
        check_codes("class_split", self.class_split, len(self.names), len(SPLIT_NAMES))


def read_class_set(
    data_dir: str | os.PathLike[str],
    *,
    image_size: int = 28,
    split_file: str | os.PathLike[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> ClassSet:
    """Reads Omniglot, or your own images from a folder for each class or from tables.

    The first call decodes the images into a cache, which later calls read. The layouts and size
    limits are in docs/researchers/class-data.md.

    Args:
        data_dir: A folder, a zip archive or `omniglot28.npz`. Nothing is written there.
        image_size: The side `s` to which each image's central square is resized.
        split_file: Each class's split, in place of the layout's: a table with the columns class and
            split, a JSON object of lists, or a folder with `train.txt`, `val.txt` and `test.txt`.
        cache_dir: By default `cache_root()`.

    Returns:
        Classes in order of name. Omniglot is `[N, s, s, 1]` with bright ink, in the Vinyals
        split. Anything else is RGB, `[N, s, s, 3]`.

    Raises:
        FileNotFoundError: The folder is missing, or holds no classes.
        InputError: An image, the layout or an argument is bad, or a size limit is passed.
        ImportError: The data is in tensorflow-datasets' form and the `tfds` extra is missing.
    """
    location, image_size = checked_request(data_dir, image_size)
    split = None if split_file is None else read_split(Path(split_file).expanduser())
    found = _read(location, image_size, split, cache_dir)
    if split is not None and found.source == "published":  # Omniglot, with a split of your own.
        split = chosen_classes(found.splits, split, location)
        rows = [row for row, name in enumerate(found.classes) if name in split]
        found = Labelled(found.images[rows], [found.classes[row] for row in rows], split, "given")
    return numbered(found)


def numbered(found: Labelled) -> ClassSet:
    """The set whose classes are numbered in order of name."""
    names, labels = np.unique(found.classes, return_inverse=True)
    class_split = np.array([found.splits[name] for name in names], np.int8)
    classes = labels.astype(np.int32), tuple(names.tolist()), class_split
    return ClassSet(found.images, *classes, None, found.source, found.benchmark)


def class_set_episodes(
    data: ClassSet,
    split: str,
    *,
    ways: int,
    shots: int,
    queries: int,
    rotations: bool = False,
    device_bytes: int | None = None,
) -> Callable[[Array], Episode]:
    """A sampler `key -> Episode` over the classes of one split, drawn by `class_episodes`.

    The support's `x` is float32 `[ways * shots, s, s, channels]` in [0, 1], and the query's is
    `[ways * queries, s, s, channels]`. `y` is the int32 slot, from 0 to `ways - 1`.

    Args:
        data: The images and their classes.
        split: "train", "validation" or "test".
        ways: Classes an episode.
        shots: Support images a class.
        queries: Query images a class.
        rotations: Whether each class gives four, turned by 0, 90, 180 and 270 degrees. All four
            stay in its split. Images are turned as they are drawn, and stored once.
        device_bytes: As in `class_episodes`, for the split's images.

    Raises:
        InputError: The split has fewer classes than `ways`, or one of its classes has fewer than
            `shots + queries` images.
    """
    check_counts(ways=ways, shots=shots, queries=queries)
    if rotations and data.features is not None:
        raise InputError("Features cannot be turned. Compute them on with_rotations(data) instead.")
    turns = _TURNS if rotations else 1
    in_split = split_classes(data, split, ways=ways, shots=shots, queries=queries, turns=turns)
    rows = np.flatnonzero(in_split[data.labels])
    row, turn = np.divmod(np.arange(len(rows) * turns, dtype=np.int32), turns)
    draw = class_episodes(
        (row, turn if rotations else None),
        data.labels[rows[row]].astype(np.int64) * turns + turn,
        ways=ways,
        shots=shots,
        queries=queries,
    )
    inputs = data.images if data.features is None else data.features
    return Partial(_episode, draw, row_reader(inputs, rows, device_bytes))


def split_classes(
    data: ClassSet, split: str, *, ways: int, shots: int = 1, queries: int = 1, turns: int = 1
) -> NDArray[np.bool_]:
    """[C]: which classes are in `split`, if they can fill an episode with `turns` of each."""
    if split not in SPLIT_NAMES:
        raise InputError(f"Unknown split {split!r}. Choose from: {', '.join(SPLIT_NAMES)}")
    in_split = data.class_split == SPLIT_NAMES.index(split)
    if ways > turns * (count := int(in_split.sum())):
        rotated = f" ({turns * count} with rotations)" if turns > 1 else ""
        raise InputError(
            f"ways={ways} needs as many classes, and the {split} split has {count}{rotated} of "
            f"the data's {len(data.names)}"
        )
    sizes = np.bincount(data.labels, minlength=len(data.names))
    names = [name for name, inside in zip(data.names, in_split, strict=True) if inside]
    check_sizes(f"class in the {split} split", "images", names, sizes[in_split], shots, queries)
    return in_split


def with_rotations(data: ClassSet, *, only_training: bool = False) -> ClassSet:
    """`data` with four classes for each, turned by 0, 90, 180 and 270 degrees, and no features.

    It stores every turn, as features need. For pixels, `class_set_episodes` turns them as it goes.
    With `only_training`, the other splits and their episodes stay as they are.
    """
    turned = np.flatnonzero((data.class_split == 0) | (not only_training))
    rows, turns = np.isin(data.labels, turned), range(1, _TURNS)
    labels = len(data.names) + np.searchsorted(turned, data.labels[rows]).astype(np.int32)
    names = [f"{name} at 0°" for name in data.names]
    return replace(
        data,
        images=np.concatenate(
            [data.images, *(np.rot90(data.images[rows], t, (1, 2)) for t in turns)]
        ),
        labels=np.concatenate([data.labels, *(labels + (t - 1) * len(turned) for t in turns)]),
        names=(*names, *(f"{data.names[i]} at {90 * t}°" for t in turns for i in turned)),
        class_split=np.concatenate([data.class_split, *(data.class_split[turned] for _ in turns)]),
        features=None,
    )


def _read(
    location: Path,
    size: int,
    split: dict[str, int] | None,
    cache_dir: str | os.PathLike[str] | None,
) -> Labelled:
    if found := omniglot.read_array(location, size):
        return found
    cache = cache_folder(cache_dir, location)
    if found := omniglot.read_prepared(location, size, cache):
        return found
    with ExitStack() as stack:
        store = open_store(location, stack)
        files = store.files()
        if found := omniglot.read_originals(store, files, size, cache):
            return found
        listing = list_classes(location, files, split, tables=False)
        return decoded(location, files, listing, size, cache)


def _episode(
    draw: Callable[[Array], Episode], read: Callable[[Array], Array], key: Array
) -> Episode:
    def pictures(examples: Examples) -> Examples:
        row, turn = examples.x
        x = read(row)
        if turn is not None:
            turned = [jnp.rot90(x, k, axes=(1, 2)) for k in range(_TURNS)]
            x = jax.vmap(jax.lax.select_n)(turn, *turned)
        return examples._replace(x=scale_pixels(x))

    episode = draw(key)
    return Episode(pictures(episode.support), pictures(episode.query))
