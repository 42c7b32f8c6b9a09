"""What a question's submissions say of each pattern, with no label read.

Where two submissions are nearly the same, their few differences tend to be a fault and its repair.
So a pattern that often tells such a pair apart matters more than one that tells styles apart.
"""

import numpy as np

CLASS_TRAITS = 5

_SAMPLE = 1024
_AT_ONCE = 1024
_NEAR = 10  # A pair that differs in this many patterns counts half as much as an equal one would.


def class_traits(patterns: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[patterns, CLASS_TRAITS], from a sample of the submissions if there are over 1,024.

    The first three are the log of how much more often than by chance the pattern tells a
    submission from its nearest neighbour, with ever more weight on the nearest pairs. Then come
    its correlation with a submission's size, and the log of how many patterns are much like it.

    Args:
        patterns: [n, patterns] bool, each of which some submissions have and some lack.
        sizes: [n] each submission's number of patterns.
    """
    if not patterns.size:
        return np.zeros((patterns.shape[1], CLASS_TRAITS), np.float32)
    rows = np.random.default_rng(0).permutation(len(patterns))[:_SAMPLE]
    sample, shares = patterns[rows].astype(np.float32), patterns.mean(0)
    differs = patterns[rows] != patterns[_neighbours(sample, patterns)]
    weights = (differs.sum(1) + float(_NEAR)) ** -np.arange(3)[:, None]
    seen = (weights / weights.mean(1, keepdims=True)).astype(np.float32) @ differs
    chance = shares * (1 - shares)
    expected = np.outer(seen.sum(1), chance / chance.sum())

    unit, size = _unit_columns(sample), _unit_columns(np.log1p(sizes[rows, None], dtype=np.float32))
    correlations = unit.T @ unit
    np.square(correlations, out=correlations)
    alike = np.log1p(np.vecdot(correlations, correlations))
    traits = np.log((seen + 1) / (expected + 1)).T, 3 * unit.T @ size, alike - alike.mean()
    return np.column_stack(traits).astype(np.float32)


def _neighbours(sample: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """[sample]: the row of `patterns` that differs from each in the fewest, but in some."""
    nearest, least = np.zeros(len(sample), int), np.full(len(sample), np.inf)
    for start in range(0, len(patterns), _AT_ONCE):
        block = patterns[start : start + _AT_ONCE].astype(np.float32)
        distances = sample.sum(1)[:, None] + block.sum(1) - 2 * (sample @ block.T)
        distances[distances == 0] = np.inf
        nearest = np.where(distances.min(1) < least, start + distances.argmin(1), nearest)
        least = np.minimum(least, distances.min(1))
    return nearest


def _unit_columns(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(0)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-3)
