"""The kernel head on one question's answers, for all of its options at once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from metalearn.base import Examples, Learner, PyTree
from metalearn.prototransformer.kernel import head
from metalearn.prototransformer.kernel.features import Features

MAX_TABLED = 1500
"""For up to so many answers, every pair's kernels are computed once. That takes about 100 MB."""

_AT_ONCE = 512  # Answers, which bounds the memory.
_NO_KEY: Any = None  # The head draws nothing.


class JointKernel(NamedTuple):
    """A `JointModel`. All its arrays are NumPy's, so `learner` computes in NumPy."""

    learner: Learner
    params: PyTree
    features: Features
    context: head.Context
    varies: np.ndarray  # `head.varying` of all the answers
    table: np.ndarray | None = None  # `head.kernel_table` of all the answers

    def fit(self, support: np.ndarray, marks: np.ndarray) -> tuple[Callable, Callable]:
        """As in `JointModel`. Options that are marked on the same answers are solved together."""
        together: dict[bytes, list[int]] = {}
        for column in np.flatnonzero((marks >= 0).any(0)).tolist():
            together.setdefault((marks[:, column] >= 0).tobytes(), []).append(column)
        fits = []
        for columns in sorted(together.values(), key=len):
            known = marks[:, columns[0]] >= 0
            y: Any = marks[known][:, columns]
            examples = Examples(self._read(support[known]), y)
            solution, _ = self.learner.adapt(self.params, _NO_KEY, examples, self.context)
            fits.append((columns, solution))

        def log_odds(rows: np.ndarray) -> np.ndarray:
            result = np.zeros((len(rows), marks.shape[1]))
            for start in range(0, len(rows), _AT_ONCE):
                block = slice(start, start + _AT_ONCE)
                x = self._read(rows[block])
                for columns, solution in fits:
                    result[block, columns] = self.learner.predict(self.params, solution, x)[..., 1]
            return result

        if not fits:
            return log_odds, self.similarity
        return log_odds, functools.partial(self._similarity, fits[-1][1]["prior"])

    def similarity(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """As in `JointModel`."""
        return self._similarity(head.task_prior(self.params, self.context), a, b)

    def _similarity(self, prior: head.Prior, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        # A view in which nothing varies says nothing of what is alike.
        weights = prior.weights * self.varies
        if not weights.any():
            return np.ones((len(a), len(b)))
        prior = prior._replace(weights=weights / weights.sum())
        return np.asarray(head.covariance(prior, self._read(a), self._read(b)))

    def _read(self, rows: np.ndarray) -> Any:
        x = Features(*(leaf[rows] for leaf in self.features))
        return x if self.table is None else head.Tabled(*x, np.asarray(rows), self.table)
