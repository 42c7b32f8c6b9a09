"""A question's marks and decisions, as arrays."""

import enum
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from metalearn.feedback.records.feedback import Remark
from metalearn.feedback.records.rubrics import Rubric

YES = 1
"""A mark or a decision: the option is true."""
NO = 0
"""A mark or a decision: the option is false."""
UNCHECKED = -1
"""In an array of marks: no person has said yes or no."""
DEFERRED = -1
"""In an array of decisions: the model leaves it to a person."""

_FAIR_TRIAL = 25  # Labelled answers.


class Reason(enum.IntEnum):
    """Why an option of an answer is deferred. The numbers are stored."""

    NONE = 0
    UNCERTAIN = 1
    FEW_LABELS = 2
    """The option has under ten labels, or would be yes and has never been marked no."""
    UNFAMILIAR = 3
    """Only in predictions that were stored under a target precision."""
    CONFLICT = 4
    """The option and one that it excludes both seem true, or are both marked yes."""
    UNREAD = 5
    """The model has not seen the answer or the option, or cannot read the answer."""
    COPIES_DIFFER = 6
    """Copies of this text are marked differently."""
    RANDOM_CHECK = 7
    """The answer was drawn at random, to check the model before it decides the rest."""
    NO_VERDICT = 8
    """The option is tied to a test, for which the submission has no verdict."""


class Forecast(NamedTuple):
    """How many more answers a person will open: from `low` to `high`, eight times in ten.

    >>> print(Forecast(12, 20, 30), Forecast(12, 20, 30).within(0, 12), sep="; ")
    12 to 30; 12
    """

    low: int
    middle: int
    high: int

    def __str__(self) -> str:
        return f"{self.low:,}" + f" to {self.high:,}" * (self.high > self.low)

    def within(self, least: int, most: int, shift: int = 0) -> "Forecast":
        """With `shift` added to each count, which is then kept from `least` to `most`."""
        return Forecast(*(int(min(max(count + shift, least), most)) for count in self))


class Assessment(NamedTuple):
    """The model's view of n distinct answers.

    Attributes:
        probability: [n, options] float32, at the real prevalence. 0 or 1 where there is a mark.
        decision: [n, options] int8: `YES`, `NO` or `DEFERRED`. It is the mark if there is one.
        reason: [n, options] int8, a `Reason`.
        order: [m] the answers that lack a mark. It starts with the deferred ones, in the order in
            which to open them.
        risk: [n, 2] the chance that the model's likeliest marks have any wrong option, and that
            they give too few points.
        forecasts: For a few values of `max_wrong`, how many more answers a person would open.
    """

    probability: np.ndarray
    decision: np.ndarray
    reason: np.ndarray
    order: np.ndarray
    risk: np.ndarray = np.zeros((0, 2))
    forecasts: Mapping[float, Forecast] = MappingProxyType({})


