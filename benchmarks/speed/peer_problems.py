"""The workloads' networks, losses and samplers in PyTorch."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .workloads import CHANNELS, CLASSES, IMAGES_PER_CLASS, LABELS, SIZES

Weights = dict[str, Tensor]
Batch = tuple[Tensor, ...]
"""The support's x and y, then the query's, each [tasks, n, ...], and for VMAML the labels.

Images have channels last.
"""


def from_flax(array: np.ndarray) -> Tensor:
    """A convolution's kernel [h, w, in, out] becomes [out, in, h, w], stored channels last."""
    tensor = torch.tensor(array)
    if tensor.ndim != 4:
        return tensor
    return tensor.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last)


def to_flax(tensor: Tensor) -> np.ndarray:
    """The inverse of `from_flax`."""
    return (
        (tensor.permute(2, 3, 1, 0) if tensor.ndim == 4 else tensor).detach().float().cpu().numpy()
    )


def network(weights: Weights, x: Tensor) -> Tensor:
    """The MLP for `x` [n, 1], or the convolutional network for `x` [n, h, w, c]."""
    if x.ndim == 2:
        for layer in ("Dense_0", "Dense_1"):
            x = dense(weights, layer, x).relu()
    else:
        x = (x - 0.5).permute(0, 3, 1, 2)
        for i in range(len(CHANNELS)):
            x = functional.conv2d(x, weights[f"Conv_{i}/kernel"], weights[f"Conv_{i}/bias"], 1, 1)
            x = _image_norm(weights, f"_ImageNorm_{i}", functional.max_pool2d(x, 2)).relu()
        x = x.permute(0, 2, 3, 1).flatten(1)
    return dense(weights, "head", x) if "head/kernel" in weights else x


def loss(outputs: Tensor, y: Tensor) -> Tensor:
    """The mean squared error, or the cross-entropy if `y` holds classes."""
    return (functional.mse_loss if y.is_floating_point() else functional.cross_entropy)(outputs, y)


def sampler(workload: str) -> Callable[[], Batch]:
    """Draws a workload's batch of tasks."""
    tasks, shots, queries, image, ways = SIZES[workload]

    def sinusoids() -> Batch:
        u = torch.rand(tasks, 2 + shots + queries, 1)
        x = 10 * u[:, 2:] - 5
        y = (0.1 + 4.9 * u[:, :1]) * torch.sin(x - math.pi * u[:, 1:2])
        return x[:, :shots], y[:, :shots], x[:, shots:], y[:, shots:]

    if not image:
        return sinusoids
    images = torch.randint(256, (CLASSES, IMAGES_PER_CLASS, *image), dtype=torch.uint8)

    def examples(classes: Tensor, rows: Tensor) -> Batch:
        labels = torch.arange(ways).repeat_interleave(rows.shape[2]).repeat(tasks, 1)
        return images[classes, rows].flatten(1, 2) / 255, labels

    def classes() -> Batch:
        chosen = torch.rand(tasks, CLASSES).argsort()[:, :ways, None]
        rows = torch.rand(tasks, ways, IMAGES_PER_CLASS).argsort()[..., : shots + queries]
        return *examples(chosen, rows[..., :shots]), *examples(chosen, rows[..., shots:])

    if workload == "vmaml":
        return lambda: (*classes(), torch.eye(LABELS)[torch.randint(LABELS, (tasks,))])
    return classes


def dense(weights: Weights, layer: str, x: Tensor) -> Tensor:
    """[..., out] for `x` [..., in]."""
    return functional.linear(x, weights[f"{layer}/kernel"].T, weights[f"{layer}/bias"])


def _image_norm(weights: Weights, layer: str, x: Tensor) -> Tensor:
    return functional.group_norm(x, 1, weights[f"{layer}/scale"], weights[f"{layer}/bias"])
