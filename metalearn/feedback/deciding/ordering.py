"""Which answers to open first."""

import numpy as np

from metalearn.feedback.deciding.predictors import Similarity
from metalearn.feedback.deciding.stopping import FEWEST_MARKS

_BATCH, _CONSIDERED = 20, 400  # So many answers are picked one by one, from among so many.
_NOISE = 0.15  # The variance of an answer's marks around the process.


def opening_order(
    similarity: Similarity,
    risk: np.ndarray,
    copies: np.ndarray,
    support: np.ndarray,
    rank: np.ndarray,
) -> np.ndarray:
    """All n answers by rising `rank` [n], and in a rank by the errors that opening each prevents.

    Those are its own stake, `risk` [n] times `copies` [n], and a part of its neighbours'. With C a
    Gaussian process's covariance given `support` [m], answer i takes from answer j the share

        C_ij² / ((C_ii + noise) (C_jj + noise))

    of its variance, and is taken to prevent that share of its stake if i turns out wrong. The first
    20 are picked in turn, so no two are alike. Until there are ten marks only the neighbours count,
    which picks one typical answer of each kind. The rest follow by their own stake.
    """
    stake, shuffled = risk * copies, np.random.default_rng(0).permutation(len(risk))
    ranked = shuffled[np.lexsort((-stake[shuffled], rank[shuffled]))]
    rows = np.r_[ranked[: _CONSIDERED // 2], shuffled[stake[shuffled] > 0]]
    rows = rows[np.sort(np.unique(rows, return_index=True)[1])[:_CONSIDERED]]

    covariance = similarity(rows, rows) + 1.0
    if len(support):
        cross = similarity(support, rows) + 1.0
        known = similarity(support, support) + 1.0 + _NOISE * np.eye(len(support))
        covariance = covariance - cross.T @ np.linalg.solve(known, cross)
    own = stake[rows] * (len(support) >= FEWEST_MARKS)
    picks = rows[_greedy(covariance, risk[rows], stake[rows], own, rank[rows] == rank.min())]
    return np.r_[picks, ranked[~np.isin(ranked, picks)]]


def _greedy(
    covariance: np.ndarray, risk: np.ndarray, stake: np.ndarray, own: np.ndarray, free: np.ndarray
) -> list[int]:
    """Up to `_BATCH` of the `free` [k] positions in `covariance` [k, k]."""
    covariance, picks = covariance.astype(np.float32), list[int]()
    before = np.maximum(covariance.diagonal(), 1e-6)
    weights = (stake / (before + _NOISE)).astype(np.float32)
    for _ in range(min(_BATCH, free.sum())):
        variance = covariance.diagonal()
        others = (weights @ np.square(covariance) - weights * variance**2) / (variance + _NOISE)
        gain = np.where(free, own * variance / before + risk * others, -np.inf)
        gain[picks] = -np.inf
        picks.append(pick := int(gain.argmax()))
        update = covariance[pick] / np.sqrt(variance[pick] + np.float32(_NOISE))
        covariance -= np.outer(update, update)
    return picks
