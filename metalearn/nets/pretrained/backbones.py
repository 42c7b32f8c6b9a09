"""A pretrained image network as a `Model`."""

import os
from pathlib import Path
from typing import Any

from jax import Array

from metalearn._io import hub
from metalearn.adapters import from_linen
from metalearn.base import Model, PyTree
from metalearn.errors import InputError
from metalearn.nets.pretrained import resnet_files, vit_files
from metalearn.nets.pretrained.pixels import PIXELS_FILE, has_pixel_settings
from metalearn.nets.pretrained.resnet import ResNet, ResNetConfig
from metalearn.nets.pretrained.vit import VisionTransformer, VitConfig

_READERS: dict[str, Any] = {"vit": vit_files, "dinov2": vit_files, "resnet": resnet_files}
"""The module that reads each `model_type`."""


def backbone_config(name: str | os.PathLike[str]) -> VitConfig | ResNetConfig:
    """The sizes of the backbone `name`, which is downloaded unless it is cached."""
    return _read_config(_find_checkpoint(name))


def pretrained_backbone(
    name: str | os.PathLike[str], *, start: int | None = None, stop: int | None = None
) -> Model:
    """DINOv2, ViT or a ResNet, whose `init` returns the pretrained weights whatever its arguments.

    It maps images [n, h, w, 3 or 1] in [0, 1] to tokens [n, 1 + patches, width]: the class token,
    then the patches row by row. The patch size must divide h and w. It normalises the pixels
    itself, and resizes its grid of positions to the image's.

    A ResNet's first token is the mean of the others, which are its last stage's outputs. It takes
    images of any size. Its layers are its stages, and the states between them are maps
    [n, rows, columns, channels]. BatchNorm uses the statistics that it comes with.

    `start` and `stop` cut it in two, so that the lower part can be cached and the upper tuned. They
    count as in a slice: `start=-2` is the last two layers, and `stop=-2` is all that comes before.

    Args:
        name: A folder, or a name on the Hugging Face hub such as "facebook/dinov2-small",
            "google/vit-base-patch16-224" or "microsoft/resnet-50".
        start: If given, the input is the states [n, 1 + patches, width] that enter this layer.
        stop: If given, the output is the states that enter this layer.

    Raises:
        InputError: If `name` is no such model, or is damaged.
        OSError: If it cannot be found or downloaded.
        ImportError: If the `vision` extra is missing.
    """
    folder = _find_checkpoint(name)
    config = _read_config(folder)
    for cut in (start, stop):
        if cut is not None and abs(cut) > config.layers:
            raise InputError(f"{name} has {config.layers} layers, which is fewer than {abs(cut)}")
    if isinstance(config, ResNetConfig):
        run, files = from_linen(ResNet(config, start, stop)).apply, _READERS["resnet"]
    else:
        run, files = VisionTransformer(config, start, stop).apply, _READERS["vit"]
    parts = [f"layer_{i}" for i in range(config.layers)[start:stop]]
    parts += ["embeddings"] * (start is None) + ["norm"] * (stop is None)

    def init(key: Array | None = None, x: Array | None = None) -> PyTree:
        return {
            collection: {part: arrays[part] for part in parts if part in arrays}
            for collection, arrays in files.read_weights(folder, config).items()
        }

    def apply(params: PyTree, x: Array, key: Array | None = None) -> PyTree:
        return run(params, x.astype(float) if x.dtype == "float16" else x)

    return Model(init, apply)


def _find_checkpoint(name: str | os.PathLike[str]) -> Path:
    """The folder `name`, or else that of the hub's model `name`, downloaded unless it is cached."""
    small = ["config.json", PIXELS_FILE]
    return hub.find_model(name, "vision", small, _read_config, complete=has_pixel_settings)


def _read_config(folder: Path) -> VitConfig | ResNetConfig:
    stated = hub.read_config(folder, "vision transformer or ResNet", list(_READERS))
    files = _READERS[stated["model_type"]]
    for key, value in files.REQUIRED.items():
        if stated.get(key, value) != value:
            raise InputError(
                f"{folder / 'config.json'} has {key}={stated[key]!r}. Only {value!r} is supported"
            )
    return files.read_config(folder, stated)
