"""The model's record: what it would have said of each marked answer, just before it was opened.

She opens the answers that the model finds hard, so cross-validating on them makes it look worse
than it is on the rest. But an answer was chosen without its marks being known. So a guess made from
the answers before it is as often right as any other guess of that confidence was at the time.

The first ten had too few before them to say much, so they are guessed from those after them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metalearn.feedback.deciding.choices import Guess, learn
from metalearn.feedback.deciding.predictors import Predictor
from metalearn.feedback.records.gradebooks import NO, UNCHECKED, YES

MAX_SUPPORT = 1024  # A fit's time is cubic in this.
IN_BULK, UNASKED = 0, -1
"""The turns of answers that were marked in no known order, and because someone saw an error."""

_SURE = 2.5, 3.6  # Between these confidences, an error goes from no surprise to a whole one.
_FIRST, _MOST_LATER = 10, 256
_LEAST_STEP, _GROWTH = 5, 1 / 6  # The model is fitted again after so many answers, or this share.


class Record(NamedTuple):
    """Marked answers `rows` [r], each with its `guess`, and the share of today's labels it had."""

    rows: np.ndarray
    guess: Guess
    known: np.ndarray

    def surprises(self, marks: np.ndarray) -> np.ndarray:
        """[n] from 0 to 1: how sure a guess was that `marks` [n, options] contradict."""
        truth, surprise = marks[self.rows], np.zeros(len(marks))
        wrong = ((truth != self.guess.choice) & (truth != UNCHECKED)).any(1)
        surprise[self.rows] = wrong * np.interp(self.guess.confidence, _SURE, (0, 1))
        return surprise


def choose_support(
    marks: np.ndarray, students: np.ndarray, turns: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """The marked answers [m] to learn from, by their `turns` [n], and then by shuffled `students`.

    In a turn, the `asked` [n] come last. Past `MAX_SUPPORT`, half of the places go to the rarest
    marks, and the rest to the latest.
    """
    owners = np.unique(students, return_inverse=True)[1]
    shuffled = np.random.default_rng(0).random((2, len(marks)))
    rows = np.lexsort((shuffled[0], shuffled[1, owners], asked, turns))
    rows = rows[(marks[rows] != UNCHECKED).any(1)]
    if len(rows) <= MAX_SUPPORT:
        return rows
    kinds = np.concatenate([marks[rows] == YES, marks[rows] == NO], 1)
    place = np.where(kinds, kinds.cumsum(0), len(rows)).min(1)
    chosen = np.zeros(len(rows), bool)
    chosen[np.argsort(place, kind="stable")[: MAX_SUPPORT // 2]] = True
    chosen[np.flatnonzero(~chosen)[chosen.sum() - MAX_SUPPORT :]] = True
    return rows[chosen]


def look_back(
    predictor: Predictor,
    marks: np.ndarray,
    support: np.ndarray,
    students: np.ndarray,
    turns: np.ndarray,
    exclusive: Sequence[Sequence[int]],
) -> Record:
    """The record on `support` [m], in its order. `students` and `turns` are [n].

    Answers that were marked in one turn are one test, and so are a student's that came in bulk,
    because one attempt gives the next away. Only the first of them is guessed.
    """
    turn, owner, first = turns[support], students[support], np.ones(len(support), bool)
    same_owner = (owner[1:] == owner[:-1]) & (owner != owner[:1]).any()
    first[1:] = (turn[1:] != turn[:-1]) | ((turn[1:] == IN_BULK) & ~same_owner)
    tested = np.flatnonzero(first & (turn != UNASKED))

    m, start = len(support), _LEAST_STEP
    spans = []  # Each has the range of places that is guessed, and the answers learned from.
    if 2 * (rest := next(iter(tested[tested >= _FIRST]), m)) <= m:
        spans.append((0, start := rest, support[rest : rest + _MOST_LATER]))
    while start < m:
        spans.append((start, start + max(_LEAST_STEP, int(_GROWTH * start)), support[:start]))
        start = spans[-1][1]

    none = np.zeros((0, marks.shape[1]))
    parts = [(support[:0], none, none, np.zeros(0), np.zeros(0))]
    for start, end, seen in spans:
        if len(rows := support[tested[(tested >= start) & (tested < end)]]):
            guess, _ = learn(predictor, seen, marks[seen], exclusive)
            said = guess(rows, np.full_like(marks[rows], UNCHECKED))
            parts.append((rows, *said, np.full(len(rows), len(seen) / m)))
    rows, margins, choice, confidence, known = map(np.concatenate, zip(*parts, strict=True))
    return Record(rows, Guess(margins, choice, confidence), known)
