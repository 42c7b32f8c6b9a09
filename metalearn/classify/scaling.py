"""Standardising features in float64, so that float32 then holds all that tells them apart."""

from typing import NamedTuple

import numpy as np


class Scaling(NamedTuple):
    """The `mean` and the standard `deviation` of each feature, both [features]."""

    mean: np.ndarray
    deviation: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) / self.deviation


def fit_scaling(x: np.ndarray) -> Scaling:
    """What standardises `x` [n, features]. A feature that is constant in float64 is ignored."""
    mean, deviation = x.mean(0, np.float64), x.std(0, np.float64)
    varies = x.max(0).astype(np.float64) - x.min(0) > 4 * np.spacing(abs(mean))
    return Scaling(mean, np.where(varies, deviation, np.inf))
