"""`varied_episodes`, against the distributions in Meta-Dataset's paper."""

import jax
import numpy as np
import pytest
from scipy import stats

from metalearn import InputError, Recipe, data

SIZES = [2, 7, 30, 12, 45, 9, 20, 60], [25] * 4
LIMITS = {"min_ways": 3, "max_ways": 6, "max_support": 40, "max_shots": 15, "queries": 4}


def class_set(number, sizes, split=0):
    """Each example's features are its set, its class and its row. The last class is for testing."""
    labels = np.random.default_rng(0).permutation(np.repeat(range(len(sizes) + 1), [*sizes, 5]))
    features = np.float32([[number, label, row] for row, label in enumerate(labels)])
    images, names = np.zeros((len(labels), 1, 1, 1), np.uint8), tuple(map(str, np.unique(labels)))
    return data.ClassSet(images, labels, names, np.int8([split] * len(sizes) + [2]), features)


SETS = [class_set(0, SIZES[0]), class_set(2, [9] * 5, split=1), class_set(1, SIZES[1])]


def draw(count, **options):
    sampler = data.varied_episodes(SETS, "train", **LIMITS | options)
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.jit(lambda sampler: jax.vmap(sampler)(keys))(sampler))


def real_rows(episodes):
    for i in range(len(episodes.support.y)):
        yield [
            (np.int32(part.x[i][part.mask[i]]), part.y[i][part.mask[i]]) for part in episodes[:2]
        ]


def papers_counts(rng):
    """An episode's ways, queries a class, support size, and first class's shots."""
    sizes = np.array(SIZES[rng.integers(2)])
    sizes = rng.permutation(sizes)[: rng.integers(3, min(6, len(sizes)) + 1)]
    queries = min(4, min(sizes // 2))
    total = min(40, np.ceil(rng.random() * np.minimum(15, sizes - queries)).sum())
    weights = np.exp(rng.uniform(np.log(0.5), np.log(2), len(sizes))) * sizes
    shots = np.minimum(
        np.floor(weights / weights.sum() * (total - len(sizes))) + 1, sizes - queries
    )
    return len(sizes), queries, shots.sum(), shots[0]


@pytest.fixture(scope="module")
def episodes():
    return draw(2000)


def test_an_episode_is_of_one_set_and_split_and_repeats_no_image(episodes):
    assert (episodes.support.x.shape, episodes.query.x.shape) == ((2000, 40, 3), (2000, 24, 3))
    for (support, support_y), (query, query_y) in real_rows(episodes):
        x, y = np.concatenate([support, query]), np.concatenate([support_y, query_y])
        assert len(set(x[:, 0])) == 1
        assert x[:, 1].max() < len(SIZES[x[0, 0]])
        assert len(set(x[:, 2])) == len(x)
        assert len(set(zip(x[:, 1], y, strict=True))) == len(set(x[:, 1])) == support_y.max() + 1
        assert set(query_y) == set(support_y)


def test_the_counts_are_distributed_as_the_papers(episodes):
    rng = np.random.default_rng(0)
    theirs = np.array([papers_counts(rng) for _ in range(4000)])
    ours = [
        (y.max() + 1, sum(q == 0), len(y), sum(y == 0)) for (_, y), (_, q) in real_rows(episodes)
    ]
    assert (stats.ks_2samp(np.array(ours), theirs).pvalue > 0.01).all()
    first = episodes.support.x[:, 0]
    assert stats.chisquare(np.bincount(np.int32(first[first[:, 0] == 0, 1]))).pvalue > 0.01


def test_uneven_queries_have_a_dirichlets_spread_also_from_the_host():
    shares = []
    for (support, _), (query, y) in real_rows(draw(600, concentration=2.0, device_bytes=0)):
        assert not set(support[:, 2]) & set(query[:, 2])
        if query[0, 0] == 1 and len(set(support[:, 1])) == 3:
            assert len(y) == 12
            shares += np.bincount(y, minlength=3).tolist()
    assert np.var(shares) == pytest.approx(stats.betabinom(12, 2, 4).var(), rel=0.25)


def test_a_learner_never_predicts_a_class_that_the_episode_lacks():
    images = np.random.default_rng(0).integers(0, 256, (12, 2, 2, 1), np.uint8)
    three = data.ClassSet(images, np.arange(12) % 3, tuple("abc"), np.int8([0, 0, 0]))
    learner = Recipe(method="protonet", ways=6, channels=(2,)).build()

    @jax.jit
    def predictions(sampler, key):
        episode = sampler(key)
        params = learner.init(key, episode)
        return learner.predict(params, learner.adapt(params, key, episode.support)[0], images / 255)

    sampler = data.varied_episodes(three, "train", **LIMITS)
    assert (np.argsort(predictions(sampler, jax.random.key(0)))[:, 3:] < 3).all()


@pytest.mark.parametrize(
    ("sets", "options", "message"),
    [
        (SETS, {"min_ways": 5}, "the train split has 4"),
        (SETS, {"max_support": 5}, "max_ways ≤ max_support"),
        ([class_set(0, [1, 3, 3])], {}, "class '0' has 1"),
        ([SETS[0], data.with_rotations(SETS[0])], {}, "examples of one kind"),
        ([], {}, "at least one set"),
    ],
)
def test_what_cannot_be_drawn_is_refused(sets, options, message):
    with pytest.raises(InputError, match=message):
        data.varied_episodes(sets, "train", **LIMITS | options)