class Gradebook(NamedTuple):
    """A row for each of n submissions, and a column for each of `rubric.options`.

    Attributes:
        keys: [n] each submission's number in the course.
        answers: [n] the number of its text, which duplicates share.
        marks: [n, options] int8 human labels: 1 is yes, 0 no, and -1 not checked.
        probability: [n, options]. 0 or 1 where there is a label, NaN where there is no prediction.
        decision: [n, options] int8: 1 is yes, 0 no, and -1 deferred. A human label always wins,
            but two options that exclude each other and are both marked yes are deferred.
        reason: [n, options] int8, a `Reason`. It is `NONE` unless the row is `waiting`.
        order: [m] rows that lack a label or are deferred, one for each text. It starts with
            those that are `waiting`, in the order in which to open them.
        current: Whether the predictions have seen every label and edit.
        adjustments: [n] points that a person added to each submission's score.
        comments: [n] what a person wrote to each student, or "".
        alike: [n] a number that rows share if their answers differ in nothing that matters.
        risk: [n, 2] the chance that what is left to the model has any wrong option, and that it
            gives too few points.
        forecasts: How many more answers a person will open, for `rubric.max_wrong` and a few other
            promises. It is mostly fewer than are deferred now, since the model learns from each.
        conflicts: [n, options] bool: some copies of the row's text are marked yes, and some no.
            Those with no label of their own are deferred.
        tied: [n, options] int8: what the test that an option is tied to says, or else -1.
    """

    rubric: Rubric
    submission_ids: list[str]
    student_ids: list[str]
    keys: np.ndarray
    answers: np.ndarray
    marks: np.ndarray
    probability: np.ndarray
    decision: np.ndarray
    reason: np.ndarray
    order: np.ndarray
    current: bool
    adjustments: np.ndarray
    comments: Sequence[str]
    alike: np.ndarray
    risk: np.ndarray
    forecasts: Mapping[float, Forecast]
    conflicts: np.ndarray
    tied: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        """[n] each submission's points, or NaN while an option that has points is deferred.

        They include its adjustment, and lie between the rubric's floor and ceiling.
        """
        return total_points(self.rubric, self.decision, self.adjustments)

    @property
    def has_points(self) -> np.ndarray:
        """[n] whether each row's score means anything: the rubric has points, or it is adjusted."""
        rubric = self.rubric
        given = bool(rubric.base_points or any(option.points for option in rubric.options))
        return given | (self.adjustments != 0)

    @property
    def left_to_model(self) -> np.ndarray:
        """[n, options] where neither a person nor an option's test has said yes or no."""
        return (self.marks == UNCHECKED) & (self.tied == UNCHECKED)

    @property
    def by_person(self) -> np.ndarray:
        """[n] whether a person has labelled each row, but for options that tests decide."""
        return (self.marks != UNCHECKED).any(1) & ~self.left_to_model.any(1)

    @property
    def waiting(self) -> np.ndarray:
        """[n] whether a person must open each row before the promise holds.

        Those are the deferred ones. If the released decisions no longer keep the promise, so are
        those that the model would now defer or change, though their scores stand meanwhile.
        """
        return ((self.decision == DEFERRED) | (self.reason != Reason.NONE)).any(1)

    @property
    def forecast(self) -> int:
        """The middle of the range in `forecasts` for the question's own promise."""
        return self.forecasts[self.rubric.max_wrong].middle

    @property
    def expected_wrong(self) -> float:
        """How many submissions the model's decisions are expected to get wrong."""
        return float(self.risk[(self.decision != DEFERRED).all(1), 0].sum())

    @property
    def expected_underpaid(self) -> float:
        """How many of `expected_wrong` are expected to get too few points."""
        return float(self.risk[(self.decision != DEFERRED).all(1), 1].sum())

    @property
    def cannot_help(self) -> bool:
        """Whether the model has had a fair trial, and expects to leave her nearly all the rest."""
        graded = len(np.unique(self.answers[self.by_person]))
        unsure = self.rubric.max_wrong > 0 and (self.reason == Reason.UNCERTAIN).any()
        return bool(unsure and graded >= _FAIR_TRIAL and self.forecast >= 0.9 * len(self.order))

    def remarks(self, row: int) -> list[Remark]:
        """What a student reads of each true option, with no line highlighted."""
        remarks = []
        for column in np.flatnonzero(self.decision[row] == YES).tolist():
            option, by_model = self.rubric.options[column], self.marks[row, column] == UNCHECKED
            said = option.option_id, option.item, option.feedback or option.name, option.points
            tested = bool(by_model and self.tied[row, column] == YES)
            remarks.append(Remark(*said, [], "model" if by_model else "human", tested))
        return remarks

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """`rows` [m], without those whose text an earlier one has."""
        return rows[np.sort(np.unique(self.answers[rows], return_index=True)[1])]


def total_points(
    rubric: Rubric, decision: np.ndarray, adjustment: np.ndarray | float = 0.0
) -> np.ndarray:
    """The scores [...] for `decision` [..., options] and `adjustment` [...].

    A score is NaN while an option that has points is deferred. If none has points, any counts.
    """
    points = np.array([option.points for option in rubric.options])
    totals = rubric.base_points + (decision == YES) @ points + adjustment
    floor = -math.inf if rubric.floor is None else rubric.floor
    ceiling = math.inf if rubric.ceiling is None else rubric.ceiling
    counting = (points != 0) | (not points.any())
    unfinished = (decision[..., counting] == DEFERRED).any(-1)
    return np.where(unfinished, np.nan, np.clip(totals, floor, ceiling).round(9))
