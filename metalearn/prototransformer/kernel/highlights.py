"""Which lines of a submission speak for an option, judged against the rest of the class."""

import collections

import numpy as np

from metalearn.data.rubrics import Question
from metalearn.prototransformer.code import syntax
from metalearn.prototransformer.kernel.features import Incidence
from metalearn.prototransformer.kernel.patterns import Pattern, find_patterns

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


def line_scores(
    question: Question, found: Incidence, beliefs: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    """For each of `rows`, a score [lines] for each of `text.split("\\n")`, the highest being 1.

    A blank line or a comment scores 0. The log of any other's score is a weighted sum of
    `_line_traits`. A submission is compared only with other students' work.

    Args:
        question: All the submissions.
        found: Their patterns.
        beliefs: [submissions] the probability that the option is true of each.
        rows: [n] positions in `question.submissions`.
    """
    students = collections.defaultdict(list)
    for position, submission in enumerate(question.submissions):
        students[submission.student_id].append(position)
    matrix, weights = found.matrix, np.stack([beliefs, 1 - beliefs])
    counts, everyone, sizes = weights @ matrix, weights.sum(1), np.diff(matrix.indptr)
    is_code = question.language in syntax.LANGUAGES
    sample = np.random.default_rng(0).permutation(len(sizes))[:_CANDIDATES]
    candidates = matrix[sample]

    def columns_of(row: int) -> np.ndarray:
        return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]

    def neighbours(row: int, own: list[int]) -> np.ndarray:
        """The most similar submissions that probably lack the option."""
        present = np.zeros(matrix.shape[1], np.float32)
        present[columns_of(row)] = 1
        shared = candidates @ present
        likeness = shared / (sizes[row] + sizes[sample] - shared).clip(1)
        ranked = sample[np.argsort(-likeness * weights[1, sample] ** _DOUBT_POWER, kind="stable")]
        return ranked[~np.isin(ranked, own)][:_NEIGHBOURS]

    def one(row: int) -> np.ndarray:
        text, own = question.submissions[row].text, students[question.submissions[row].student_id]
        patterns = [
            pattern
            for pattern in find_patterns(text, question.language)
            if pattern.first == pattern.last and not (is_code and pattern.view == "words")
        ]
        column_of = {int(found.hashes[column]): column for column in columns_of(row)}
        columns = np.array([column_of[hash(pattern[:2])] for pattern in patterns], int)
        theirs = np.array([np.isin(columns, columns_of(other)) for other in own])
        others = (counts[:, columns] - weights[:, own] @ theirs).clip(0)
        totals = (everyone - weights[:, own].sum(1)).clip(1)
        near = [np.isin(columns, columns_of(other)) for other in neighbours(row, own)]
        lacking = 1 - np.mean(near, 0) if near else np.zeros(len(columns))

        lines, tokens = text.split("\n"), syntax.tokens(text, question.language)
        traits = _line_traits(len(lines), patterns, others, totals, lacking)
        printing = [token.line for token in tokens if is_code and token.text in _OUTPUT]
        traits["output"] = np.isin(np.arange(len(lines)), printing)
        scores = np.sum([weight * traits[name] for name, weight in _WEIGHTS.items()], 0)
        scores[(traits["size"] == 0) | [not line.strip() for line in lines]] = -np.inf
        return np.exp(scores - scores.max(initial=-1e9))

    return [one(row) for row in rows]


def _line_traits(
    lines: int,
    patterns: list[Pattern],
    others: np.ndarray,
    totals: np.ndarray,
    lacking: np.ndarray,
) -> dict[str, np.ndarray]:
    """Each of `_WEIGHTS` [lines], but for "output".

    Args:
        lines: How many one submission has.
        patterns: Those of its patterns that lie within a line.
        others: [2, patterns] how many submissions with the option, and without, have each.
        totals: [2] how many there are of both kinds.
        lacking: [patterns] the share of its neighbours that lack each.
    """
    numbers = np.array([pattern.first for pattern in patterns], int)
    views = np.array([pattern.view for pattern in patterns], str)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(numbers, values, lines)

    shares, size = (others + 1) / totals[:, None], total(np.ones(len(patterns)))
    contrast = np.full(lines, -1.0)
    np.maximum.at(contrast, numbers, np.log(shares[0] / shares[1]))
    return {
        "contrast": contrast,
        "rarity": np.log1p(total((1 - others[1] / totals[1]).clip(0))),
        "size": np.log1p(size),
        "unlike": np.log1p(total(lacking)),
        "unlike_share": total(lacking) / (size + _FEW_PATTERNS),
        "unmatched": np.log1p(total(lacking == 1)),
        "literal": total(views == "characters") > 0,
        "health": total(views == "health") > 0,
    }
