"""The model's view of a question, given the marks so far."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from metalearn.feedback.deciding import record, stopping
from metalearn.feedback.deciding.calibration import calibrate
from metalearn.feedback.deciding.choices import Guess, learn
from metalearn.feedback.deciding.ordering import opening_order
from metalearn.feedback.deciding.predictors import Predictor
from metalearn.feedback.deciding.risks import risk_of_error
from metalearn.feedback.records.gradebooks import DEFERRED, NO, UNCHECKED, YES, Assessment, Reason

SHARES = (0.02, 0.05, 0.1)
"""The values of `max_wrong` in `Assessment.forecasts`, besides the one asked for."""


# NumPy and SciPy each keep spinning BLAS threads, which triple the time of these small solves.
@threadpool_limits.wrap(limits=1, user_api="blas")
def assess(
    predictor: Predictor,
    students: np.ndarray,
    marks: np.ndarray,
    *,
    copies: np.ndarray | None = None,
    exclusive: Sequence[Sequence[int]] = (),
    max_wrong: float = 0.05,
    offered: np.ndarray | None = None,
    turns: np.ndarray | None = None,
    asked: np.ndarray | None = None,
    points: np.ndarray | None = None,
) -> Assessment:
    """Probabilities and decisions for every option of n distinct answers, and what to open next.

    The same arguments give the same result. Time and memory are linear in the answers.

    Args:
        predictor: The model of these answers, such as `model_predictor` makes.
        students: [n] the id of each answer's student.
        marks: [n, options] of `YES`, `NO` and `UNCHECKED`.
        copies: [n] how many students gave each answer. The promise counts students.
        exclusive: Groups of columns of which at most one is true.
        max_wrong: As in `predict`. At 1, it promises nothing.
        offered: [n] bool, the answers that `order` may hold. By default, all.
        turns: [n] from 1, when each marked answer was opened. Those marked at once share a turn. 0,
            the default, is no known order, and -1 is for one opened because it seemed wrong.
        asked: [n] bool, the marked answers that were opened because `order` began with them. The
            others may be the easy ones, so they are trusted less. By default, those with a turn.
        points: [options] what each adds to a score. By default, each takes one away.
    """
    n, marks = len(students), np.asarray(marks)
    copies = np.ones(n) if copies is None else np.asarray(copies, np.float64)
    offered = np.ones(n, bool) if offered is None else np.asarray(offered, bool)
    _check(n, marks, copies, offered, exclusive, max_wrong)
    turns = np.full(n, record.IN_BULK) if turns is None else np.asarray(turns)
    asked = turns > 0 if asked is None else np.asarray(asked, bool)
    offered = offered & (marks == UNCHECKED).any(1)
    marks = _with_implied(marks.astype(np.int8), exclusive)
    unmarked, free = marks == UNCHECKED, (marks == UNCHECKED).any(1)
    if not free.any():
        order = np.flatnonzero(offered)
        return Assessment(marks.astype(np.float32), marks, np.zeros_like(marks), order)

    # What the model says, and how often it has been right.
    support = record.choose_support(marks, students, turns, asked)
    past = record.look_back(predictor, marks, support, students, turns, exclusive)
    now, similarity = Guess(0.0 * marks, marks.clip(NO), np.zeros(n)), predictor.similarity
    if len(support):
        guess, similarity = learn(predictor, support, marks[support], exclusive)
        now = guess(np.arange(n), marks)
    chosen = ~free & ~asked & (turns != record.UNASKED)
    sample = stopping.random_sample(past.surprises(marks), chosen)
    if not (asked.any() or free[sample].any()):
        # A sheet keeps no history, but nobody can pick the whole of a random sample.
        chosen &= ~sample
    risk = risk_of_error(now, past, marks, support, chosen, predictor.similarity) * free
    probability = _probabilities(marks, now, past, exclusive)

    # The answers that are deferred, and why.
    lacking = stopping.FEWEST_MARKS - (~unmarked).sum(0)
    never_no = (now.choice == YES) & ~(marks == NO).any(0)
    untaught = (unmarked & ((lacking > 0) | never_no)).any(1)
    sample &= free
    pile = stopping.Pile(risk, copies, free, sample)
    opened = pile._replace(required=sample | untaught).to_open(max_wrong) & (max_wrong < 1)
    checks = opened & sample & ~untaught & (risk <= risk[~opened].max(initial=0))
    why = np.select([untaught, checks], [Reason.FEW_LABELS, Reason.RANDOM_CHECK], Reason.UNCERTAIN)
    deferred = unmarked & opened[:, None]

    least = min(untaught.sum(), lacking.max())
    forecasts = {
        share: pile.forecast(share, len(support)).within(max(least, untaught.any()), free.sum())
        for share in sorted({*SHARES, max_wrong})
    }
    rank = np.select([~offered, ~opened, checks], [4, 3, 2], 1)
    rank[offered & checks & stopping.time_to_check((rank == 1).sum(), n)] = 0
    return Assessment(
        probability.astype(np.float32),
        np.where(deferred, DEFERRED, now.choice).astype(np.int8),
        np.where(deferred, why[:, None], Reason.NONE).astype(np.int8),
        opening_order(similarity, risk, copies, support, rank)[: offered.sum()],
        np.c_[risk, risk * _share_underpaid(now.choice, probability, points, exclusive)],
        forecasts,
    )


def _with_implied(marks: np.ndarray, exclusive: Sequence[Sequence[int]]) -> np.ndarray:
    """`marks` [n, options], with `NO` for the unchecked rivals of each `YES`."""
    marks = marks.copy()
    for group in map(list, exclusive):
        part = marks[:, group]
        implied = (part == UNCHECKED) & (part == YES).any(1, keepdims=True)
        marks[:, group] = np.where(implied, NO, part)
    return marks


def _probabilities(
    marks: np.ndarray, now: Guess, past: record.Record, exclusive: Sequence[Sequence[int]]
) -> np.ndarray:
    """[n, options] each option's on its own, calibrated on the record."""
    unmarked, margins = marks == UNCHECKED, now.margins.copy()
    tested = np.full_like(marks, UNCHECKED)
    margins[past.rows] = np.where(unmarked[past.rows], margins[past.rows], past.guess.margins)
    tested[past.rows] = marks[past.rows]
    probability = np.where(unmarked, calibrate(margins, tested), marks)
    probability[:, unmarked.all(0)] = 0.5
    for group in map(list, exclusive):
        total = (probability * unmarked)[:, group].sum(1, keepdims=True)
        probability[:, group] /= np.where(unmarked[:, group], np.maximum(total, 1), 1)
    return probability


