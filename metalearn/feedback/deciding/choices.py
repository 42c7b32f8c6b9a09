"""One set of marks for a whole answer, and how sure the model is of it.

Options go together: most answers to a question get one of a few sets of marks. So each common set
is put to the model as one more option, which is true of the answers that have exactly that set.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from metalearn.feedback.deciding.predictors import Predictor, Similarity
from metalearn.feedback.records.gradebooks import NO, UNCHECKED, YES

_SETS = 16
_SET_VOTE = 0.5  # The weight of a set's margin beside those of its options, in choosing.
_RARE_SET = -1.8  # The margin of a set that is not among the common ones.
_BASE, _OF_SET, _OF_WEAKEST = 0.8, 0.55, 0.7  # See `Guess.confidence`.
_OF_LABELS, _MANY_LABELS = 0.8, 40
_NOVELTY = 0.5


class Guess(NamedTuple):
    """What the model makes of q answers.

    Attributes:
        margins: [q, options] each option's rough log-odds.
        choice: [q, options] int8: the likeliest marks that the rubric and the given marks allow.
        confidence: [q] rough log-odds that all of them are right. It is linear in the margins of
            the whole set and of its weakest option, and in log m for the first m ≤ 40 labels.
            Then 1 / (2 (m + 2)) of the probability goes to what no label has shown yet, such as
            an option that nobody has.
    """

    margins: np.ndarray
    choice: np.ndarray
    confidence: np.ndarray


def learn(
    predictor: Predictor, support: np.ndarray, marks: np.ndarray, exclusive: Sequence[Sequence[int]]
) -> tuple[Callable[[np.ndarray, np.ndarray], Guess], Similarity]:
    """Fits the answers `support` [m] with `marks` [m, options].

    Returns:
        A function of answers [q] and the marks [q, options] that they have so far, and the
        similarity that the fit suggests.
    """
    options, complete = marks.shape[1], (marks != UNCHECKED).all(1)
    sets, counts = np.unique(marks[complete], axis=0, return_counts=True)
    sets = sets[np.argsort(-counts, kind="stable")[: _SETS * predictor.joint]]
    has_set = np.where(complete[:, None], (marks[:, None] == sets).all(2), UNCHECKED)
    predict, similarity = predictor.fit(support, np.c_[marks, has_set].astype(np.int8))
    base = _BASE + _OF_LABELS * np.log(min(len(marks), _MANY_LABELS) / _MANY_LABELS)

    def guess(rows: np.ndarray, given: np.ndarray) -> Guess:
        margins, of_sets = np.split(predict(rows), [options], 1)
        free = given == UNCHECKED
        choice = np.where(free, margins > 0, given).astype(np.int8)
        for group in map(list, exclusive):
            may_lack = (marks[:, group] == NO).all(1).any()
            choice[:, group] = _one_of(margins[:, group], given[:, group], may_lack)
        if len(sets):
            choice, whole = _with_sets(choice, given, margins, sets, of_sets)
        support_for = np.where(free, margins * (2 * choice - 1), np.inf)
        weakest = support_for.min(1).clip(max=20)
        if not len(sets):
            whole = special.logit(special.expit(support_for).prod(1).clip(1e-9, 1 - 1e-9))
        # A set's margin does not know the marks that are given.
        whole = np.where(free.all(1), whole, weakest)
        right = special.expit(base + _OF_SET * whole + _OF_WEAKEST * weakest).clip(1e-9)
        return Guess(margins, choice, special.logit(right * (1 - _NOVELTY / (len(marks) + 2))))

    return guess, similarity


def _one_of(margins: np.ndarray, given: np.ndarray, may_lack: bool) -> np.ndarray:
    """Marks [q, k] for k options that exclude each other. An answer `may_lack` them all."""
    votes = np.select([given == YES, given == NO], [np.inf, -np.inf], margins)
    winner = np.c_[np.full(len(votes), 0 if may_lack else -1e9), votes].argmax(1) - 1
    return np.where(given == UNCHECKED, winner[:, None] == np.arange(votes.shape[1]), given)


def _with_sets(
    choice: np.ndarray, given: np.ndarray, margins: np.ndarray, sets: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`choice` [q, options], or one of `sets` [k, options] that is likelier, and its margin [q].

    `own` [q, k] has the margins of the sets.
    """

    def allowed(marks: np.ndarray) -> np.ndarray:
        return (marks == YES) @ (1.0 - sets.T) + (marks == NO) @ (1.0 * sets.T) == 0

    same = allowed(choice)
    margin = np.where(same.any(1), (own * same).sum(1), _RARE_SET)
    votes = np.where(allowed(given), margins @ sets.T + _SET_VOTE * own, -np.inf)
    best, better = votes.argmax(1), votes.max(1) > (margins * choice).sum(1) + _SET_VOTE * margin
    margin = np.where(better, own[np.arange(len(own)), best], margin)
    return np.where(better[:, None], sets[best], choice), margin
