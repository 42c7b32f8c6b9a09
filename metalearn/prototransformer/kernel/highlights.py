"""Which lines of a submission speak for an option, judged against the rest of the class."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from metalearn.data.rubrics import Question
from metalearn.prototransformer.code import syntax
from metalearn.prototransformer.kernel.features import Incidence
from metalearn.prototransformer.kernel.patterns import VIEWS, find_patterns

# A softmax over lines, fitted to those that differ between a program with an option and a nearly
# equal one without it, in Refactory's questions 3 and 5 and C-Pack-IPAs' lab 3.
_WEIGHTS = {
    "contrast": 0.76,
    "rarity": 0.24,
    "size": -0.64,
    "unlike": 0.73,
    "unlike_share": -2.1,
    "unmatched": 0.37,
    "literal": 0.41,
    "output": 1.59,
    "health": 1.14,
}
_NEIGHBOURS, _DOUBT_POWER, _FEW_PATTERNS = 5, 0.25, 5
_CANDIDATES = 1024  # Neighbours are sought in a sample, so that the time for a line is bounded.
_AT_ONCE = 512
_OUTPUT = {
    "print",
    "printf",
    "println",
    "fprintf",
    "puts",
    "fputs",
    "putc",
    "fputc",
    "putchar",
    "cout",
    "console",
}


class Lines(NamedTuple):
    """The lines of the submission at `row`, judged for the options `columns` [k].

    Attributes:
        scores: [k, lines] the weighted sum of each line's traits, or -inf for a blank or a comment.
        significance: [k, lines] by how many standard errors its most telling pattern is commoner
            in other students' work with the option than without, or 0.
    """

    row: int
    columns: np.ndarray
    scores: np.ndarray
    significance: np.ndarray


def line_scores(
    question: Question, found: Incidence, beliefs: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    """For each of `rows` [n], the exponential of `Lines.scores` [lines], the highest being 1.

    `beliefs` [submissions] is the probability that the option is true of each.
    """
    asked = np.isin(np.arange(len(beliefs)), rows)
    judged = judge_lines(question, found, beliefs[:, None], asked[:, None])
    scores = {each.row: each.scores[0] for each in judged}
    return [np.exp(scores[row] - scores[row].max(initial=-1e9)) for row in rows]


def judge_lines(
    question: Question, found: Incidence, beliefs: np.ndarray, asked: np.ndarray
) -> Iterator[Lines]:
    """Each submission that is `asked` about, in no set order. Lines are `text.split("\\n")`.

    A submission is compared only with other students' work, and is read once for all the options.

    Args:
        question: All the submissions.
        found: Their patterns.
        beliefs: [submissions, options] the probability that each option is true of each.
        asked: [submissions, options] bool.
    """
    others, students = _Others(found, beliefs), collections.defaultdict(list)
    for row, submission in enumerate(question.submissions):
        students[submission.student_id].append(row)
    due = [(row, own) for own in students.values() for row in own if asked[row].any()]
    for start in range(0, len(due), _AT_ONCE):
        part = due[start : start + _AT_ONCE]
        likeness = others.likeness(np.array([row for row, _ in part]))
        for (row, own), alike in zip(part, likeness, strict=True):
            others.leave_out(own)
            text, columns = question.submissions[row].text, np.flatnonzero(asked[row])
            yield Lines(row, columns, *_judged(text, question.language, others, columns, alike))


class _Others:
    """The class without one student.

    It knows a pattern by a number, which is -1 for all those that one submission alone has.
    """

    def __init__(self, found: Incidence, beliefs: np.ndarray) -> None:
        shared = np.bincount(found.matrix.indices, minlength=len(found.hashes)) > 1
        self.numbers = pd.Index(found.hashes[shared]).get_indexer
        self._matrix, self._sizes = found.matrix[:, shared], np.diff(found.matrix.indptr)
        # The last column counts all the submissions, and the others those with an option.
        self._weights = np.c_[beliefs, np.ones(len(beliefs))]
        self._counts = np.pad(self._matrix.T @ self._weights, ((0, 1), (0, 0)))
        self._totals, self._out = self._weights.sum(0), list[int]()
        self._sample = np.random.default_rng(0).permutation(len(beliefs))[:_CANDIDATES]
        self._candidates = self._matrix[self._sample].T.tocsr()
        self._doubts = (1 - beliefs[self._sample].T) ** _DOUBT_POWER
        self._flags = np.zeros(len(self._counts), bool)

    def leave_out(self, rows: list[int]) -> None:
        """Leaves out these submissions, in place of those that were left out before."""
        if rows is not self._out:
            for sign, part in ((1, self._out), (-1, rows)):
                for row in part:
                    self._counts[self._patterns(row)] += sign * self._weights[row : row + 1]
                    self._totals += sign * self._weights[row]
            self._out = rows

    def counts(self, patterns: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[2, k, p]: how many with each option, and without, have each pattern, of [2, k, 1]."""

        def split(counts: np.ndarray) -> np.ndarray:
            return np.stack([counts[columns], counts[-1:] - counts[columns]])

        return split(self._counts[patterns].T).clip(0), split(self._totals[:, None]).clip(1)

    def likeness(self, rows: np.ndarray) -> np.ndarray:
        """[rows, candidates]: the share of their patterns that two submissions have in common."""
        shared = (self._matrix[rows] @ self._candidates).toarray()
        return shared / (self._sizes[rows, None] + self._sizes[None, self._sample] - shared).clip(1)

    def lacking(self, patterns: np.ndarray, columns: np.ndarray, alike: np.ndarray) -> np.ndarray:
        """[k, p]: of the most `alike` that probably lack an option, the share without a pattern."""
        free = np.flatnonzero(~np.isin(self._sample, self._out))
        if not len(free):
            return np.zeros((len(columns), len(patterns)))
        order = np.argsort(-alike[None, free] * self._doubts[columns][:, free], 1, kind="stable")
        rows, places = np.unique(self._sample[free[order[:, :_NEIGHBOURS]]], return_inverse=True)
        has = np.empty((len(rows), len(patterns)), bool)
        for row, own in zip(rows.tolist(), has, strict=True):
            self._flags[theirs := self._patterns(row)] = True
            own[:], self._flags[theirs] = self._flags[patterns], False
        return 1 - has[places.reshape(len(columns), -1)].mean(1)

    def _patterns(self, row: int) -> np.ndarray:
        return self._matrix.indices[self._matrix.indptr[row] : self._matrix.indptr[row + 1]]


