"""Why the model may not decide, however sure it is."""

from collections.abc import Sequence

import numpy as np

from metalearn.feedback.deciding.scorers import Similarity
from metalearn.feedback.records import NO, OPEN, YES, Reason

FEWEST_MARKS = 10
_SAMPLE = 256
_BLOCK = 1024
_QUANTILE = 0.25


def with_implied(marks: np.ndarray, exclusive: Sequence[Sequence[int]]) -> np.ndarray:
    """`marks` [n, options], with `NO` for the open rivals of each `YES`."""
    marks = marks.copy()
    for group in map(list, exclusive):
        part = marks[:, group]
        marks[:, group] = np.where((part == OPEN) & (part == YES).any(1, keepdims=True), NO, part)
    return marks


def vetoes(
    marks: np.ndarray,
    probability: np.ndarray,
    unfamiliar: np.ndarray,
    exclusive: Sequence[Sequence[int]],
) -> np.ndarray:
    """Int8 [n, options]: a `Reason`, which is `NONE` where a mark is given or the model may decide.

    Args:
        marks: [n, options].
        probability: [n, options], each option on its own.
        unfamiliar: [n] bool.
        exclusive: Groups of columns of which at most one is true.
    """
    reason = np.zeros(marks.shape, np.int8)
    for group in map(list, exclusive):
        likely = (probability[:, group] > 0.5) & (marks[:, group] == OPEN)
        clash = likely & (likely.sum(1, keepdims=True) > 1)
        reason[:, group] = np.where(clash, Reason.CONFLICT, reason[:, group])
    reason[unfamiliar] = Reason.UNFAMILIAR
    yes, no = (marks == YES).sum(0), (marks == NO).sum(0)
    reason[:, (yes == 0) | (no == 0) | (yes + no < FEWEST_MARKS)] = Reason.FEW_LABELS
    reason[marks != OPEN] = Reason.NONE
    return reason


def unfamiliar_answers(similarity: Similarity, n: int, support: np.ndarray) -> np.ndarray:
    """[n] bool: even the closest of `support` [m] is less like it than most two answers are."""
    sample = np.random.default_rng(0).permutation(n)[:_SAMPLE]
    pairs = similarity(sample, sample)[np.triu_indices(len(sample), 1)]
    blocks = np.split(np.arange(n), range(_BLOCK, n, _BLOCK))
    closest = np.concatenate([similarity(rows, support).max(1) for rows in blocks])
    return closest < (np.quantile(pairs, _QUANTILE) - 1e-6 if len(pairs) else 0)
