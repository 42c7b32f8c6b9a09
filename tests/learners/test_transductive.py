"""The learner that reads a pile. `test_contract.py` checks it without one."""

import jax
import numpy as np
import optax
import pytest

import metalearn as ml
from metalearn import Episode, Examples, data, ops, testing
from metalearn.learners.building.pile import space

IDENTITY = ml.Model(lambda key, x: {}, lambda params, x, key=None: x)
KEY, WAYS, WIDTH = jax.random.key(0), 4, 60
LEARNER = ml.transductive(IDENTITY, ops.cross_entropy, ways=WAYS, none=True)


def task(seed, counts, shots=1, apart=0.6):
    """The last of the `counts` is of inputs from far away."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, apart, (WAYS + 1, WIDTH))

    def examples(y):
        noise = rng.normal(size=(len(y), WIDTH)) * np.where(y == WAYS, 4, 1)[:, None]
        return Examples(np.float32(centres[y] + noise), np.int32(y))

    query = examples(np.repeat(np.arange(WAYS + 1), counts))
    return Episode(examples(np.repeat(np.arange(WAYS), shots)), query, Examples(query.x))


PARAMS = LEARNER.init(KEY, task(0, [1] * 5))


@jax.jit
def run(episode):
    solution, info = LEARNER.adapt(PARAMS, KEY, episode.support, episode.side)
    return LEARNER.predict(PARAMS, solution, episode.query.x), info


def accuracy(counts, piled, **options):
    tasks = [task(seed, counts, **options) for seed in range(20)]
    found = [run(t if piled else t._replace(side=None))[0][:, :WAYS].argmax(1) for t in tasks]
    return np.mean([f == t.query.y for f, t in zip(found, tasks, strict=True)])


def test_the_contract_holds_with_a_pile():
    model = ml.from_linen(ml.nets.MLP((8,)))
    learner = ml.transductive(model, ops.cross_entropy, ways=WAYS)
    testing.check_learner(learner, [task(seed, [3, 3, 3, 3, 0], shots=2) for seed in (0, 1)])


def test_a_pile_helps_and_one_that_a_class_fills_does_no_harm():
    even, uneven = [25, 25, 25, 25, 0], [91, 3, 3, 3, 0]
    assert accuracy(even, True) > accuracy(even, False) + 0.05
    assert accuracy(uneven, True, shots=3) >= accuracy(uneven, False, shots=3)


def test_the_shares_are_estimated_and_strays_are_of_no_class():
    episode = task(1, [60, 20, 10, 5, 5], shots=5, apart=1)
    logs, info = run(episode)
    np.testing.assert_allclose(np.exp(logs).sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(
        [*info["shares"], info["none"]], [0.6, 0.2, 0.1, 0.05, 0.05], 0, 0.04
    )
    assert (logs.argmax(1) == episode.query.y).mean() > 0.95
    assert (logs.argmax(1)[-5:] == WAYS).all()


def test_a_piles_padding_order_and_labels_change_nothing():
    episode = task(2, [5, 5, 5, 5, 0])
    x = np.concatenate([np.full((3, WIDTH), np.nan, np.float32), episode.side.x[::-1]])
    padded = Examples(x, np.arange(23) % WAYS, np.arange(23) >= 3)
    np.testing.assert_allclose(run(episode._replace(side=padded))[0], run(episode)[0], 1e-3, 1e-3)


def test_a_label_that_is_no_class_gives_nan():
    episode = task(2, [5, 5, 5, 5, 0])
    support = episode.support._replace(y=episode.support.y + 1)
    assert np.isnan(run(episode._replace(support=support))[0]).all()


def test_the_process_leaves_each_anchor_out_exactly():
    rng = np.random.default_rng(0)
    x, values = np.float32(rng.normal(size=(9, 5))), rng.normal(size=9)
    anchors, graph = jax.device_get(space.anchored(x, np.ones(9, bool), 4))
    weights = graph.precision @ values
    kernel = np.expm1(anchors.points @ anchors.points.T) + 0.5 * np.eye(9)
    expected = [
        kernel[~out][:, out][:, 0] @ np.linalg.solve(kernel[~out][:, ~out], values[~out])
        for out in np.eye(9, dtype=bool)
    ]
    np.testing.assert_allclose(graph.view.kernel @ weights + graph.own * weights, expected, 0, 1e-4)


def test_it_learns_from_an_untrained_prior():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 20
    x = np.float32(rng.normal(0, 1.2, (20, 8))[y] + rng.normal(size=(600, 8)))
    episodes = data.with_pile(data.class_episodes(x, y, ways=3, shots=1, queries=6))
    learner = ml.transductive(IDENTITY, ops.cross_entropy, ways=3, pretrained=False)
    tasks = jax.vmap(episodes)(jax.random.split(jax.random.key(1), 64))
    assert tasks.side.y is None
    loss = jax.jit(lambda p: jax.vmap(learner.loss, (None, None, 0))(p, KEY, tasks)[0].mean())
    start = learner.init(KEY, episodes(KEY))
    trained = ml.train(learner, episodes, steps=40, batch_size=8, optimizer=optax.adam(0.02))
    assert loss(trained.params) < 0.9 * loss(start)


def test_it_needs_ways():
    with pytest.raises(ml.InputError, match="needs ways"):
        ml.transductive(IDENTITY, ops.cross_entropy, ways=None)
