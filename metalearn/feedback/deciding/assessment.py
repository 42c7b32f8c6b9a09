"""The model's view of a question, given the marks so far."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from metalearn.data.rubrics import Question
from metalearn.feedback.deciding.calibration import calibrate
from metalearn.feedback.deciding.holdout import choose_support, held_out_margins
from metalearn.feedback.deciding.ordering import labelling_order
from metalearn.feedback.deciding.promises import decide
from metalearn.feedback.deciding.reasons import unfamiliar_answers, vetoes, with_implied
from metalearn.feedback.deciding.scorers import Scorer, grader_scorer
from metalearn.feedback.records import NO, OPEN, YES, Assessment, Reason
from metalearn.prototransformer import Grader

TARGETS = (0.8, 0.9, 0.95, 0.99)
"""The target precisions in `Assessment.workload`, besides the one asked for."""


# NumPy and SciPy each keep spinning BLAS threads, which triple the time of these small solves.
@threadpool_limits.wrap(limits=1, user_api="blas")
def assess(
    grader: Grader | Scorer,
    question: Question,
    marks: np.ndarray,
    *,
    copies: np.ndarray | None = None,
    exclusive: Sequence[Sequence[int]] = (),
    target_precision: float = 0.9,
    offered: np.ndarray | None = None,
) -> Assessment:
    """Probabilities and decisions for every option of every answer, and what to label next.

    The same arguments give the same result. Time and memory are linear in the answers.

    Args:
        grader: Either model, or a `Scorer` of this question.
        question: Its submissions are the n distinct answers. Their labels are not read.
        marks: [n, options] of `YES`, `NO` and `OPEN`.
        copies: [n] how many students gave each answer. The promises count students.
        exclusive: Groups of columns of which at most one is true.
        target_precision: At least this share of the model's `YES` decisions is to be right, and at
            most the remaining share of the true, unmarked options is to be decided `NO`.
        offered: [n] bool, the answers that `order` may hold. By default, all.

    Raises:
        ValueError: If an argument has the wrong shape or is out of range.
    """
    n = len(question.submissions)
    copies = np.ones(n) if copies is None else np.asarray(copies, np.float64)
    offered = np.ones(n, bool) if offered is None else np.asarray(offered, bool)
    _check(question, np.asarray(marks), copies, offered, exclusive, target_precision)
    marks = np.asarray(marks, np.int8)
    offered = offered & (marks == OPEN).any(1)
    marks = with_implied(marks, exclusive)
    unmarked, targets = marks == OPEN, sorted({*TARGETS, target_precision})
    if not unmarked.any():
        none, order = np.zeros_like(marks), np.flatnonzero(offered)
        return Assessment(marks.astype(np.float32), marks, none, order, dict.fromkeys(targets, 0))

    scorer = grader if isinstance(grader, Scorer) else grader_scorer(grader, question)
    margins, similarity, unfamiliar = np.zeros(marks.shape), scorer.similarity, np.zeros(n, bool)
    if len(support := choose_support(marks)):
        students = np.array([submission.student_id for submission in question.submissions])
        margins, similarity = held_out_margins(scorer, marks, support, students)
        unfamiliar = unfamiliar_answers(scorer.similarity, n, support)
    calibration = calibrate(margins, marks)
    probability = np.where(unmarked, calibration.probability, marks)
    probability[:, unmarked.all(0)] = 0.5
    reason = vetoes(marks, probability, unfamiliar, exclusive)
    for group in map(list, exclusive):
        total = (probability * unmarked)[:, group].sum(1, keepdims=True)
        probability[:, group] /= np.where(unmarked[:, group], np.maximum(total, 1), 1)

    # Nothing is known of how many are true of an option with few marks, so they excuse no error.
    counts = copies[:, None] * (unmarked & (reason != Reason.FEW_LABELS))
    calibration = calibration._replace(probability=probability)
    decisions = {
        target: np.where(unmarked, decide(calibration, counts, reason == 0, target), marks)
        for target in targets
    }
    decision = decisions[target_precision]
    reason[(decision == OPEN) & (reason == Reason.NONE)] = Reason.UNCERTAIN
    return Assessment(
        probability.astype(np.float32),
        decision,
        reason,
        labelling_order(similarity, probability, marks, support, copies, offered),
        {target: int((made == OPEN).any(1).sum()) for target, made in decisions.items()},
    )


def _check(
    question: Question,
    marks: np.ndarray,
    copies: np.ndarray,
    offered: np.ndarray,
    exclusive: Sequence[Sequence[int]],
    target_precision: float,
) -> None:
    n, options = len(question.submissions), len(question.options)
    if marks.shape != (n, options):
        raise ValueError(f"marks needs the shape {(n, options)}, not {marks.shape}")
    if not np.isin(marks, (YES, NO, OPEN)).all():
        raise ValueError(f"marks must hold {YES} for yes, {NO} for no and {OPEN} for not checked")
    if copies.shape != (n,) or not (copies >= 1).all():
        raise ValueError(f"copies needs a count of 1 or more for each of the {n} answers")
    if offered.shape != (n,):
        raise ValueError(f"offered needs the shape {(n,)}, not {offered.shape}")
    for group in exclusive:
        if len(set(group)) < len(group) or not set(group) <= set(range(options)):
            raise ValueError(f"{list(group)} are not distinct columns of the {options} options")
    if not 0 < target_precision <= 1:
        raise ValueError(f"target_precision must be above 0 and at most 1, not {target_precision}")
