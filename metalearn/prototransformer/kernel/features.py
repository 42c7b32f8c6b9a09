"""A question's submissions as arrays, each described in relation to the others.

No label is read. Time and memory grow linearly with the number of submissions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from metalearn.prototransformer.kernel.patterns import VIEWS, find_patterns
from metalearn.prototransformer.kernel.traits import CLASS_TRAITS, class_traits

DEPTHS = (0.5, 1.0)
"""The encoder's layers that are views too, as shares of its depth."""
RANK = 128
PATTERNS = 4096
OWN_TRAITS = len(VIEWS) + 3
TRAITS = OWN_TRAITS + CLASS_TRAITS

_LANDMARKS = 1024
_COLUMNS_AT_ONCE = 65536  # Which bounds the memory.
# A pattern counts for this power of the share that has it. Rare patterns are mostly one student's
# habits, so unlike TF-IDF this favours common ones. No search for either power is recorded.
_SHARE_POWER = 0.125
_LENGTH_POWER = -0.25  # Of a row's squared norm: halfway to unit length.


class Features(NamedTuple):
    """What the kernel head reads of each submission.

    Attributes:
        views: [n, len(VIEWS) + len(DEPTHS), RANK] float32. In each view, the principal components
            within the question, scaled to a mean squared norm of 1, or zeros if nothing varies.
        patterns: [n, PATTERNS] bool: which of the most evenly dividing patterns it has.
    """

    views: np.ndarray
    patterns: np.ndarray


class Incidence(NamedTuple):
    """Which submissions have which patterns.

    Attributes:
        matrix: Sparse [n, patterns], of ones. Columns are in order of first appearance.
        views: [patterns] each one's index in `VIEWS`.
        hashes: [patterns] each one's, as in `Patterns.hashes`.
    """

    matrix: sparse.csr_array
    views: np.ndarray
    hashes: np.ndarray


def incidence(texts: Sequence[str], language: str) -> Incidence:
    """Finds the patterns of every text."""
    hashes = [pd.unique(find_patterns(text, language).hashes) for text in texts]
    columns, distinct = _numbered(np.concatenate(hashes))
    starts = np.cumsum([0, *map(len, hashes)])
    entries = np.ones(len(columns), np.float32), columns, starts.astype(columns.dtype)
    matrix = sparse.csr_array(entries, (len(texts), len(distinct)))
    return Incidence(matrix, (distinct % len(VIEWS)).astype(np.int8), distinct)


def describe(found: Incidence, embeddings: np.ndarray) -> tuple[Features, np.ndarray]:
    """The submissions' features, and the traits of the patterns that were chosen.

    Args:
        found: The question's patterns.
        embeddings: [n, layers + 1, width] from `Encoder.embed`.

    Returns:
        `Features`, and traits [PATTERNS, TRAITS]: the views that the pattern belongs to, the logs
        of the shares with and without it, the log of the number of patterns that the same
        submissions have, and its `class_traits`. A row of zeros is padding.
    """
    matrix = found.matrix.tocsc()
    views = []
    for view in range(len(VIEWS)):
        columns = np.flatnonzero(found.views == view)
        views.append(pattern_view(matrix[:, columns]))
    for depth in DEPTHS:
        layer = embeddings[:, round(depth * (embeddings.shape[1] - 1))]
        views.append(components((layer - layer.mean(0)) / (layer.std(0) + 1e-3)))
    patterns, traits = _dividing_patterns(matrix, found.views)
    return Features(np.stack(views, 1), patterns), traits


def pattern_view(matrix: sparse.csc_array) -> np.ndarray:
    """[n, RANK] for a `matrix` [n, patterns] of which submissions have which."""
    shares = np.diff(matrix.indptr) / matrix.shape[0]
    rows = (matrix * shares[None] ** _SHARE_POWER).tocsr()
    lengths = (rows * rows).sum(1) + 1
    return components((rows * lengths[:, None] ** _LENGTH_POWER).tocsr())


def _numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's number in order of first appearance, and the distinct values in that order."""
    numbers, distinct = pd.factorize(values)
    return numbers.astype(np.int32), distinct


def components(rows: "np.ndarray | sparse.csr_array") -> np.ndarray:
    """[n, RANK] for `rows` [n, columns]. The axes are those of a sample, if there are many rows."""
    n = rows.shape[0]
    chosen, others = np.split(np.random.default_rng(0).permutation(n), [_LANDMARKS])
    landmarks = rows[chosen]
    gram = landmarks @ landmarks.T
    gram = np.asarray(gram.toarray() if sparse.issparse(gram) else gram, np.float64)
    result, means = np.zeros((n, RANK), np.float32), gram.mean(0)
    if not gram.any():
        return result
    kept = max(len(gram) - RANK, 0), len(gram) - 1
    variances, axes = linalg.eigh(
        gram - means - means[:, None] + means.mean(), subset_by_index=kept
    )
    real = variances > 1e-5 * max(gram.diagonal().max(), 1)
    axes = axes[:, real] / np.sqrt(variances[real])
    points = np.zeros((n, axes.shape[1]))
    points[chosen] = gram @ axes
    if len(others):
        rest = rows[others]
        for start in range(0, rows.shape[1], _COLUMNS_AT_ONCE):
            part = slice(start, start + _COLUMNS_AT_ONCE)
            points[others] += rest[:, part] @ (landmarks[:, part].T @ axes)
    result[:, : axes.shape[1]] = points - means @ axes
    return result / (np.sqrt(np.square(result).sum(1).mean()) or 1)


def _dividing_patterns(
    matrix: sparse.csc_array, kinds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n, counts = matrix.shape[0], np.diff(matrix.indptr)
    columns = np.flatnonzero((counts > 1) & (counts < n))
    # Patterns that the same submissions have are one piece of evidence. Their sums here are equal.
    noise = np.random.default_rng(0).integers(0, 2**32, n).astype(np.float64)
    groups, _ = _numbered(noise @ matrix[:, columns])
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    views = np.zeros((len(sizes), len(VIEWS)))
    views[groups, kinds[columns]] = 1
    shares = counts[columns[firsts]] / n
    best = np.argsort(abs(shares - 0.5), kind="stable")[:PATTERNS]

    patterns = np.zeros((n, PATTERNS), bool)
    patterns[:, : len(best)] = matrix[:, columns[firsts[best]]].astype(bool).toarray()
    traits = np.zeros((PATTERNS, TRAITS), np.float32)
    own = np.column_stack([views, np.log([shares, 1 - shares, sizes]).T])[best]
    traits[: len(best)] = np.c_[own, class_traits(patterns[:, : len(best)], matrix.sum(1))]
    return patterns, traits
