"""Several labels an input."""

import functools

import numpy as np

from metalearn.classify.assessment import held_out
from metalearn.classify.pile import Anchors, OneLabel


class SeveralLabels:
    """Gives each input any of the labels, from which of them `y` [n, labels] each example has.

    Each label is told from its absence. That alone would miss a label whose rivals are all less
    likely still, so the labels also compete to be an input's main one, and the higher probability
    counts. An example's main label is its rarest.

    Args:
        anchors: Whose first examples have the labels `y`, and whose others the one label `named`.
        y: bool.
        named: [k].
    """

    def __init__(self, anchors: Anchors, y: np.ndarray, named: np.ndarray) -> None:
        self._labels, self._anchors = y.shape[1], anchors
        rarest = np.where(y, y.sum(0), np.inf).argmin(1)
        self._main = np.where(y.any(1), rarest, self._labels)
        self._parts = [OneLabel(anchors, self._main, named)] + [
            OneLabel(anchors, y[:, i].astype(int), (named == i).astype(int))
            for i in range(self._labels)
        ]

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """[1, m, labels + 1] for `x` [m, features]. The last is that it is like no example."""
        return self._joined(self._anchors.probabilities(self._parts, x))[None]

    @functools.cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """As `assessment.held_out` gives it, in five folds."""
        return held_out(
            self._main, lambda out: self._joined([part.left_out(out) for part in self._parts]), 5
        )

    def _joined(self, outputs: list[np.ndarray]) -> np.ndarray:
        main, *each = outputs
        found = np.stack([output[..., 1] for output in each], -1)
        count = min(self._labels, main.shape[-1] - 1)  # The last labels may be nobody's main one.
        found[..., :count] = np.maximum(found[..., :count], main[..., :count])
        return np.concatenate([found, main[..., -1:]], -1)
