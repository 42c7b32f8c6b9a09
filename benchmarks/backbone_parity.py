#!/usr/bin/env python3
"""Compares the image backbones' tokens with those of transformers' PyTorch models. It needs torch.

benchmarks/backbone_parity.py --backbones=facebook/dinov2-small,google/vit-base-patch16-224
"""

import sys

import jax
import numpy as np
import torch
import transformers
from absl import app, flags

from metalearn import data, nets

FLAGS = flags.FLAGS
flags.DEFINE_list(
    "backbones",
    "facebook/dinov2-small,google/vit-base-patch16-224,microsoft/resnet-18,microsoft/resnet-50",
    "Folders or hub names.",
)
flags.DEFINE_list(
    "sizes", ["112", "224"], "The images' sides, multiples of every transformer's patch."
)

TOLERANCE = 1e-4


def reference_tokens(name: str, images: np.ndarray, dtype: torch.dtype) -> np.ndarray:
    """PyTorch's tokens [n, 1 + patches, width] for `images` [n, h, w, 3] in [0, 1]."""
    config = nets.backbone_config(name)
    pixels = torch.tensor((images - config.pixel_mean) / config.pixel_std).permute(0, 3, 1, 2)
    model = transformers.AutoModel.from_pretrained(name, use_safetensors=True).to(dtype).eval()
    resizing = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
    with torch.no_grad():
        outputs = model(pixels.to(dtype), **resizing)
    if model.config.model_type != "resnet":
        return outputs.last_hidden_state.numpy()
    maps = outputs.pooler_output, outputs.last_hidden_state
    return torch.cat([each.flatten(2) for each in maps], 2).transpose(1, 2).numpy()


def our_tokens(name: str, images: np.ndarray, dtype: type) -> np.ndarray:
    model = nets.pretrained_backbone(name)
    with jax.enable_x64(dtype is np.float64):
        params, images = jax.tree.map(lambda a: a.astype(dtype), (model.init(), images))
        return np.asarray(jax.jit(model.apply)(params, images))


def main(argv: list[str]) -> None:
    worst = 0.0
    for name in FLAGS.backbones:
        for size in map(int, FLAGS.sizes):
            images = data.draw_faces(2, image_size=size).images / 255
            theirs, exact = (reference_tokens(name, images, t) for t in (torch.float, torch.double))
            single = np.abs(our_tokens(name, images, np.float32) - theirs)
            double = np.abs(our_tokens(name, images, np.float64) - exact).max()
            print(
                f"{name}, {size} px. Largest difference in float32: class token "
                f"{single[:, 0].max():.1e}, any token {single.max():.1e}. In float64: "
                f"{double:.1e}. PyTorch's two types: {np.abs(theirs - exact).max():.1e}"
            )
            worst = np.max([worst, single[:, 0].max(), double])
    if not worst <= TOLERANCE:
        sys.exit(f"The class token, or a token in float64, differs by more than {TOLERANCE}")


if __name__ == "__main__":
    app.run(main)
