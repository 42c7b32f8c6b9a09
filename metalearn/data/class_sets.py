"""A set of images in classes, the call that reads one from disk, and its episodes."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from metalearn.base import Episode, Examples
from metalearn.data import omniglot
from metalearn.data._rows import row_reader, scale_pixels
from metalearn.data.array_episodes import class_episodes
from metalearn.data.attribute_sets import SPLIT_NAMES, check_codes
from metalearn.data.cache import cache_folder
from metalearn.data.class_folders import Labelled, read_class_folders
from metalearn.data.images import checked_request
from metalearn.data.stores import Archive, Folder, Store
from metalearn.ops.checks import check_counts

_TURNS = 4


@dataclass(frozen=True, eq=False)
class ClassSet:
    """`N` square images of side `s` in `C` classes. A class lies wholly in one split.

    Attributes:
        images: Pixels, uint8 `[N, s, s, channels]`, possibly a read-only memory map.
        labels: Each image's index into `names`, integer `[N]`.
        names: The `C` class names.
        class_split: Each class's split (0 train, 1 validation, 2 test), int8 `[C]`.
    """

    images: NDArray[np.uint8]
    labels: NDArray[np.integer]
    names: tuple[str, ...]
    class_split: NDArray[np.int8]

    def __post_init__(self) -> None:
        shape = self.images.shape
        if len(shape) != 4 or shape[1] != shape[2]:
            raise ValueError(f"images must have shape [N, s, s, channels], got {shape}")
        if self.images.dtype != np.uint8:
            raise ValueError(f"images must be uint8, got {self.images.dtype}")
        if len(set(self.names)) != len(self.names):
            raise ValueError("names must be distinct")
        check_codes("labels", self.labels, shape[0], len(self.names))
        check_codes("class_split", self.class_split, len(self.names), len(SPLIT_NAMES))


def read_class_set(
    data_dir: str | os.PathLike[str],
    *,
    image_size: int = 28,
    cache_dir: str | os.PathLike[str] | None = None,
) -> ClassSet:
    """Reads Omniglot, or your own images from a folder for each class.

    The first call decodes the images into a cache, which later calls read. The layouts and size
    limits are in docs/class-data.md.

    Args:
        data_dir: A folder, a zip archive or `omniglot28.npz`. Nothing is written there.
        image_size: The side `s` to which each image's central square is resized.
        cache_dir: By default `$METALEARN_CACHE`, or else the user's cache folder.

    Returns:
        Classes in order of name. Omniglot is `[N, s, s, 1]` with bright ink, in the Vinyals
        split. Anything else is RGB, `[N, s, s, 3]`.

    Raises:
        FileNotFoundError: The folder is missing, or holds no classes.
        ValueError: An image, the layout or an argument is bad, or a size limit is passed.
        ImportError: The data is in tensorflow-datasets' form and the `tfds` extra is missing.
    """
    location, image_size = checked_request(data_dir, image_size)

    images, classes, splits = _read(location, image_size, cache_dir)
    names, labels = np.unique(classes, return_inverse=True)
    class_split = np.array([splits[name] for name in names], np.int8)
    return ClassSet(images, labels.astype(np.int32), tuple(names.tolist()), class_split)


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
        ValueError: The split has fewer classes than `ways`, or one of its classes has fewer than
            `shots + queries` images.
    """
    if split not in SPLIT_NAMES:
        raise ValueError(f"Unknown split {split!r}. Choose from: {', '.join(SPLIT_NAMES)}")
    check_counts(ways=ways, shots=shots, queries=queries)
    in_split = data.class_split == SPLIT_NAMES.index(split)
    turns, count = _TURNS if rotations else 1, int(in_split.sum())
    if ways > turns * count:
        rotated = f" ({turns * count} with rotations)" if rotations else ""
        raise ValueError(
            f"ways={ways} needs as many classes, and the {split} split has {count}{rotated} of "
            f"the data's {len(data.names)}"
        )
    sizes = np.bincount(data.labels, minlength=len(data.names))
    if len(small := np.flatnonzero(in_split & (sizes < shots + queries))):
        listed = ", ".join(f"class {data.names[c]!r} has {sizes[c]}" for c in small[:5])
        others = f", and {len(small) - 5} more are too small" if len(small) > 5 else ""
        raise ValueError(
            f"Every class in the {split} split needs {shots + queries} images ({shots} shots and "
            f"{queries} queries), but {listed}{others}"
        )

    rows = np.flatnonzero(in_split[data.labels])
    row, turn = np.divmod(np.arange(len(rows) * turns, dtype=np.int32), turns)
    draw = class_episodes(
        (row, turn if rotations else None),
        data.labels[rows[row]].astype(np.int64) * turns + turn,
        ways=ways,
        shots=shots,
        queries=queries,
    )
    return Partial(_episode, draw, row_reader(data.images, rows, device_bytes))


def _read(location: Path, size: int, cache_dir: str | os.PathLike[str] | None) -> Labelled:
    if found := omniglot.read_array(location, size):
        return found
    cache = cache_folder(cache_dir, location, "class-sets")
    if found := omniglot.read_prepared(location, size, cache):
        return found
    with ExitStack() as stack:
        store: Store = (
            Folder(location)
            if location.is_dir()
            else stack.enter_context(closing(Archive(location)))
        )
        stamps = store.stamps()
        found = omniglot.read_originals(store, stamps, size, cache)
        return found or read_class_folders(store, stamps, size, cache)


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
