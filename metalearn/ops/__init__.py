"""The functions of arrays that learners are made of."""

import pkgutil
from typing import TYPE_CHECKING, Any

from metalearn.ops.convolution import conv2d, pooled_conv2d
from metalearn.ops.descent import descend
from metalearn.ops.gaussians import Gaussian, gaussian_kl
from metalearn.ops.labels import label_margin
from metalearn.ops.losses import (
    absolute_error,
    accuracy,
    cross_entropy,
    gaussian_nll,
    squared_error,
)
from metalearn.ops.masking import clear_padding, masked_mean, mean_loss
from metalearn.ops.rejection import Draw, rejection_sample
from metalearn.ops.statistics import with_statistics
from metalearn.ops.trees import select, trainable

if TYPE_CHECKING:
    from metalearn.learners.building.regions import by_regions
else:

    def __getattr__(name: str) -> Any:
        """`by_regions` is public here, and is written in a layer that imports this one."""
        if name != "by_regions":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name("metalearn.learners.building.regions:by_regions")


__all__ = [
    "Draw",
    "Gaussian",
    "absolute_error",
    "accuracy",
    "by_regions",
    "clear_padding",
    "conv2d",
    "cross_entropy",
    "descend",
    "gaussian_kl",
    "gaussian_nll",
    "label_margin",
    "masked_mean",
    "mean_loss",
    "pooled_conv2d",
    "rejection_sample",
    "select",
    "squared_error",
    "trainable",
    "with_statistics",
]