def _share_underpaid(
    choice: np.ndarray,
    probability: np.ndarray,
    points: np.ndarray | None,
    exclusive: Sequence[Sequence[int]],
) -> np.ndarray:
    """[n]: of the doubt in an answer's `choice`, the share on errors that would cost it points.

    An error is an option that should be the other way, or else should replace its chosen rival.
    """
    points = -np.ones(choice.shape[1]) if points is None else np.asarray(points, float)
    doubt, gain = abs(choice - probability), np.where(choice == YES, -points, points)
    for group in map(list, exclusive):
        own = choice[:, group]
        gain[:, group] -= np.where(own == YES, 0, (own @ points[group])[:, None])
        # What is left of the doubt in the chosen one is that none of them is true.
        rivals = (doubt[:, group] * (own == NO)).sum(1, keepdims=True)
        doubt[:, group] = (doubt[:, group] - own * rivals).clip(0)
    return (doubt * (gain > 0)).sum(1) / np.maximum(doubt.sum(1), 1e-9)


def _check(
    n: int,
    marks: np.ndarray,
    copies: np.ndarray,
    offered: np.ndarray,
    exclusive: Sequence[Sequence[int]],
    max_wrong: float,
) -> None:
    if marks.ndim != 2 or len(marks) != n:
        raise ValueError(f"marks needs the shape ({n}, options), not {marks.shape}")
    if not np.isin(marks, (YES, NO, UNCHECKED)).all():
        raise ValueError("marks must hold 1 for yes, 0 for no and -1 for not checked")
    if copies.shape != (n,) or not (copies >= 1).all():
        raise ValueError(f"copies needs a count of 1 or more for each of the {n} answers")
    if offered.shape != (n,):
        raise ValueError(f"offered needs the shape {(n,)}, not {offered.shape}")
    for group in exclusive:
        if len(set(group)) < len(group) or not set(group) <= set(range(marks.shape[1])):
            raise ValueError(f"{list(group)} are not distinct columns of the marks")
    if not 0 <= max_wrong <= 1:
        raise ValueError(f"max_wrong must be from 0 to 1, not {max_wrong}")
