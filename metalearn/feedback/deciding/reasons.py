"""Why the model may not decide, however sure it is."""

from collections.abc import Sequence

import numpy as np

from metalearn.feedback.deciding.predictors import Similarity, in_blocks
from metalearn.feedback.records.gradebooks import NO, UNCHECKED, YES, Reason

FEWEST_MARKS = 10
_QUANTILE, _SAMPLE = 0.25, 256  # "Unlike" is below this quantile of the pairs of so many answers.


def with_implied(marks: np.ndarray, exclusive: Sequence[Sequence[int]]) -> np.ndarray:
    """`marks` [n, options], with `NO` for the unchecked rivals of each `YES`."""
    marks = marks.copy()
    for group in map(list, exclusive):
        part = marks[:, group]
        marks[:, group] = np.where(
            (part == UNCHECKED) & (part == YES).any(1, keepdims=True), NO, part
        )
    return marks


def vetoes(
    marks: np.ndarray,
    probability: np.ndarray,
    unfamiliar: np.ndarray,
    exclusive: Sequence[Sequence[int]],
) -> np.ndarray:
    """Int8 [n, options]: a `Reason`, which is `NONE` where a mark is given or the model may decide.

    `probability` [n, options] takes each option on its own, and `unfamiliar` is [n] bool.
    """
    reason = np.zeros(marks.shape, np.int8)
    for group in map(list, exclusive):
        likely = (probability[:, group] > 0.5) & (marks[:, group] == UNCHECKED)
        clash = likely & (likely.sum(1, keepdims=True) > 1)
        reason[:, group] = np.where(clash, Reason.CONFLICT, reason[:, group])
    reason[unfamiliar] = Reason.UNFAMILIAR
    yes, no = (marks == YES).sum(0), (marks == NO).sum(0)
    reason[:, (yes == 0) | (no == 0) | (yes + no < FEWEST_MARKS)] = Reason.FEW_LABELS
    reason[marks != UNCHECKED] = Reason.NONE
    return reason


def unfamiliar_answers(similarity: Similarity, n: int, support: np.ndarray) -> np.ndarray:
    """[n] bool: even the closest of `support` [m] is less like it than most two answers are."""
    sample = np.random.default_rng(0).permutation(n)[:_SAMPLE]
    pairs = similarity(sample, sample)[np.triu_indices(len(sample), 1)]
    closest = in_blocks(lambda rows: similarity(rows, support).max(1), np.arange(n))
    return closest < (np.quantile(pairs, _QUANTILE) - 1e-6 if len(pairs) else 0)
