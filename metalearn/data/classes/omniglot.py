"""Omniglot in each form in which it is distributed, with the split of Vinyals et al. (2016).

The drawings are from B. M. Lake, R. Salakhutdinov and J. B. Tenenbaum, "Human-level concept
learning through probabilistic program induction", Science 350(6266), 2015 (MIT licence). The split
is the one listed in github.com/jakesnell/prototypical-networks.
"""

import logging
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from metalearn._io.archives import Entry, read_npz
from metalearn.data.classes.folders import Labelled, image_paths
from metalearn.data.images.decoding import cached_images, stored_images
from metalearn.data.images.stores import Store, open_archive
from metalearn.data.images.tfds import open_prepared
from metalearn.errors import InputError, as_input_error

logger = logging.getLogger(__name__)

_CHARACTERS, _DRAWINGS = 1_623, 32_460
_MAX_SIZE = 224  # The result is held in memory: 1.6 GB at this size.
_ARRAY, _ARRAY_SIZE = "omniglot28.npz", 28
_HALVES = ("images_background", "images_evaluation")
_DRAWING = re.compile(r"([^/]+)/character(\d+)/([^/]+)$", re.IGNORECASE)

_TRAIN = """
    Alphabet_of_the_Magi Angelic Anglo-Saxon_Futhorc Arcadian Asomtavruli_(Georgian)
    Atemayar_Qelisayer Atlantean Aurek-Besh Avesta Balinese
    Blackfoot_(Canadian_Aboriginal_Syllabics) Braille Burmese_(Myanmar) Cyrillic Futurama Ge_ez
    Glagolitic Grantha Greek Gujarati Gurmukhi Inuktitut_(Canadian_Aboriginal_Syllabics)
    Japanese_(hiragana) Japanese_(katakana) Korean Latin Malay_(Jawi_-_Arabic) N_Ko
    Ojibwe_(Canadian_Aboriginal_Syllabics) Sanskrit Syriac_(Estrangelo) Tagalog Tifinagh
"""
_VALIDATION = "Armenian Bengali Early_Aramaic Hebrew Mkhedruli_(Georgian)"
_TEST = """
    Kannada Keble Malayalam Manipuri Mongolian Old_Church_Slavonic_(Cyrillic) Oriya Sylheti
    Syriac_(Serto) Tengwar Tibetan ULOG
"""
_FIRST_GURMUKHI_TEST = 42  # The one alphabet that the split divides.


def _letters(alphabet: str) -> str:
    """An alphabet's name without the punctuation and case that copies sometimes change."""
    return re.sub("[^a-z]", "", alphabet.lower())


_ALPHABETS = {
    _letters(name): (name, split)
    for split, names in enumerate((_TRAIN, _VALIDATION, _TEST))
    for name in names.split()
}


def read_array(location: Path, size: int) -> Labelled | None:
    """The `.npz` file `location`, or `omniglot28.npz` in that folder, or None if it is neither."""
    path = location / _ARRAY if location.is_dir() else location
    if path.suffix.lower() != ".npz" or not path.is_file():
        return None
    _check_size(size)
    images, alphabets, names = read_npz(path, ("images", "alphabet", "character")).values()
    # NumPy raises SystemError for a code beyond Unicode.
    with as_input_error(f"cannot read {path} as Omniglot's array", ValueError, SystemError):
        if images.dtype != np.uint8 or images.shape[2:] != (_ARRAY_SIZE,) * 2 or not images.size:
            raise InputError(
                "images must be uint8 [characters, drawings, 28, 28], got "
                f"{images.dtype} {images.shape}"
            )
        if not alphabets.shape == names.shape == images.shape[:1]:
            raise InputError(f"alphabet and character must have shape {images.shape[:1]}")
        classes = [
            _class(str(alphabet), int(str(name).removeprefix("character")), path)
            for alphabet, name in zip(alphabets, names, strict=True)
            for _ in range(images.shape[1])
        ]
    images = images.reshape(-1, _ARRAY_SIZE, _ARRAY_SIZE)
    if size != _ARRAY_SIZE:
        logger.warning("Resizing %s from 28 pixels; the original files give sharper images", path)
        pictures, lanczos = map(Image.fromarray, images), Image.Resampling.LANCZOS
        images = np.stack([np.asarray(p.resize((size, size), lanczos)) for p in pictures])
    return _labelled(images, classes, path)