def _judged(
    text: str, language: str, others: _Others, columns: np.ndarray, alike: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `scores` and the `significance` of `Lines`."""
    found, filled = find_patterns(text, language), [*map(bool, map(str.strip, text.split("\n")))]
    lines, views = np.array(found.lines, int), np.array(found.views, int)
    kept = (lines >= 0) & np.array([*filled, False])[lines]
    if language in syntax.LANGUAGES:
        kept &= views != VIEWS.index("words")
    order = np.flatnonzero(kept)[np.argsort(lines[kept], kind="stable")]
    shape = len(columns), len(filled)
    scores, significance = np.full(shape, -np.inf), np.zeros(shape)
    if not len(order):
        return scores, significance
    lines, firsts, size = np.unique(lines[order], return_index=True, return_counts=True)
    places, patterns = pd.factorize(others.numbers(found.hashes[order]))

    def by_line(values: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        """[k, lines] for `values` [k, patterns]."""
        return reduce.reduceat(values.take(places, 1), firsts, 1)

    def has(view: str) -> np.ndarray:
        return np.logical_or.reduceat(views[order] == VIEWS.index(view), firsts)

    counts, totals = others.counts(patterns, columns)
    lacking, smoothed = others.lacking(patterns, columns, alike), (counts + 1) / totals
    unlike = by_line(lacking)
    traits = {
        "contrast": np.log(by_line(smoothed[0] / smoothed[1], np.maximum)).clip(-1),
        "rarity": np.log1p(by_line((1 - counts[1] / totals[1]).clip(0))),
        "size": np.log1p(size),
        "unlike": np.log1p(unlike),
        "unlike_share": unlike / (size + _FEW_PATTERNS),
        "unmatched": np.log1p(by_line(lacking == 1)),
        "literal": has("characters"),
        "output": np.isin(lines, [line for token, line in found.tokens if token in _OUTPUT]),
        "health": has("health"),
    }
    scores[:, lines] = sum(weight * traits[name] for name, weight in _WEIGHTS.items())
    significance[:, lines] = by_line(_significance(counts, totals), np.maximum)
    return scores, significance


def _significance(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """[k, p]: the root of the G-test's statistic, or 0 for a pattern that speaks against.

    The normal approximation would take any rare pattern of a rare option for proof.
    """

    def fit(count: np.ndarray, total: np.ndarray) -> np.ndarray:
        share = (count / total).clip(1e-9, 1 - 1e-9)
        return count * np.log(share) + (total - count) * np.log(1 - share)

    gain = fit(counts, totals).sum(0) - fit(counts.sum(0), totals.sum(0))
    return np.sqrt(2 * gain.clip(0)) * (counts[0] * totals[1] > counts[1] * totals[0])
