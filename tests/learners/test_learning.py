"""Every learner learns, and stays finite, with its default hyperparameters on five seeds."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from metalearn import Episode, Examples, Recipe, data, ops, training


def bright_or_dark(key):
    """Two classes, each a brightness under heavy noise."""
    noise = jax.random.normal(key, (21, 4, 4, 1))
    y = jnp.arange(20) % 2
    level = jnp.sign(noise[20, 0, 0, 0]) * (y - 0.5)
    x = 0.5 + 0.3 * level[:, None, None, None] + 0.3 * noise[:20]
    return Episode(Examples(x[:6], y[:6]), Examples(x[6:], y[6:]), jnp.array([1.0, 0, 0]))


def query_losses(learner, sampler, loss, steps):
    """[seeds, 2]: the loss through `adapt` and `predict`, before and after training."""
    # At a constant rate, the last steps can spoil one extreme task, which then rules the mean.
    rate = optax.cosine_decay_schedule(0.01, steps)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))
    step, score = training.meta_step(learner, optimizer), training.query_score(learner, loss)
    # Tasks drawn once keep the random generator, which is slow to compile, out of the loop.
    pool = training.sample_tasks(sampler, 8 * steps + 64)
    test = jax.tree.map(lambda a: a[:64], pool)
    batches = jax.tree.map(lambda a: a[64:].reshape(steps, 8, *a.shape[1:]), pool)

    @jax.jit
    def fit(params, key):
        def body(state, inputs):
            return step(*state, *inputs)[:2], None

        inputs = jax.random.split(key, steps), batches
        return jax.lax.scan(body, (params, optimizer.init(params)), inputs)[0][0]

    init, results = jax.jit(learner.init), []
    for key in jax.random.split(jax.random.key(0), 5):
        before = init(key, jax.tree.map(lambda a: a[0], test))
        results.append(
            [training.evaluate(score, p, test)["loss"].mean for p in (before, fit(before, key))]
        )
    return np.array(results)


@pytest.mark.parametrize(
    "method",
    [
        "maml",
        "maml_plus_plus",
        "platipus",
        "leo",
        "ridge",
        "vmaml_info",
        "vmaml_mixture",
        "reptile",
        "imaml",
        "cnp",
        "lnp",
    ],
)
def test_regression_is_learned(method):
    learner = Recipe.from_stored({"method": method, "hidden": (16, 16), "width": 32}).build()
    before, after = query_losses(
        learner, data.function_episodes(queries=10), ops.squared_error, 300
    ).T
    assert (after < before).all(), (before, after)
    assert after.mean() < 0.7 * before.mean()


@pytest.mark.parametrize("method", ["versa", "protonet", "vmaml_wo", "vmaml_mixture_wo"])
def test_classification_is_learned(method):
    sizes = {"ways": 2, "channels": (8,), "strided": True, "width": 32}
    recipe = Recipe.from_stored({"method": method, **sizes})
    before, after = query_losses(recipe.build(), bright_or_dark, ops.cross_entropy, 200).T
    assert (after < np.minimum(0.6 * before, 0.3)).all(), (before, after)
