"""A pretrained vision transformer as a `Model`."""

import os

from jax import Array

from metalearn.base import Model, PyTree
from metalearn.errors import InputError
from metalearn.nets.pretrained.vit import VisionTransformer, VitConfig
from metalearn.nets.pretrained.vit_files import find_checkpoint, read_config, read_weights


def backbone_config(name: str | os.PathLike[str]) -> VitConfig:
    """The sizes of the backbone `name`, which is downloaded unless it is cached."""
    return read_config(find_checkpoint(name))


def pretrained_backbone(
    name: str | os.PathLike[str], *, start: int | None = None, stop: int | None = None
) -> Model:
    """DINOv2 or ViT, whose `init` returns the pretrained weights whatever its arguments.

    It maps images [n, h, w, 3 or 1] in [0, 1] to tokens [n, 1 + patches, width]: the class token,
    then the patches row by row. The patch size must divide h and w. It normalises the pixels
    itself, and resizes its grid of positions to the image's.

    `start` and `stop` cut it in two, so that the lower part can be cached and the upper tuned. They
    count as in a slice: `start=-2` is the last two layers, and `stop=-2` is all that comes before.

    Args:
        name: A folder, or a name on the Hugging Face hub such as "facebook/dinov2-small" or
            "google/vit-base-patch16-224".
        start: If given, the input is the states [n, 1 + patches, width] that enter this layer.
        stop: If given, the output is the states that enter this layer.

    Raises:
        InputError: If `name` is no such model, or is damaged.
        OSError: If it cannot be found or downloaded.
        ImportError: If the `vision` extra is missing.
    """
    folder = find_checkpoint(name)
    config = read_config(folder)
    for cut in (start, stop):
        if cut is not None and abs(cut) > config.layers:
            raise InputError(f"{name} has {config.layers} layers, which is fewer than {abs(cut)}")
    network = VisionTransformer(config, start, stop)
    parts = [f"layer_{i}" for i in range(config.layers)[start:stop]]
    parts += ["embeddings"] * (start is None) + ["norm"] * (stop is None)

    def init(key: Array | None = None, x: Array | None = None) -> PyTree:
        weights = read_weights(folder, config)
        return {"params": {part: weights[part] for part in parts}}

    def apply(params: PyTree, x: Array, key: Array | None = None) -> PyTree:
        return network.apply(params, x.astype(float) if x.dtype == "float16" else x)

    return Model(init, apply)
