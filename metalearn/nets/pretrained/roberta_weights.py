"""Between `Roberta`'s params and the weight files of transformers. Pickles are never read."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from flax import traverse_util

from metalearn._io.atomic import write_atomically
from metalearn._io.weights import (
    Layout,
    Stored,
    arrange,
    dense_layout,
    norm_layout,
    random_params,
    read_arrays,
)
from metalearn.base import PyTree
from metalearn.errors import InputError
from metalearn.nets.pretrained.roberta import DISTANCE_BUCKETS, RobertaConfig
from metalearn.nets.pretrained.roberta_files import text_extra


class _Names(NamedTuple):
    """Where transformers keeps the encoder, and the parts of the masked-token head."""

    prefix: str
    head: str
    head_dense: str
    head_norm: str


_ROBERTA = _Names("roberta.", "lm_head", "lm_head.dense", "lm_head.layer_norm")
_BERT = _Names(
    "bert.",
    "cls.predictions",
    "cls.predictions.transform.dense",
    "cls.predictions.transform.LayerNorm",
)
_MPNET = _ROBERTA._replace(prefix="mpnet.")
_MPNET_NAMES = {
    "attn.q.": "self.query.",
    "attn.k.": "self.key.",
    "attn.v.": "self.value.",
    "attn.o.": "output.dense.",
    "attention.LayerNorm.": "attention.output.LayerNorm.",
}


def read_weights(folder: Path, config: RobertaConfig, *, head: bool = False) -> PyTree:
    """The float32 params of the first `config.layers` layers of the checkpoint in `folder`.

    Args:
        folder: Holds safetensors or Flax msgpack files.
        config: The sizes that the arrays must have.
        head: Whether to include the masked-token head. It is random if the checkpoint has none.
    """
    names = _names(config)
    stored = read_arrays(folder, "text", names.prefix)
    if config.mpnet:
        stored = _as_roberta(stored, config)
    if head and f"{names.head}.decoder.bias" in stored:
        stored.setdefault(f"{names.head}.bias", stored[f"{names.head}.decoder.bias"])
    has_head = f"{names.head_dense}.weight" in stored
    params = arrange(stored, _layout(config, head and has_head), folder, "RoBERTa")
    return params | random_params(_head_layout(config), 0) if head and not has_head else params


def random_weights(config: RobertaConfig, seed: int = 0, *, head: bool = False) -> PyTree:
    """Untrained float32 params, which are the same on every machine."""
    return random_params(_layout(config, head), seed)


def write_weights(folder: Path, config: RobertaConfig, params: PyTree) -> None:
    """Writes `params` as `folder`'s model.safetensors, under the names that transformers uses."""
    flat, stored = traverse_util.flatten_dict(params), {}
    for path, (names, _) in _layout(config, "head" in params).items():
        array = np.asarray(flat[path], np.float32)
        parts = np.split(array.T if path[-1] == "kernel" else array, len(names))
        prefix = "" if path[0] == "head" else _names(config).prefix
        for name, part in zip(names, parts, strict=True):
            stored[prefix + name] = np.ascontiguousarray(part)
    content = text_extra("safetensors.numpy").save(stored, metadata={"format": "pt"})
    write_atomically(folder / "model.safetensors", content)


def _as_roberta(stored: Stored, c: RobertaConfig) -> Stored:
    """MPNet's arrays under RoBERTa's names. It has no token types."""
    for theirs, ours in _MPNET_NAMES.items():
        stored = {name.replace(theirs, ours): read for name, read in stored.items()}
    if shared := stored.get("encoder.relative_attention_bias.weight"):
        stored |= {f"encoder.layer.{i}.relative_attention_bias": shared for i in range(c.layers)}
    return stored | {"embeddings.token_type_embeddings.weight": lambda: np.zeros((1, c.width))}


def _layout(c: RobertaConfig, head: bool) -> Layout:
    if head and c.mpnet:
        raise InputError("An MPNet cannot be trained on masked tokens here. Use a RoBERTa or BERT")
    layout = norm_layout(("embeddings", "norm"), "embeddings.LayerNorm", c.width)
    for ours, theirs, rows in (
        ("words", "word", c.vocabulary),
        ("positions", "position", c.positions),
        ("types", "token_type", c.token_types),
    ):
        layout["embeddings", ours] = [f"embeddings.{theirs}_embeddings.weight"], (rows, c.width)
    for i in range(c.layers):
        ours, theirs = f"layer_{i}", f"encoder.layer.{i}"
        qkv = [f"{theirs}.attention.self.{part}" for part in ("query", "key", "value")]
        layout |= dense_layout((ours, "qkv"), qkv, c.width, c.width)
        layout |= dense_layout(
            (ours, "mix"), [f"{theirs}.attention.output.dense"], c.width, c.width
        )
        layout |= norm_layout((ours, "mix_norm"), f"{theirs}.attention.output.LayerNorm", c.width)
        layout |= dense_layout(
            (ours, "expand"), [f"{theirs}.intermediate.dense"], c.width, c.hidden
        )
        layout |= dense_layout((ours, "contract"), [f"{theirs}.output.dense"], c.hidden, c.width)
        layout |= norm_layout((ours, "contract_norm"), f"{theirs}.output.LayerNorm", c.width)
        if c.mpnet:
            shape = DISTANCE_BUCKETS, c.heads
            layout[ours, "distances"] = [f"{theirs}.relative_attention_bias"], shape
    return layout | _head_layout(c) if head else layout


def _head_layout(c: RobertaConfig) -> Layout:
    names = _names(c)
    layout = dense_layout(("head", "dense"), [names.head_dense], c.width, c.width)
    layout["head", "bias"] = [f"{names.head}.bias"], (c.vocabulary,)
    return layout | norm_layout(("head", "norm"), names.head_norm, c.width)


def _names(config: RobertaConfig) -> _Names:
    return _BERT if config.bert else _MPNET if config.mpnet else _ROBERTA
