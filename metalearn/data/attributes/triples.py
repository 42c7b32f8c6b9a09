"""Which triples of attributes have enough images for an ambiguous episode."""

import itertools
from collections.abc import Sequence

import numpy as np
from absl import logging

from metalearn.data.sampling.draws import pack
from metalearn.errors import InputError

MAX_ATTRIBUTES = 320

# A group is the images that match a pattern over a triple: 1 has, 0 lacks, FREE either.
FREE = 2
SUPPORT = np.array([[0, 0, 0], [1, 1, 1]], np.int32)


def query_patterns(protocol: str) -> np.ndarray:
    """Patterns [mode, group, 3]: each mode's one or two negative groups, then its positives."""
    left_out = np.eye(3, dtype=bool)
    lack_both, have_both = np.where(left_out, FREE, 0), np.where(left_out, FREE, 1)
    only_both = np.where(left_out, 0, 1)
    groups = {
        "published": [lack_both, have_both],
        "exclusive": [lack_both, only_both],
        "conflicting": [np.roll(only_both, 1, axis=0), np.roll(only_both, 2, axis=0), only_both],
    }
    if protocol not in groups:
        raise InputError(f"Unknown protocol {protocol!r}: choose from {', '.join(groups)}")
    return np.stack(groups[protocol], axis=1).astype(np.int32)


def usable_triples(
    values: np.ndarray,
    names: Sequence[str],
    categories: np.ndarray,
    *,
    split: str,
    protocol: str,
    shots: int,
    queries: int,
) -> np.ndarray:
    """Triples [usable, 3] of columns of `values` [n, A] whose groups all fill without repeats."""
    if not 3 <= len(names) <= MAX_ATTRIBUTES:
        raise InputError(
            f"Episodes need 3 to {MAX_ATTRIBUTES} attributes, and the {split} split has "
            f"{len(names)}"
        )
    combinations = itertools.combinations(range(len(names)), 3)
    triples: np.ndarray = np.fromiter(combinations, np.dtype((np.int32, 3)))
    if protocol == "conflicting":
        kinds = categories[triples]
        triples = triples[(kinds != np.roll(kinds, 1, axis=1)).all(axis=1)]
        if not len(triples):
            raise InputError(
                "The conflicting protocol needs attributes of three different categories, and "
                f"the {split} split has {len(set(categories.tolist()))}: {', '.join(names)}"
            )

    needs = {tuple(pattern): shots for pattern in SUPPORT}
    for pattern in query_patterns(protocol).reshape(-1, 3):
        # A group with a free attribute contains a support group, whose draws it must avoid.
        needs[tuple(pattern)] = queries + (shots if FREE in pattern else 0)
    counts = _joint_counts(values)
    missing = np.zeros(len(triples), np.int64)
    for group, need in needs.items():
        missing += np.maximum(need - _group_sizes(counts, triples, group), 0)

    usable = triples[missing == 0]
    logging.info("The %s split has %d usable triples of %d", split, len(usable), len(triples))
    if not len(usable):
        nearest = triples[missing.argmin()]
        labels = [names[column] for column in nearest]
        short = [
            f"{size} of the {need} images needed {_describe(group, labels)}"
            for group, need in needs.items()
            if (size := _group_sizes(counts, nearest[None], group)[0]) < need
        ]
        raise InputError(
            f"The {split} split ({len(values)} images) has too few images for any {protocol} "
            f"episode with {shots} shots and {queries} queries a class. The nearest triple, "
            f"({', '.join(labels)}), has {'; '.join(short)}. Use more images, or fewer shots or "
            "queries."
        )
    return usable


def _joint_counts(values: np.ndarray) -> np.ndarray:
    """[A + 1, A + 1, A + 1] rows with all three attributes. Every row has the last attribute."""
    bits = pack(np.vstack([values.T, np.ones(len(values), bool)])).view(np.uint64)
    counts = np.empty((len(bits),) * 3, np.int32)
    for a, b in itertools.combinations_with_replacement(range(len(bits)), 2):
        counts[a, b] = counts[b, a] = np.bitwise_count(bits[a] & bits[b] & bits).sum(axis=1)
    return counts


def _group_sizes(counts: np.ndarray, triples: np.ndarray, pattern: Sequence[int]) -> np.ndarray:
    """[triples] rows that match, counting those that lack as all less those that have."""
    terms = [
        {0: [(1, -1), (-1, column)], 1: [(1, column)], FREE: [(1, -1)]}[wanted]
        for wanted, column in zip(pattern, triples.T, strict=True)
    ]
    sizes = np.zeros(len(triples), np.int64)
    for (sign_a, a), (sign_b, b), (sign_c, c) in itertools.product(*terms):
        sizes += sign_a * sign_b * sign_c * counts[a, b, c]
    return sizes


def _describe(pattern: Sequence[int], names: Sequence[str]) -> str:
    return ", ".join(
        f"{'with' if wanted else 'without'} {name}"
        for wanted, name in zip(pattern, names, strict=True)
        if wanted != FREE
    )
