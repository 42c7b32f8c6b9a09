import types

import chex
import jax
import jax.numpy as jnp
import optax
import pytest

from metalearn.training import meta_step, sample_tasks


@pytest.fixture(scope="module")
def start(learner, sampler):
    key = jax.random.key(0)
    params = jax.jit(lambda key: learner.init(key, sampler(key)))(key)
    return params, key, sample_tasks(sampler, 5)


@pytest.fixture(scope="module")
def by_hand(learner, start):
    params, key, episodes = start

    def mean_loss(params):
        losses, _ = jax.vmap(learner.loss, (None, 0, 0))(params, jax.random.split(key, 5), episodes)
        return losses.mean()

    return jax.jit(jax.value_and_grad(mean_loss))(params)


@pytest.mark.parametrize("chunk_size", [None, 1, 2, 9])
def test_any_chunk_size_descends_the_mean_loss(learner, start, by_hand, chunk_size):
    (params, key, episodes), (loss, gradient) = start, by_hand
    optimizer = optax.sgd(0.1)
    step = jax.jit(meta_step(learner, optimizer, chunk_size=chunk_size))
    new, _, info = step(params, optimizer.init(params), key, episodes)
    expected = jax.tree.map(lambda p, g: p - 0.1 * g, params, gradient)
    chex.assert_trees_all_close(new, expected, rtol=1e-5)
    assert info["loss"] == pytest.approx(float(loss), rel=1e-5)
    assert info["query_loss"] == pytest.approx(float(loss), rel=1e-5)


def test_a_chunk_size_of_one_does_not_vmap(learner, start):
    params, key, episodes = start

    @jax.custom_batching.custom_vmap
    def unbatched(y):
        return y

    @unbatched.def_vmap
    def refuse(*_):
        raise RuntimeError("vmapped")

    strict = learner._replace(loss=lambda p, k, e: learner.loss(p, k, unbatched(e)))
    optimizer = optax.sgd(0.1)
    arguments = params, optimizer.init(params), key, episodes
    jax.eval_shape(meta_step(strict, optimizer, chunk_size=1), *arguments)
    with pytest.raises(RuntimeError, match="vmapped"):
        jax.eval_shape(meta_step(strict, optimizer, chunk_size=2), *arguments)


@pytest.mark.parametrize(
    ("platform", "rows", "one_by_one"),
    [("cpu", 3, False), ("cpu", 10**6, True), ("gpu", 10**6, False)],
)
def test_by_default_only_a_cpu_takes_large_tasks_one_by_one(
    learner, start, platform, rows, one_by_one
):
    params, key, episodes = start
    query = jax.tree.map(lambda leaf: leaf[:, :1].repeat(rows, 1), episodes.query)
    optimizer, device = optax.sgd(0.1), types.SimpleNamespace(platform=platform)
    step = meta_step(learner, optimizer, devices=[device])
    program = jax.make_jaxpr(step)(
        params, optimizer.init(params), key, episodes._replace(query=query)
    )
    assert ("length=5" in str(program)) == one_by_one


def test_frozen_weights_statistics_and_integers_survive_adamw(learner, start, identical):
    params, key, episodes = start
    params = {**params, "batch_stats": {"mean": jnp.ones(2)}, "table": jnp.arange(3)}
    optimizer = optax.adamw(0.1, weight_decay=0.5)
    step = jax.jit(meta_step(learner, optimizer, frozen="slope"))
    new, _, _ = step(params, optimizer.init(params), key, episodes)
    assert new["model"]["bias"] != params["model"]["bias"]
    new["model"]["bias"] = params["model"]["bias"]
    assert identical(new, params)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frozen": "slop$"}, "matches no parameter"),
        ({"frozen": "mod"}, "only part of a name"),
        ({"frozen": "model/"}, "No parameter is left"),
        ({"frozen": "table"}, "nothing that can be trained"),
        ({"chunk_size": 0}, "chunk_size must be a positive integer"),
    ],
)
def test_bad_options_are_refused(learner, start, options, message):
    params, key, episodes = start
    params = {**params, "table": jnp.arange(3)}
    with pytest.raises(ValueError, match=message):
        meta_step(learner, optax.sgd(0.1), **options)(params, (), key, episodes)
