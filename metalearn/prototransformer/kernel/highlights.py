"""Which lines of a submission speak for an option, judged against the rest of the class."""

import collections

import numpy as np

from metalearn.data.rubrics import Question
from metalearn.prototransformer.code import syntax
from metalearn.prototransformer.kernel.features import Incidence
from metalearn.prototransformer.kernel.patterns import find_patterns

# Fitted to the lines that differ between a failing program and a nearly equal passing one, in
# Refactory's question 3 and C-Pack-IPAs' lab 3.
_CONTRAST, _RARITY, _LITERAL = 2.3, 0.4, 1.0


def line_scores(
    question: Question, found: Incidence, beliefs: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    """For each of `rows`, a score [lines] for each of `text.split("\\n")`, the highest being 1.

    With j over a line's patterns, and p⁺_j and p⁻_j the shares of other students' work with and
    without the option that have j, a blank line scores 0 and any other has

        log score = contrast max_j log(p⁺_j / p⁻_j) + rarity log(1 + Σ_j (1 - p⁻_j))
                    + literal [it has a string literal]

    Args:
        question: All the submissions.
        found: Their patterns.
        beliefs: [submissions] the probability that the option is true of each.
        rows: [n] positions in `question.submissions`.
    """
    students = collections.defaultdict(list)
    for position, submission in enumerate(question.submissions):
        students[submission.student_id].append(position)
    weights = np.stack([beliefs, 1 - beliefs])
    counts, everyone = weights @ found.matrix, weights.sum(1)
    is_code = question.language in syntax.LANGUAGES

    def columns_of(row: int) -> np.ndarray:
        return found.matrix.indices[found.matrix.indptr[row] : found.matrix.indptr[row + 1]]

    def one(row: int) -> np.ndarray:
        text = question.submissions[row].text
        patterns = [
            pattern
            for pattern in find_patterns(text, question.language)
            if pattern.first == pattern.last and not (is_code and pattern.view == "words")
        ]
        lines = np.array([pattern.first for pattern in patterns], int)
        column_of = {int(found.hashes[column]): column for column in columns_of(row)}
        columns = np.array([column_of[hash(pattern[:2])] for pattern in patterns], int)
        own = students[question.submissions[row].student_id]
        theirs = np.array([np.isin(columns, columns_of(other)) for other in own])
        others = (counts[:, columns] - weights[:, own] @ theirs).clip(0)
        totals = (everyone - weights[:, own].sum(1)).clip(1)
        shares = (others + 1) / totals[:, None]

        size = text.count("\n") + 1
        contrast = np.full(size, -np.inf)
        np.maximum.at(contrast, lines, np.log(shares[0] / shares[1]))
        rarity = np.log1p(np.bincount(lines, (1 - others[1] / totals[1]).clip(0), size))
        literal = np.bincount(lines, [p.view == "characters" for p in patterns], size) > 0
        scores = _CONTRAST * contrast + _RARITY * rarity + _LITERAL * literal
        scores[[not line.strip() for line in text.split("\n")]] = -np.inf
        return np.exp(scores - scores.max(initial=-1e9))

    return [one(row) for row in rows]
