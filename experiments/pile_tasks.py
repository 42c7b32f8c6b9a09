"""Tasks as users bring them: few or uneven examples, and a pile of any size and make-up."""

from typing import NamedTuple

import numpy as np
from pile_sources import Source

_WIDTH = 1_536
_FRESH = 32


class Shape(NamedTuple):
    """The most classes, examples and unlabelled rows. Each shape is one compiled program."""

    ways: int
    examples: int
    pile: int


class Task(NamedTuple):
    """The examples, the pile, and 32 rows that come later, each padded to its `Shape`.

    Attributes:
        x: [rows, 1536].
        y: [rows]. It is the shape's `ways` for no class, and −1 for padding.
    """

    x: np.ndarray
    y: np.ndarray


def draw_task(source: Source, shape: Shape, rng: np.random.Generator) -> Task | None:
    """None if the source's classes are too few or too small."""
    pools, others = _classes(source, shape.ways, rng)
    ways = len(pools)
    if ways < 2:
        return None
    shots = np.full(ways, rng.choice([1, 1, 2, 3, 5, 5, 5, 8, 12, 24]))
    if rng.random() < 0.25:
        shots = rng.integers(1, 2 * shots + 2)
    shots = np.minimum(np.minimum(shots, shape.examples // ways), [len(p) // 2 for p in pools])
    examples = np.concatenate([pool[:k] for pool, k in zip(pools, shots, strict=True)])
    pools = [pool[k:] for pool, k in zip(pools, shots, strict=True)]

    shares, room = _shares(ways, rng), np.array([len(pool) for pool in pools])
    wanted = shape.pile * min(1.0, 2 ** rng.uniform(-2.5, 1)) + _FRESH
    counts = np.minimum(shares * min(wanted, 1.1 * (room / shares).min()) + rng.random(ways), room)
    taken = [pool[: int(k)] for pool, k in zip(pools, counts, strict=True)]
    x = source.x[np.concatenate(taken)]
    y = np.repeat(np.arange(ways), [len(rows) for rows in taken])
    near = source.separate and len(others) and (rng.random() < 0.6 or not len(source.strangers))
    strangers, rows = (
        (source.x, others) if near else (source.strangers, np.arange(len(source.strangers)))
    )
    if rng.random() < 0.4 and len(rows):
        count = 1 + int(len(x) * 2 ** rng.uniform(-6, -1.5))
        x, y = np.r_[x, strangers[rng.choice(rows, count)]], np.r_[y, [shape.ways] * count]

    order = rng.permutation(len(x))
    is_scant = rng.random() < 0.2
    later = _FRESH if is_scant else min(len(x) // 6, _FRESH)
    pile = order[later:][: rng.choice([0, 0, 0, 1, 3, 8]) if is_scant else shape.pile]
    task = Task(
        np.zeros((size := shape.examples + shape.pile + _FRESH, _WIDTH), np.float32),
        np.full(size, -1),
    )
    width = x.shape[1]
    # Fewer of a network's features stand for a poorer network.
    kept = rng.random(width) < (
        2 ** rng.uniform(-5, 0) if width > 128 and rng.random() < 0.25 else 1
    )
    for start, rows_x, rows_y in (
        (0, source.x[examples], np.repeat(np.arange(ways), shots)),
        (shape.examples, x[pile], y[pile]),
        (size - _FRESH, x[order[:later]], y[order[:later]]),
    ):
        task.x[start : start + len(rows_y), :width] = rows_x * kept
        task.y[start : start + len(rows_y)] = rows_y
    return task


def _classes(
    source: Source, most: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    """The shuffled rows of each class, and the rows of the classes that are left out."""
    kinds = rng.permutation(np.flatnonzero(np.bincount(source.y) >= 8))
    least = max(most // 3, 2) if rng.random() < 0.7 else 2
    ways = min(int(rng.integers(least, most + 1)), len(kinds))
    ways = min(ways, 2) if most < 10 and rng.random() < 0.2 else ways
    groups, form = list(kinds[:ways, None]), rng.random()
    if source.separate and form < 0.15 and len(kinds) >= 3 * ways:  # A class has several kinds.
        groups = [kinds[3 * i :][: rng.integers(1, 4)] for i in range(ways)]
    elif source.separate and form < 0.25 and ways > 2:  # One class and the rest, as for a tag.
        groups = [kinds[:1], kinds[1:ways]]
    pools = [rng.permutation(np.flatnonzero(np.isin(source.y, group))) for group in groups]
    return pools, np.flatnonzero(~np.isin(source.y, [kind for group in groups for kind in group]))


def _shares(ways: int, rng: np.random.Generator) -> np.ndarray:
    """[ways]: even, uneven, or mostly one class."""
    form = rng.random()
    if form < 0.3:
        return np.full(ways, 1 / ways)
    if form < 0.7:
        return rng.dirichlet(np.full(ways, 2 ** rng.uniform(-1, 3))) + 1e-6
    most = rng.uniform(0.6, 0.97)
    return rng.permutation(np.r_[most, np.full(ways - 1, (1 - most) / (ways - 1))])
