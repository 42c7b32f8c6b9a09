"""Which answers to label next."""

import numpy as np

from metalearn.feedback.deciding.scorers import Similarity
from metalearn.feedback.records import OPEN

_BATCH = 40
_CONSIDERED = 640
_NOISE = 0.15
_RARITY = 0.25


def labelling_order(
    similarity: Similarity,
    probability: np.ndarray,
    marks: np.ndarray,
    support: np.ndarray,
    copies: np.ndarray,
    offered: np.ndarray,
) -> np.ndarray:
    """The `offered` [n] answers, the most useful first.

    Each of the first 40 is the one that most reduces a Gaussian process's variance at the other
    answers, given the marks and the picks before it. Answers count by how uncertain their options
    are, and a rare option counts for more: its uncertain answers are its likeliest positives. With
    no marks, that picks one typical answer from each kind. The rest follow by uncertainty.

    Args:
        similarity: The process's kernel.
        probability: [n, options], 0 or 1 where there is a mark.
        marks: [n, options].
        support: [m] the marked answers that the model learned from.
        copies: [n] how many students gave each answer.
        offered: [n] bool.
    """
    if not offered.any():
        return np.zeros(0, int)
    prevalence = copies @ probability / copies.sum()
    doubt = (probability * (1 - probability)) @ (prevalence + 0.01) ** -_RARITY
    unfinished = np.flatnonzero(offered | (marks == OPEN).any(1))
    shuffled = np.random.default_rng(0).permutation(unfinished)
    ranked = shuffled[np.argsort(-(doubt * copies)[shuffled], kind="stable")]
    ranked = ranked[offered[ranked]]
    rows = np.r_[ranked[: _CONSIDERED // 2], shuffled]
    rows = rows[np.sort(np.unique(rows, return_index=True)[1])[:_CONSIDERED]]

    covariance = similarity(rows, rows) + 1.0
    if len(support):
        noise = np.diag(_NOISE / (marks[support] != OPEN).mean(1))
        cross = similarity(support, rows) + 1.0
        covariance -= cross.T @ np.linalg.solve(similarity(support, support) + 1.0 + noise, cross)
    picks = rows[_greedy(covariance, doubt[rows], copies[rows], np.flatnonzero(offered[rows]))]
    return np.r_[picks, ranked[~np.isin(ranked, picks)]]


def _greedy(
    covariance: np.ndarray, doubt: np.ndarray, copies: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Up to `_BATCH` of `candidates` [c], which are positions in `covariance` [k, k]."""
    columns = covariance[:, candidates].astype(np.float32)
    diagonal = candidates, np.arange(len(candidates))
    stake, own = (doubt * copies).astype(np.float32), doubt[candidates]
    picks: list[int] = []
    for _ in range(min(_BATCH, len(candidates))):
        variance = columns[diagonal]
        # An outlier would gain most from its own label, and teach nothing.
        others = stake @ np.square(columns) - own * variance**2
        gain = own**0.75 * others / (variance + _NOISE)
        gain[picks] = -np.inf
        picks.append(pick := int(gain.argmax()))
        update = columns[:, pick] / np.sqrt(variance[pick] + np.float32(_NOISE))
        columns -= np.outer(update, update[candidates])
    return candidates[picks]