def read_prepared(location: Path, size: int, cache: Path) -> Labelled | None:
    """The `omniglot` that tensorflow-datasets prepared at or under `location`, or None."""
    # Its other splits, `small1` and `small2`, repeat drawings of `train`.
    prepared = open_prepared(location, "omniglot", ("train", "test"))
    if prepared is None:
        return None
    _check_size(size)
    folder = prepared.images.origin
    ids = prepared.integers(("alphabet", "alphabet_char_id"), np.int16, cache)
    alphabets = prepared.features["alphabet"].names
    classes = [_class(alphabets[alphabet], index + 1, folder) for alphabet, index in ids.tolist()]
    return _labelled(cached_images(prepared.images, size, cache)[..., 0], classes, folder)


def read_originals(
    store: Store, files: dict[str, Entry], size: int, cache: Path
) -> Labelled | None:
    """The drawings among the `files` of `store` and in its official zips, or None."""
    with ExitStack() as stack:
        sources = [(store, files)]
        for path in sorted(files):
            if path.rpartition("/")[2].lower() in (f"{half}.zip" for half in _HALVES):
                archive = open_archive(store, path, cache, stack)
                sources.append((archive, archive.files()))

        # A drawing that is both unpacked and in a zip counts once.
        drawings: dict[tuple[str, int, str], tuple[str, Entry]] = {}
        for source, entries in sources:
            for path in image_paths(entries, (".png",)):
                full = f"{source.location.name}/{path}"
                if (match := _DRAWING.search(full)) and (
                    _letters(match[1]) in _ALPHABETS or any(half in full for half in _HALVES)
                ):
                    name, split = _class(match[1], int(match[2]), source.location)
                    drawings.setdefault((name, split, match[3]), (path, entries[path]))
        if not drawings:
            return None
        _check_size(size)
        keys = sorted(drawings)
        encoded = stored_images(store.location, [drawings[key] for key in keys])
        images = cached_images(encoded, size, cache)
    return _labelled(images[..., 0], [key[:2] for key in keys], store.location)


def _class(alphabet: str, character: int, origin: Path) -> tuple[str, int]:
    """The name and split of an alphabet's character, counted from 1."""
    if _letters(alphabet) not in _ALPHABETS:
        raise InputError(
            f"{origin} has the alphabet {alphabet!r}, which is not one of Omniglot's 50 and so "
            "has no place in the Vinyals split"
        )
    name, split = _ALPHABETS[_letters(alphabet)]
    if name == "Gurmukhi" and character >= _FIRST_GURMUKHI_TEST:
        split = 2
    return f"{name}/character{character:02}", split


def _labelled(grey: NDArray[np.uint8], classes: list[tuple[str, int]], origin: Path) -> Labelled:
    """Dark-ink drawings `[N, s, s]` as bright-ink ones `[N, s, s, 1]`, in order of class name."""
    splits = dict(classes)
    if len(splits) < _CHARACTERS:
        message = "%s has %d of Omniglot's %d characters; the whole Vinyals split needs all of %s"
        logger.warning(message, origin, len(splits), _CHARACTERS, " and ".join(_HALVES))
    order = sorted(range(len(classes)), key=classes.__getitem__)
    images = np.asarray(grey[order])
    np.invert(images, out=images)
    title = "Omniglot" if (len(splits), len(classes)) == (_CHARACTERS, _DRAWINGS) else None
    names = [classes[row][0] for row in order]
    return Labelled(images[..., None], names, splits, "published", title)


def _check_size(size: int) -> None:
    if size > _MAX_SIZE:
        raise InputError(f"image_size must be at most {_MAX_SIZE} for Omniglot, got {size}")
