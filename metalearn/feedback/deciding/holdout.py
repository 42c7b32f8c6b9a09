"""Margins for every answer, none of which has seen that answer's own marks."""

import numpy as np

from metalearn.feedback.deciding.scorers import Scorer, Similarity
from metalearn.feedback.records import NO, OPEN, YES

MAX_SUPPORT = 1024


def choose_support(marks: np.ndarray) -> np.ndarray:
    """The marked answers [m] to learn from, in a fixed shuffled order.

    Past `MAX_SUPPORT`, half of the places go to the rarest marks, and the rest are drawn evenly.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero((marks != OPEN).any(1)))
    if len(rows) <= MAX_SUPPORT:
        return rows
    kinds = np.concatenate([marks[rows] == YES, marks[rows] == NO], 1)
    turn = np.where(kinds, kinds.cumsum(0), len(rows)).min(1)
    chosen = np.zeros(len(rows), bool)
    chosen[np.argsort(turn, kind="stable")[: MAX_SUPPORT // 2]] = True
    chosen[np.flatnonzero(~chosen)[: MAX_SUPPORT - chosen.sum()]] = True
    return rows[chosen]


def held_out_margins(
    scorer: Scorer, marks: np.ndarray, support: np.ndarray, students: np.ndarray
) -> tuple[np.ndarray, Similarity]:
    """Margins [n, options], cross-validated on `support` [m], and the similarity of the full fit.

    A fold is fitted from scratch, so the choice of views and patterns is held out too. It has all
    the answers of its `students` [n], because one attempt gives the next away.
    """
    predict, similarity = scorer.fit(support, marks[support])
    margins = predict(np.arange(len(marks)))
    if len(support) == 1:
        return np.where(marks == OPEN, margins, 0), similarity
    folds = _folds(marks[support], students[support])
    for fold in np.unique(folds):
        hidden, shown = support[folds == fold], support[folds != fold]
        unseen = scorer.fit(shown, marks[shown])[0](hidden)
        margins[hidden] = np.where(marks[hidden] == OPEN, margins[hidden], unseen)
    return margins, similarity


def _folds(marks: np.ndarray, students: np.ndarray) -> np.ndarray:
    """Each answer's fold [m], for `marks` [m, options] and `students` [m]."""
    owners = np.unique(students, return_inverse=True)[1]
    owners = owners if owners.any() else np.arange(len(marks))
    highest = np.full((owners.max() + 1, marks.shape[1]), OPEN, np.int8)
    np.maximum.at(highest, owners, marks)
    # Dealing sorted students spreads each option's few positives over the folds.
    rarest_last = np.argsort(-(highest == YES).sum(0), kind="stable")
    turn = np.argsort(np.lexsort(highest.T[rarest_last]))
    return turn[owners] % (10 if len(marks) <= 150 else 5)
