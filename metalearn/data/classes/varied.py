"""Episodes whose ways and shots vary, as Meta-Dataset draws them (Triantafillou et al. 2020)."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from metalearn._checks import check_counts, check_positive
from metalearn.base import Episode, Examples
from metalearn.data.classes.sets import ClassSet, split_classes
from metalearn.data.sampling.draws import below, distinct, random_words
from metalearn.data.sampling.rows import Joined, row_reader, scale_pixels
from metalearn.errors import InputError


class _Classes(NamedTuple):
    """Rows sorted by set, and then by class."""

    read: Callable[[Array], Array]
    first: Array  # [sets]: a set's first class.
    counts: Array  # [sets]: its number of classes.
    starts: Array  # [classes]: a class's first row.
    sizes: Array  # [classes]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Limits:
    min_ways: int
    max_ways: int
    max_support: int
    max_shots: int
    queries: int
    concentration: float | None


def varied_episodes(
    data: ClassSet | Sequence[ClassSet],
    split: str,
    *,
    min_ways: int = 5,
    max_ways: int = 50,
    max_support: int = 500,
    max_shots: int = 100,
    queries: int = 10,
    concentration: float | None = None,
    device_bytes: int | None = None,
) -> Callable[[Array], Episode]:
    """A sampler `key -> Episode` with varying ways and shots, from one set or a mixture of several.

    All episodes have the same shapes, so one compiled program serves them: the support has leaves
    [max_support, ...] and the query [max_ways * queries, ...], with masks. Real rows come first,
    in order of `y`, which runs from 0 to the episode's ways - 1. Give the learner `ways=max_ways`.
    The defaults and the distributions are those of section 3.2 of Meta-Dataset's paper.

    Args:
        data: Sets whose images, or features, have one shape. Each episode is from one of them,
            which is chosen uniformly.
        split: "train", "validation" or "test". A set with no class in it is passed over.
        min_ways: The fewest classes.
        max_ways: The most, if the set has as many.
        max_support: The most images in the support set.
        max_shots: The most that each class adds to that set's size. Its share of it may be larger.
        queries: Queries a class, or half of the episode's smallest class if that is fewer.
        concentration: Makes the queries uneven: the classes' shares are drawn from a Dirichlet
            distribution with this parameter, such as 2 (Veilleux et al. 2021). A class may have
            none, and never has more than half of its images.
        device_bytes: As in `class_episodes`, for the split's images of all the sets.

    Raises:
        InputError: A set has fewer than `min_ways` classes in the split, a class has one image,
            the sets' shapes differ, or the limits contradict each other.
    """
    check_counts(min_ways=min_ways, max_ways=max_ways, max_support=max_support)
    check_counts(max_shots=max_shots, queries=queries)
    if concentration is not None:
        check_positive(concentration=concentration)
    if not 2 <= min_ways <= max_ways <= max_support:
        raise InputError(
            f"2 ≤ min_ways ≤ max_ways ≤ max_support must hold, but they are {min_ways}, {max_ways} "
            f"and {max_support}"
        )
    sets = [data] if isinstance(data, ClassSet) else list(data)
    sets = [each for each in sets if split_classes(each, split, ways=0).any()] or sets[:1]
    if not sets:
        raise InputError("varied_episodes needs at least one set")
    inputs = Joined([each.images if each.features is None else each.features for each in sets])
    rows, sizes = [], []
    for each, offset in zip(sets, inputs.starts, strict=True):
        inside = split_classes(each, split, ways=min_ways)
        order = np.argsort(each.labels, kind="stable")
        rows.append(offset + order[inside[each.labels[order]]])
        sizes.append(np.bincount(each.labels, minlength=len(inside))[inside])
    counts, joined = np.array([len(each) for each in sizes]), np.concatenate(sizes)
    tables = counts.cumsum() - counts, counts, joined.cumsum() - joined, joined
    classes = _Classes(
        row_reader(inputs, np.concatenate(rows), device_bytes),
        *(jax.device_put(table.astype(np.int32)) for table in tables),
    )
    limits = _Limits(min_ways, max_ways, max_support, max_shots, queries, concentration)
    return Partial(_episode, classes, limits)


def _episode(classes: _Classes, limits: _Limits, key: Array) -> Episode:
    words_key, shots_key, queries_key = jax.random.split(key, 3)
    slots = limits.max_support, limits.max_ways * limits.queries
    noise = random_words(words_key, (), (), (limits.max_ways,), (sum(slots),))
    own = below(noise[0], len(classes.counts))
    count = classes.counts[own]
    ways = limits.min_ways + below(noise[1], count.clip(max=limits.max_ways) - limits.min_ways + 1)
    used = jnp.arange(limits.max_ways) < ways
    chosen = classes.first[own] + jnp.where(used, distinct(noise[2], count), 0)
    sizes = jnp.where(used, classes.sizes[chosen], 0)

    queries = _queries(queries_key, sizes, limits)
    shots = _shots(shots_key, sizes, sizes - queries, limits)
    (support_y, support_mask), (query_y, query_mask) = map(_slots, (shots, queries), slots)
    y, mask = jnp.concatenate([support_y, query_y]), jnp.concatenate([support_mask, query_mask])
    # One draw without replacement for both sets keeps them apart.
    ranks = distinct(noise[3], sizes[y], jnp.where(mask, y, -1))
    rows = jnp.split(classes.starts[chosen[y]] + jnp.where(mask, ranks, 0), slots[:1])
    return Episode(
        Examples(scale_pixels(classes.read(rows[0])), support_y, support_mask),
        Examples(scale_pixels(classes.read(rows[1])), query_y, query_mask),
    )


def _queries(key: Array, sizes: Array, limits: _Limits) -> Array:
    """The queries [max_ways] of classes of these `sizes`, of which unused ones are 0."""
    used = sizes > 0
    each = (sizes // 2).min(initial=limits.queries, where=used)
    if limits.concentration is None:
        return jnp.where(used, each, 0)
    share_key, draw_key = jax.random.split(key)
    logits = jnp.where(
        used, jax.random.loggamma(share_key, limits.concentration, used.shape), -jnp.inf
    )
    drawn = jax.random.categorical(draw_key, logits, shape=(limits.max_ways * limits.queries,))
    wanted = jnp.arange(len(drawn)) < each * used.sum()
    return jnp.minimum(jnp.zeros_like(sizes).at[drawn].add(wanted), sizes // 2)


def _shots(key: Array, sizes: Array, left: Array, limits: _Limits) -> Array:
    """The shots [max_ways] of classes of these `sizes`, which have `left` after their queries."""
    uniform = jax.random.uniform(key, (1 + limits.max_ways,))
    # |S| = min(max_support, Σ ⌈β min(max_shots, left)⌉), with β uniform in (0, 1].
    total = jnp.ceil((1 - uniform[0]) * left.clip(max=limits.max_shots)).sum()
    spare = total.clip(max=limits.max_support) - (sizes > 0).sum()
    # A class's share R is in proportion to exp(α) size, with α uniform in [log ½, log 2).
    weights = jnp.exp(math.log(2) * (2 * uniform[1:] - 1)) * sizes
    return jnp.minimum((weights / weights.sum() * spare).astype(left.dtype) + 1, left)


def _slots(counts: Array, size: int) -> tuple[Array, Array]:
    """The labels [size] of rows of which each class has its `counts`, and their mask."""
    mask = jnp.arange(size) < counts.sum()
    y = (jnp.arange(size)[:, None] >= counts.cumsum()[None]).sum(1, dtype=jnp.int32)
    return jnp.where(mask, y, 0), mask
