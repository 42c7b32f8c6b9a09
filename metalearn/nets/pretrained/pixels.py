"""How an image backbone reads its pixels."""

from collections.abc import Sequence
from pathlib import Path

import jax.numpy as jnp
from jax import Array

from metalearn._io import hub
from metalearn.errors import InputError, as_input_error

PIXELS_FILE = "preprocessor_config.json"


def has_pixel_settings(folder: Path) -> bool:
    return (folder / PIXELS_FILE).is_file()


def read_pixel_settings(folder: Path) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and the standard deviation of each channel, as the model in `folder` takes them."""
    if not has_pixel_settings(folder):
        raise InputError(
            f"{folder} has no {PIXELS_FILE}, which says how pixels are scaled. Copy the original "
            "model's, or save its image processor there with save_pretrained"
        )
    stated = hub.read_json(folder / PIXELS_FILE)
    if not stated.get("do_normalize", True):
        return (0.0,) * 3, (1.0,) * 3
    with as_input_error(f"The settings in {folder} are damaged", KeyError, TypeError, ValueError):
        mean, std = (tuple(map(float, stated[name])) for name in ("image_mean", "image_std"))
    if not (len(mean) == len(std) == 3 and min(std) > 0):
        raise InputError(f"{folder} has pixel statistics that do not fit together: {mean}, {std}")
    return mean, std


def normalised(images: Array, mean: Sequence[float], std: Sequence[float]) -> Array:
    """RGB or grey `images` [n, h, w, 3 or 1] in [0, 1], as standardised RGB."""
    images = jnp.asarray(images)
    if images.ndim != 4 or images.shape[3] not in (1, 3) or images.dtype == jnp.uint8:
        raise InputError(
            "The backbone needs images [n, height, width, 3 or 1] with pixels in [0, 1], not "
            f"{images.dtype} of shape {images.shape}"
        )
    shift, scale = jnp.array([mean, std], images.dtype).reshape(2, 1, 1, 1, 3)
    return (images - shift) / scale


def count_patches(patch: int, image_size: int) -> int:
    """The patches along a side of `image_size` pixels, which they must divide."""
    count, rest = divmod(image_size, patch)
    if rest or not count:
        below = max(count, 1) * patch
        raise InputError(
            f"The backbone reads patches of {patch} pixels, which do not divide an image "
            f"size of {image_size}. Use {below} or {below + patch}."
        )
    return count
