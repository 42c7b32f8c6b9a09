"""From the model's confidence in an answer's marks to the chance that any of them is wrong.

For a confidence s, on a question with the unknown offset a, slope b and floor ε,

    P(wrong | s) = ε + (1 - ε) σ(a - b (s - 1)).

The floor is for errors that nothing in an answer shows. The prior is a grid, the record updates it
by Bayes' rule, and the risk is the posterior mean. The offset drifts as the model learns, so for it
a guess that had a share k of today's labels counts as k³ of one. Otherwise it counts as k².

Where the tool chooses what to open, the doubtful answers that it asks for are harder than their
confidence says, and those that it leaves are easier. The prior is for that. Two things change it:

- She chose the first answers herself. The offset then rises with their share of the class. If she
  also *picked* the easy ones, it rises further, a floor is likely, and neither do they count as
  labels nor do the model's right guesses at them count for it.
- The marks are *unrelated* to what the model reads. A guess is then right only as often as its
  marks are common, so the risk rises towards that.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from metalearn.feedback.deciding.choices import Guess
from metalearn.feedback.deciding.predictors import Similarity
from metalearn.feedback.deciding.record import Record
from metalearn.feedback.records.gradebooks import UNCHECKED

_OFFSET, _OFFSET_SCALE, _TAILS = -1.3, 0.5, 3  # Student's t, since a few questions are far harder.
_RISE, _RISE_IF_PICKED = 0.8, 2.3  # Of the offset, times the share that she chose, up to a half.
_SLOPES = {0.5: 0.05, 1.0: 0.2, 1.4: 0.5, 1.9: 0.25}  # Each value with its prior.
_FLOORS = 0.0, 0.03, 0.1, 0.25
# A few checks cannot tell one careless mark in ten from none, so that floor starts out likely.
_FLOOR_PRIOR, _FLOOR_PRIOR_IF_PICKED = np.array([[0.55, 0.03, 0.4, 0.02], [0.3, 0.15, 0.25, 0.3]])
_FADING, _SLOW_FADING = 3, 2
_HARDER = (1, 2), (0.3, 0)  # At these confidences, what is taken off those that the tool asked for.
_PICKED, _PICKED_IF_UNIFORM, _UNRELATED = 0.3, 0.9, 0.15  # Prior probabilities.
_USUAL, _EASIER = (-0.75, 1.3), 0.4  # The a and b of a random answer, and a picked one's factor.
_EXPLAINED, _TESTED = 0.85, 256  # If related, this share of the variance of so many answers' marks.


class Prior(NamedTuple):
    """The mean of the offset, and the probability [floors] of each floor."""

    offset: float
    floors: np.ndarray


def risk_of_error(
    now: Guess,
    past: Record,
    marks: np.ndarray,
    support: np.ndarray,
    chosen: np.ndarray,
    similarity: Similarity,
) -> np.ndarray:
    """[n] for the guess `now` at all answers, whose `marks` are [n, options].

    `support` [m] has the answers that it learned from, and `chosen` [n] says which she graded
    unasked. `similarity` has seen no marks.
    """
    complete = support[(marks[support] != UNCHECKED).all(1)]
    wrong = (past.guess.choice != marks[past.rows]).any(1)
    earlier, tested = past.guess.confidence, np.isin(past.rows, complete)

    own, share = tested & chosen[past.rows], min(chosen.mean(), 0.5)
    picked = _chance_of_picking(earlier[own], wrong[own], marks[chosen])
    wasted = picked * chosen[support].sum() / (len(support) + 1)
    known = tested * (past.known - wasted).clip(0) / (1 - wasted)
    earlier = earlier - ~own * np.interp(earlier, *_HARDER)
    weight = np.where(own & ~wrong, 1 - picked, 1)
    prior = Prior(
        _OFFSET + share * (_RISE + picked * (_RISE_IF_PICKED - _RISE)),
        _FLOOR_PRIOR + picked * min(3 * share, 1) * (_FLOOR_PRIOR_IF_PICKED - _FLOOR_PRIOR),
    )
    risk, evidence = calibrated(now.confidence, earlier, wrong, known, weight, prior)

    blind = _rarity(past.guess.choice, marks[complete])
    evidence -= np.log(np.where(wrong, blind, 1 - blind)) @ (weight * known**_SLOW_FADING)
    rows = complete[-_TESTED:]
    if marks[rows].size and np.ptp(marks[rows], axis=0).any():
        evidence += _relatedness(similarity(rows, rows), marks[rows])
    unrelated = special.expit(special.logit(_UNRELATED) - evidence)
    unrelated *= (marks == UNCHECKED).all(1)  # How common a set is says little if part is given.
    return risk + unrelated * np.maximum(_rarity(now.choice, marks[complete]) - risk, 0)


def calibrated(
    confidence: np.ndarray,
    earlier: np.ndarray,
    wrong: np.ndarray,
    known: np.ndarray,
    weight: np.ndarray,
    prior: Prior,
) -> tuple[np.ndarray, float]:
    """The posterior mean of P(wrong | `confidence` [n]), and the record's log marginal likelihood.

    The record has `earlier` [r] confidences, whether each was `wrong` [r], its k, `known` [r], and
    a further `weight` [r].
    """
    steps = np.linspace(-4, 6, 21)
    offsets = prior.offset + _OFFSET_SCALE * steps
    log_prior = special.log_softmax(-(_TAILS + 1) / 2 * np.log1p(steps**2 / _TAILS))
    grid = np.meshgrid(_FLOORS, [*_SLOPES], offsets, indexing="ij", sparse=True)
    floor, slope, offset = (axis[..., None] for axis in grid)

    def chance(s: np.ndarray) -> np.ndarray:
        """[floors, slopes, offsets, k] for confidences [k]."""
        return (floor + (1 - floor) * special.expit(offset - slope * (s - 1))).clip(1e-9, 1 - 1e-9)

    likelihood = weight * np.log(np.where(wrong, chance(earlier), 1 - chance(earlier)))
    lately, ever = (log_prior + likelihood @ known**power for power in (_FADING, _SLOW_FADING))
    lasting = np.log(np.outer(prior.floors, [*_SLOPES.values()])) + special.logsumexp(ever, 2)
    belief = special.softmax(lasting)[..., None] * special.softmax(lately, 2)
    levels = np.linspace(-8, 10, 91)
    risk = np.interp(confidence, levels, np.tensordot(belief, chance(levels), 3))
    return risk, float(special.logsumexp(lasting))


def _chance_of_picking(confidence: np.ndarray, wrong: np.ndarray, marks: np.ndarray) -> float:
    """That she picked easy answers, given the record [r] on them and their `marks` [m, options].

    It shows as fewer errors than are usual at that `confidence`, or as marks that are all the same.
    """
    usual = special.expit(_USUAL[0] - _USUAL[1] * (confidence - 1))
    evidence = np.log(np.where(wrong, _EASIER, (1 - _EASIER * usual) / (1 - usual))).sum()
    prior = _PICKED_IF_UNIFORM if (marks == marks[:1]).all() else _PICKED
    return float(special.expit(special.logit(prior) + evidence))


def _rarity(choice: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """[q]: by Laplace's rule, the share of `marks` [m, options] that are not each `choice`."""
    packed = np.packbits(np.r_[marks, choice].astype(bool), 1)
    kinds = np.unique(packed, axis=0, return_inverse=True)[1]
    counts = np.bincount(kinds[: len(marks)], minlength=len(kinds))
    return 1 - (counts[kinds[len(marks) :]] + 1) / (len(marks) + 2)


def _relatedness(kernel: np.ndarray, marks: np.ndarray) -> float:
    """The log Bayes factor for `marks` [m, options] being N(c, t (ρ K + (1 - ρ) I)), against ρ = 0.

    The options together count as one. The mean c is projected out and the scale t is maximised out.
    Choosing which answers to open does not bias it, since no choice saw the marks that it got.
    """
    contrasts = linalg.helmert(len(marks))
    spectrum, axes = np.linalg.eigh(contrasts @ kernel @ contrasts.T)
    spectrum = spectrum.clip(1e-9)
    variances = _EXPLAINED * spectrum / spectrum.mean() + 1 - _EXPLAINED
    energy = np.square(axes.T @ (contrasts @ marks)).sum(1)
    fit = len(energy) * np.log((energy / variances).sum() / energy.sum())
    return -float(fit + np.log(variances).sum()) / 2
