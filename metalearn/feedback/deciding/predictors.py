"""All that deciding needs of a model: margins from some marks, and which answers are alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Similarity = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From answers [a] and [b] to a kernel [a, b] with ones on its diagonal."""
Margins = Callable[[np.ndarray], np.ndarray]
"""From answers [q] to rough log-odds [q, options]."""


class Predictor(NamedTuple):
    """A model of one question's answers, which are known by their positions.

    Attributes:
        fit: From answers [m] and their marks [m, options] to the margins of any answer, and the
            similarity that the marks suggest. Any mark may be `UNCHECKED`.
        similarity: Before any mark.
        joint: Whether `fit` cheaply takes more columns of marks than the rubric has options.
    """

    fit: Callable[[np.ndarray, np.ndarray], tuple[Margins, Similarity]]
    similarity: Similarity
    joint: bool = False


def radial_similarity(points: np.ndarray) -> Similarity:
    """A Gaussian kernel on `points` [n, features], as wide as they are spread."""
    points = points - points.mean(0)
    points /= np.sqrt(np.square(points).sum(1).mean()) or 1
    norms = np.square(points).sum(1)
    return lambda a, b: np.exp(points[a] @ points[b].T - (norms[a, None] + norms[b]) / 2)
