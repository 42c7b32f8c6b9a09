"""Between `Roberta`'s params and the weight files of transformers. Pickles are never read."""

from pathlib import Path

import numpy as np
from flax import serialization, traverse_util

from metalearn.base import PyTree
from metalearn.nets.roberta import RobertaConfig
from metalearn.nets.roberta_files import text_extra, weight_files

_Layout = dict[tuple[str, ...], tuple[list[str], tuple[int, ...]]]
"""For each param's path: the names of the stored arrays that it joins, and the shape of each."""

_ALIASES = dict.fromkeys(("kernel", "scale", "embedding", "gamma"), "weight") | {"beta": "bias"}


def read_weights(folder: Path, config: RobertaConfig, *, head: bool = False) -> PyTree:
    """The float32 params of the first `config.layers` layers of the checkpoint in `folder`.

    Args:
        folder: Holds safetensors or Flax msgpack files.
        config: The sizes that the arrays must have.
        head: Whether to include the masked-token head. It is random if the checkpoint has none.
    """
    stored: dict[str, np.ndarray] = {}
    for path in weight_files(folder):
        stored |= _read_file(path)
    if head and "lm_head.decoder.bias" in stored:
        stored.setdefault("lm_head.bias", stored["lm_head.decoder.bias"])
    has_head = "lm_head.dense.weight" in stored

    def read(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in stored:
            raise ValueError(f"The weights in {folder} lack {name}, which a RoBERTa has")
        if stored[name].shape != shape:
            raise ValueError(
                f"In {folder}, {name} has shape {stored[name].shape}, but config.json says {shape}"
            )
        if not np.isfinite(array := stored.pop(name).astype(np.float32, copy=False)).all():
            raise ValueError(f"In {folder}, {name} is not finite")
        return array

    layout = _layout(config, head and has_head)
    params = _joined(
        {path: [read(name, shape) for name in names] for path, (names, shape) in layout.items()}
    )
    return params | _random(_head_layout(config), 0) if head and not has_head else params


def random_weights(config: RobertaConfig, seed: int = 0, *, head: bool = False) -> PyTree:
    """Untrained float32 params, which are the same on every machine."""
    return _random(_layout(config, head), seed)


def write_weights(folder: Path, config: RobertaConfig, params: PyTree) -> None:
    """Writes `params` as `folder`'s model.safetensors, under the names that transformers uses."""
    flat, stored = traverse_util.flatten_dict(params), {}
    for path, (names, _) in _layout(config, "head" in params).items():
        array = np.asarray(flat[path], np.float32)
        parts = np.split(array.T if path[-1] == "kernel" else array, len(names))
        for name, part in zip(names, parts, strict=True):
            stored[name if path[0] == "head" else f"roberta.{name}"] = np.ascontiguousarray(part)
    partial = folder / "model.safetensors.partial"
    text_extra("safetensors.numpy").save_file(stored, partial, metadata={"format": "pt"})
    partial.replace(folder / "model.safetensors")


def _read_file(path: Path) -> dict[str, np.ndarray]:
    """The arrays in `path`, with PyTorch's names and layout."""
    safetensors = text_extra("safetensors.numpy")
    try:
        if path.suffix == ".safetensors":
            arrays = safetensors.load_file(path)
        else:
            tree = serialization.msgpack_restore(path.read_bytes())
            arrays = traverse_util.flatten_dict(tree, sep=".")
    except Exception as error:  # The two parsers' errors share no other base.
        raise ValueError(
            f"{path} is missing, cut short or damaged. Delete it and fetch it again. ({error})"
        ) from error
    renamed = {}
    for name, array in arrays.items():
        module, _, leaf = name.removeprefix("roberta.").rpartition(".")
        array = np.asarray(array)
        renamed[f"{module}.{_ALIASES.get(leaf, leaf)}"] = array.T if leaf == "kernel" else array
    return renamed


def _joined(parts: dict[tuple[str, ...], list[np.ndarray]]) -> PyTree:
    flat = {}
    for path, arrays in parts.items():
        array = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        flat[path] = np.ascontiguousarray(array.T if path[-1] == "kernel" else array)
    return traverse_util.unflatten_dict(flat)


def _random(layout: _Layout, seed: int) -> PyTree:
    generator = np.random.default_rng(seed)

    def draw(leaf: str, shape: tuple[int, ...]) -> np.ndarray:
        if leaf in ("bias", "scale"):
            return np.full(shape, leaf == "scale", np.float32)
        return 0.02 * generator.standard_normal(shape, np.float32)

    return _joined(
        {path: [draw(path[-1], shape) for _ in names] for path, (names, shape) in layout.items()}
    )


def _layout(c: RobertaConfig, head: bool) -> _Layout:
    layout = _norm(("embeddings", "norm"), "embeddings.LayerNorm", c.width)
    for ours, theirs, rows in (
        ("words", "word", c.vocabulary),
        ("positions", "position", c.positions),
        ("types", "token_type", c.token_types),
    ):
        layout["embeddings", ours] = [f"embeddings.{theirs}_embeddings.weight"], (rows, c.width)
    for i in range(c.layers):
        ours, theirs = f"layer_{i}", f"encoder.layer.{i}"
        qkv = [f"{theirs}.attention.self.{part}" for part in ("query", "key", "value")]
        layout |= _dense((ours, "qkv"), qkv, c.width, c.width)
        layout |= _dense((ours, "mix"), [f"{theirs}.attention.output.dense"], c.width, c.width)
        layout |= _norm((ours, "mix_norm"), f"{theirs}.attention.output.LayerNorm", c.width)
        layout |= _dense((ours, "expand"), [f"{theirs}.intermediate.dense"], c.width, c.hidden)
        layout |= _dense((ours, "contract"), [f"{theirs}.output.dense"], c.hidden, c.width)
        layout |= _norm((ours, "contract_norm"), f"{theirs}.output.LayerNorm", c.width)
    return layout | _head_layout(c) if head else layout


def _head_layout(c: RobertaConfig) -> _Layout:
    layout = _dense(("head", "dense"), ["lm_head.dense"], c.width, c.width)
    layout["head", "bias"] = ["lm_head.bias"], (c.vocabulary,)
    return layout | _norm(("head", "norm"), "lm_head.layer_norm", c.width)


def _dense(path: tuple[str, ...], names: list[str], inputs: int, outputs: int) -> _Layout:
    return {
        (*path, "kernel"): ([f"{name}.weight" for name in names], (outputs, inputs)),
        (*path, "bias"): ([f"{name}.bias" for name in names], (outputs,)),
    }


def _norm(path: tuple[str, ...], name: str, width: int) -> _Layout:
    return {
        (*path, "scale"): ([f"{name}.weight"], (width,)),
        (*path, "bias"): ([f"{name}.bias"], (width,)),
    }
