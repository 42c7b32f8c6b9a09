"""The mathematical pieces that learners are made of."""

from metalearn.ops.convolution import conv2d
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
from metalearn.ops.pooled_convolution import pooled_conv2d
from metalearn.ops.regions import by_regions
from metalearn.ops.rejection import Draw, rejection_sample
from metalearn.ops.trees import select, trainable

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
]
