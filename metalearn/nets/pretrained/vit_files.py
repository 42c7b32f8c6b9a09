"""Reading the config and the weights of a ViT or DINOv2 checkpoint."""

from pathlib import Path
from typing import Any

from metalearn._io.weights import Layout, arrange, dense_layout, norm_layout, read_arrays
from metalearn.base import PyTree
from metalearn.errors import InputError
from metalearn.nets.pretrained.pixels import read_pixel_settings
from metalearn.nets.pretrained.vit import VitConfig

REQUIRED = {"hidden_act": "gelu", "num_channels": 3, "qkv_bias": True, "use_swiglu_ffn": False}
# What transformers assumes where config.json is silent.
_BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "image_size": 224}
_DEFAULTS = {
    "vit": _BASE | {"intermediate_size": 3072, "patch_size": 16, "layer_norm_eps": 1e-12},
    "dinov2": _BASE | {"mlp_ratio": 4, "patch_size": 14, "layer_norm_eps": 1e-6},
}


def read_config(folder: Path, stated: dict[str, Any]) -> VitConfig:
    """The sizes that are `stated` in `folder`'s config.json, and its pixel statistics."""
    (mean, std), dino = read_pixel_settings(folder), stated["model_type"] == "dinov2"
    s = _DEFAULTS[stated["model_type"]] | stated
    try:
        config = VitConfig(
            width=int(s["hidden_size"]),
            layers=int(s["num_hidden_layers"]),
            heads=int(s["num_attention_heads"]),
            hidden=int(s["hidden_size"] * s["mlp_ratio"] if dino else s["intermediate_size"]),
            patch=int(s["patch_size"]),
            grid=int(s["image_size"] // s["patch_size"]),
            epsilon=float(s["layer_norm_eps"]),
            layer_scale=dino,
            pixel_mean=mean,
            pixel_std=std,
        )
    except (KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"The settings in {folder} are damaged: {error!r}") from error
    if not _fits(config):
        raise InputError(f"{folder} has sizes that do not fit together: {config}")
    return config


def read_weights(folder: Path, config: VitConfig) -> PyTree:
    """The float32 "params" of the first `config.layers` layers of the checkpoint in `folder`."""
    stored = read_arrays(folder, "vision", "dinov2." if config.layer_scale else "vit.")
    return {"params": arrange(stored, layout(config), folder, "vision transformer")}


def layout(c: VitConfig) -> Layout:
    """Where transformers stores each param."""
    patches = "embeddings.patch_embeddings.projection"
    found: Layout = {
        ("embeddings", "first"): (["embeddings.cls_token"], (1, 1, c.width)),
        ("embeddings", "positions"): (
            ["embeddings.position_embeddings"],
            (1, 1 + c.grid**2, c.width),
        ),
        ("embeddings", "patches", "kernel"): (
            [f"{patches}.weight"],
            (c.width, 3, c.patch, c.patch),
        ),
        ("embeddings", "patches", "bias"): ([f"{patches}.bias"], (c.width,)),
    }
    for i in range(c.layers):
        found |= _layer_layout(c, f"layer_{i}", f"encoder.layer.{i}")
    return found | norm_layout(("norm",), "layernorm", c.width)


def _layer_layout(c: VitConfig, ours: str, theirs: str) -> Layout:
    mix_norm, expand_norm, expand, contract = (
        ("norm1", "norm2", "mlp.fc1", "mlp.fc2")
        if c.layer_scale
        else ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense")
    )
    qkv = [f"{theirs}.attention.attention.{part}" for part in ("query", "key", "value")]
    found = norm_layout((ours, "mix_norm"), f"{theirs}.{mix_norm}", c.width)
    found |= dense_layout((ours, "qkv"), qkv, c.width, c.width)
    found |= dense_layout((ours, "mix"), [f"{theirs}.attention.output.dense"], c.width, c.width)
    found |= norm_layout((ours, "expand_norm"), f"{theirs}.{expand_norm}", c.width)
    found |= dense_layout((ours, "expand"), [f"{theirs}.{expand}"], c.width, c.hidden)
    found |= dense_layout((ours, "contract"), [f"{theirs}.{contract}"], c.hidden, c.width)
    if c.layer_scale:
        found[ours, "mix_scale"] = [f"{theirs}.layer_scale1.lambda1"], (c.width,)
        found[ours, "contract_scale"] = [f"{theirs}.layer_scale2.lambda1"], (c.width,)
    return found


def _fits(c: VitConfig) -> bool:
    sizes = c.width, c.layers, c.heads, c.hidden, c.patch, c.grid
    return min(*sizes, c.epsilon) > 0 and c.width % c.heads == 0
