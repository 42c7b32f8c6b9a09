"""Decoding image files into one cached array of RGB squares."""

import io
import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError
from tqdm.auto import tqdm

from metalearn._io.archives import Entry
from metalearn._io.cache import kept_rows
from metalearn.data.images.stores import MAX_FILE_BYTES
from metalearn.errors import InputError, as_input_error

MAX_IMAGE_SIZE = 1_024
MAX_PIXELS = 80_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm", ".pbm"),
)
UNSUPPORTED_SUFFIXES = (
    *(".heic", ".heif", ".jxl", ".jp2", ".svg", ".psd"),
    *(".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw"),
)
_DIMMEST = 0.25
"""A dimmer image of 16 bits or floats is brightened to this, since it may use few of its bits."""
_PALE = 0.9
"""Shapes that are paler than this get a black ground where it is transparent, and others white."""
_BATCH_BYTES = 2**24
THREADS = min(os.cpu_count() or 1, 8)


class EncodedImages(NamedTuple):
    """Images that have been found and not yet read.

    Attributes:
        origin: The folder or archive that holds them.
        length: How many there are.
        stamps: Strings that change when an image is changed, added or removed.
        read: Yields each image's name and bytes, in order.
    """

    origin: Path
    length: int
    stamps: Sequence[str]
    read: Callable[[], Iterator[tuple[str, bytes]]]


def stored_images(origin: Path, files: Sequence[tuple[str, Entry]]) -> EncodedImages:
    """The images `files`, each with its path in the folder or archive that holds it."""

    def read() -> Iterator[tuple[str, bytes]]:
        for path, entry in files:
            yield (name := f"{path} in {origin}"), entry.content(name, MAX_FILE_BYTES)

    return EncodedImages(origin, len(files), [f"{path}:{e.stamp}" for path, e in files], read)


def checked_request(data_dir: str | os.PathLike[str], image_size: int) -> tuple[Path, int]:
    """The arguments that every reader takes, as an existing path and a size within the limit."""
    image_size = checked_size(image_size)
    location = Path(data_dir).expanduser().resolve()
    if not location.exists():
        raise FileNotFoundError(f"the data folder {location} does not exist")
    return location, image_size


def checked_size(image_size: int) -> int:
    """`image_size`, if it is within the limit."""
    image_size = operator.index(image_size)
    if not 1 <= image_size <= MAX_IMAGE_SIZE:
        raise InputError(f"image_size must be from 1 to {MAX_IMAGE_SIZE}, got {image_size}")
    return image_size


def cached_images(images: EncodedImages, size: int, cache: Path) -> NDArray[np.uint8]:
    """A read-only memory map `[N, size, size, 3]` of `images`, decoded on first use."""

    def batches(done: int) -> Iterator[NDArray[np.uint8]]:
        bar = tqdm(total=images.length, initial=done, desc="Decoding images", unit="image", delay=1)
        with ThreadPoolExecutor(THREADS) as pool, bar:
            for batch in _batches(itertools.islice(images.read(), done, None), size):
                yield np.stack([*pool.map(lambda item: _decode(item[0], item[1], size), batch)])
                bar.update(len(batch))

    name, shape = ("images", f"{size} pixels of {images.origin}"), (images.length, size, size, 3)
    return kept_rows(cache, name, images.stamps, shape, np.uint8, batches)


def _batches(items: Iterator[tuple[str, bytes]], size: int) -> Iterator[list[tuple[str, bytes]]]:
    """Groups `items` so that a group's encoded and decoded bytes are bounded."""
    for first in items:
        batch, held = [], 0
        for item in itertools.chain([first], items):
            batch.append(item)
            held += len(item[1]) + 3 * size * size
            if held > _BATCH_BYTES:
                break
        yield batch


def _decode(name: str, content: bytes, size: int) -> NDArray[np.uint8]:
    with as_input_error(f"cannot read image {name}", InputError):
        return decode_square(content, size)


def decode_square(content: bytes, size: int) -> NDArray[np.uint8]:
    """The upright image's central square `[size, size, 3]`, or an InputError that says why not."""
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"it has more pixels than the limit of {MAX_PIXELS:,}")
            image.draft("RGB", (size, size))  # A JPEG decodes faster at 1/2, 1/4 or 1/8 scale.
            ImageOps.exif_transpose(image, in_place=True)
            return central_square(image, size)
    except UnidentifiedImageError:
        raise InputError(f"not one of {', '.join(_FORMATS)}") from None
    except Exception as error:  # Pillow's decoders raise many types for a damaged file.
        raise InputError(str(error)) from error


def central_square(image: Image.Image, size: int) -> NDArray[np.uint8]:
    """The middle of `image` as RGB `[size, size, 3]`."""
    side = min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    square = _to_rgb(image.crop((left, top, left + side, top + side)))
    return np.asarray(square.resize((size, size), Image.Resampling.LANCZOS))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255, without scaling.
        white: float = 1 if image.mode == "F" else 65_535
        pixels = np.asarray(image, np.float32)
        if not ((pixels >= 0) & (pixels <= white)).all():
            raise InputError(f"its {image.mode!r} pixels must lie between 0 and {white:,}")
        white = min(white, float(pixels.max()) / _DIMMEST) or white
        image = Image.fromarray(np.rint(pixels * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        shapes = ImageStat.Stat(image.convert("L"), image.getchannel("A"))
        ground = "black" if shapes.sum[0] > _PALE * 255 * shapes.count[0] else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
    return image.convert("RGB")
