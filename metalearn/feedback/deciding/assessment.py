"""The model's view of a question, given the marks so far."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from metalearn.feedback.deciding import reasons, record, stopping
from metalearn.feedback.deciding.calibration import Calibration, calibrate
from metalearn.feedback.deciding.choices import Guess, learn
from metalearn.feedback.deciding.ordering import opening_order
from metalearn.feedback.deciding.predictors import Predictor
from metalearn.feedback.deciding.promises import decide
from metalearn.feedback.deciding.risks import risk_of_error
from metalearn.feedback.records.gradebooks import DEFERRED, NO, UNCHECKED, YES, Assessment, Reason

TARGETS = (0.8, 0.9, 0.95, 0.99)
"""The target precisions in `Assessment.workload`, besides the one asked for."""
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
    target_precision: float = 0.0,
    offered: np.ndarray | None = None,
    turns: np.ndarray | None = None,
    kept: np.ndarray | None = None,
    points: np.ndarray | None = None,
) -> Assessment:
    """Probabilities and decisions for every option of n distinct answers, and what to open next.

    The same arguments give the same result. Time and memory are linear in the answers.

    Args:
        predictor: The model of these answers, such as `model_predictor` makes.
        students: [n] the id of each answer's student.
        marks: [n, options] of `YES`, `NO` and `UNCHECKED`.
        copies: [n] how many students gave each answer. The promises count students.
        exclusive: Groups of columns of which at most one is true.
        max_wrong: As in `predict`. At 1, it promises nothing.
        target_precision: As in `predict`. At 0, it promises nothing.
        offered: [n] bool, the answers that `order` may hold. By default, all.
        turns: [n] from 1, when each marked answer was opened. Those marked at once share a turn. 0,
            the default, is no known order, and -1 is for one opened because it seemed wrong.
        kept: [n, options] decisions that a person has seen and that stand, or else `DEFERRED`.
        points: [options] what each adds to a score. By default, each takes one away.
    """
    n, marks = len(students), np.asarray(marks)
    copies = np.ones(n) if copies is None else np.asarray(copies, np.float64)
    offered = np.ones(n, bool) if offered is None else np.asarray(offered, bool)
    _check(n, marks, copies, offered, exclusive, max_wrong, target_precision)
    turns = np.full(n, record.IN_BULK) if turns is None else np.asarray(turns)
    kept = np.full(marks.shape, DEFERRED) if kept is None else np.asarray(kept)
    offered = offered & (marks == UNCHECKED).any(1)
    marks = reasons.with_implied(marks.astype(np.int8), exclusive)
    unmarked, targets = marks == UNCHECKED, sorted({*TARGETS, target_precision} - {0})
    if not unmarked.any():
        none, order = np.zeros_like(marks), np.flatnonzero(offered)
        return Assessment(marks.astype(np.float32), marks, none, order, dict.fromkeys(targets, 0))

    # What the model says, and how often it has been right.
    support = record.choose_support(marks, students, turns)
    past = record.look_back(predictor, marks, support, students, turns, exclusive)
    now, similarity = Guess(0.0 * marks, marks.clip(NO), np.zeros(n)), predictor.similarity
    if len(support):
        guess, similarity = learn(predictor, support, marks[support], exclusive)
        now = guess(np.arange(n), marks)
    risk = risk_of_error(now, past, marks, support, predictor.similarity) * unmarked.any(1)
    choice = np.where(unmarked & (kept != DEFERRED), kept, now.choice)

    # The whole answers that `max_wrong` defers.
    free = (unmarked & (kept == DEFERRED)).any(1)
    untaught = free & unmarked[:, (~unmarked).sum(0) < reasons.FEWEST_MARKS].any(1)
    sample = free & stopping.random_sample(past.surprises(marks))
    pile = stopping.Pile(risk * copies, free, sample, copies.sum(), len(support))
    opened = (pile.to_open(max_wrong) | untaught) & (max_wrong < 1)
    checks = opened & sample & ~untaught & (risk <= risk[~opened].max(initial=0))
    why = np.select([untaught, checks], [Reason.FEW_LABELS, Reason.RANDOM_CHECK], Reason.UNCERTAIN)
    whole, reason = unmarked & opened[:, None], np.broadcast_to(why[:, None], marks.shape)

    # The single options that each target precision would defer besides.
    calibration, veto = _by_option(predictor, marks, support, now, past, exclusive)
    # Nothing is known of how many are true of an option with few marks, so they excuse no error.
    counts = copies[:, None] * (unmarked & (veto != Reason.FEW_LABELS))
    eligible, movable = (veto == Reason.NONE) & ~whole, unmarked & free[:, None]
    held = {
        t: whole | movable & (decide(calibration, counts, eligible, t) != choice) for t in targets
    }
    deferred = held.get(target_precision, whole)
    if target_precision:
        reason = np.where((veto != Reason.NONE) & ~checks[:, None], veto, reason)

    rank = np.select([~offered, ~deferred.any(1), checks], [4, 3, 2], 1)
    rank[offered & checks & stopping.time_to_check((rank == 1).sum(), n)] = 0
    order = opening_order(similarity, risk, copies, support, rank)[: offered.sum()]
    waiting = deferred.any(1).sum() if target_precision else 0
    least = max(waiting, min(untaught.sum(), reasons.FEWEST_MARKS - (~unmarked).sum(0).min()))
    underpaid = _share_underpaid(choice, calibration.probability, points)
    return Assessment(
        calibration.probability.astype(np.float32),
        np.where(deferred, DEFERRED, choice).astype(np.int8),
        np.where(deferred, reason, Reason.NONE).astype(np.int8),
        order,
        {target: int(cells.any(1).sum()) for target, cells in held.items()},
        np.c_[risk, risk * underpaid],
        {share: int(max(pile.forecast(share), least)) for share in sorted({*SHARES, max_wrong})},
    )


def _by_option(
    predictor: Predictor,
    marks: np.ndarray,
    support: np.ndarray,
    now: Guess,
    past: record.Record,
    exclusive: Sequence[Sequence[int]],
) -> tuple[Calibration, np.ndarray]:
    """Each option's probability, and [n, options] the `Reason` why it may not be decided alone."""
    unmarked, margins = marks == UNCHECKED, now.margins.copy()
    tested = np.full_like(marks, UNCHECKED)
    margins[past.rows] = np.where(unmarked[past.rows], margins[past.rows], past.guess.margins)
    tested[past.rows] = marks[past.rows]
    calibration = calibrate(margins, tested)
    probability = np.where(unmarked, calibration.probability, marks)
    probability[:, unmarked.all(0)] = 0.5
    unfamiliar = np.zeros(len(marks), bool)
    if len(support):
        unfamiliar = reasons.unfamiliar_answers(predictor.similarity, len(marks), support)
    veto = reasons.vetoes(marks, probability, unfamiliar, exclusive)
    for group in map(list, exclusive):
        total = (probability * unmarked)[:, group].sum(1, keepdims=True)
        probability[:, group] /= np.where(unmarked[:, group], np.maximum(total, 1), 1)
    return calibration._replace(probability=probability), veto


def _share_underpaid(
    choice: np.ndarray, probability: np.ndarray, points: np.ndarray | None
) -> np.ndarray:
    """[n]: of the doubt in an answer's `choice`, the share on errors that would cost it points."""
    points = -np.ones(choice.shape[1]) if points is None else np.asarray(points)
    doubt = abs(choice - probability)
    costly = np.where(choice == YES, points < 0, points > 0)
    return (doubt * costly).sum(1) / np.maximum(doubt.sum(1), 1e-9)


def _check(
    n: int,
    marks: np.ndarray,
    copies: np.ndarray,
    offered: np.ndarray,
    exclusive: Sequence[Sequence[int]],
    max_wrong: float,
    target_precision: float,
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
    for name, share in {"max_wrong": max_wrong, "target_precision": target_precision}.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{name} must be from 0 to 1, not {share}")
