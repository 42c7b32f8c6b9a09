"""Reading the config and the weights of a ResNet that transformers saved."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metalearn._io.weights import Layout, arrange, norm_layout, read_arrays
from metalearn.base import PyTree
from metalearn.errors import InputError, as_input_error
from metalearn.nets.pretrained.pixels import read_pixel_settings
from metalearn.nets.pretrained.resnet import ResNetConfig

REQUIRED = {
    "hidden_act": "relu",
    "num_channels": 3,
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
}
# What transformers assumes where config.json is silent.
_DEFAULTS: dict[str, Any] = {
    "embedding_size": 64,
    "hidden_sizes": [256, 512, 1024, 2048],
    "depths": [3, 4, 6, 3],
    "layer_type": "bottleneck",
}


def read_config(folder: Path, stated: dict[str, Any]) -> ResNetConfig:
    """The sizes that are `stated` in `folder`'s config.json, and its pixel statistics."""
    s, pixels = _DEFAULTS | stated, read_pixel_settings(folder)
    with as_input_error(f"The settings in {folder} are damaged", KeyError, TypeError, ValueError):
        widths, depths = (tuple(map(int, s[name])) for name in ("hidden_sizes", "depths"))
        bottleneck = {"basic": False, "bottleneck": True}[s["layer_type"]]
        config = ResNetConfig(int(s["embedding_size"]), widths, depths, bottleneck, *pixels)
    if not widths or len(widths) != len(depths) or min(config.stem, *widths, *depths) < 1:
        raise InputError(f"{folder} has sizes that do not fit together: {config}")
    return config


def read_weights(folder: Path, config: ResNetConfig) -> PyTree:
    """The float32 "params" and "batch_stats" of the checkpoint in `folder`."""
    weights = arrange(read_arrays(folder, "vision", "resnet."), layout(config), folder, "ResNet")
    for path, _, (outputs, inputs, side) in _units(config):
        unit = weights["params"]
        for name in path:
            unit = unit[name]
        kernel = unit["conv"]["kernel"].reshape(inputs, side, side, outputs)
        unit["conv"]["kernel"] = kernel.transpose(1, 2, 0, 3).copy()
    return weights


def layout(config: ResNetConfig) -> Layout:
    """Where transformers stores each array."""
    found: Layout = {}
    for path, name, (outputs, inputs, side) in _units(config):
        shape, norm = (outputs, inputs, side, side), f"{name}.normalization"
        found["params", *path, "conv", "kernel"] = [f"{name}.convolution.weight"], shape
        found |= norm_layout(("params", *path, "norm"), norm, outputs)
        for statistic in ("mean", "var"):
            stored = [f"{norm}.running_{statistic}"]
            found["batch_stats", *path, "norm", statistic] = stored, (outputs,)
    return found


def _units(c: ResNetConfig) -> Iterator[tuple[tuple[str, ...], str, tuple[int, int, int]]]:
    """Each convolution's path, its stored name, and its outputs, inputs and side."""
    yield ("embeddings",), "embedder.embedder", (c.stem, 3, 7)
    inputs = c.stem
    for stage, (width, depth) in enumerate(zip(c.widths, c.depths, strict=True)):
        ours, theirs = f"layer_{stage}", f"encoder.stages.{stage}.layers"
        if stage or inputs != width:
            yield (ours, "shortcut"), f"{theirs}.0.shortcut", (width, inputs, 1)
        for block in range(depth):
            for i, (outputs, side) in enumerate(c.branch(width)):
                name = f"{theirs}.{block}.layer.{i}"
                yield (ours, f"block_{block}_{i}"), name, (outputs, inputs, side)
                inputs = outputs
