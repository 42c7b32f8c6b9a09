"""Class means, the linear probe and fine-tuning, against independent implementations."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from metalearn import Episode, Examples, Model, class_means, fine_tune, linear_probe, ops

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
WEIGHTS, X = np.float32(RNG.normal(size=(6, 4))), np.float32(RNG.normal(size=(16, 6)))
SUPPORT, QUERY = Examples(X[:11], np.int32([0] + [1] * 3 + [2] * 7)), X[11:]
MODEL = Model(lambda key, x: {"w": WEIGHTS}, lambda params, x, key=None: x @ params["w"])
UNIT = normalize(X @ WEIGHTS)
MEANS = normalize([UNIT[:11][SUPPORT.y == label].mean(0) for label in range(3)])


def logits(make, **settings):
    learner = make(MODEL, ops.cross_entropy, ways=3, **settings)

    @jax.jit
    def run(support):
        params = learner.init(KEY, Episode(support, support))
        return learner.predict(params, learner.adapt(params, KEY, support)[0], QUERY)

    return run(SUPPORT)


def test_class_means_gives_scaled_cosines():
    np.testing.assert_allclose(logits(class_means), 10 * UNIT[11:] @ MEANS.T, atol=1e-4)


def test_the_linear_probe_is_scikit_learns_logistic_regression():
    theirs = LogisticRegression(C=2, tol=1e-8).fit(UNIT[:11], SUPPORT.y).predict_proba(UNIT[11:])
    np.testing.assert_allclose(jax.nn.softmax(logits(linear_probe, penalty=0.5)), theirs, atol=1e-3)


def test_fine_tuning_is_adam_on_the_network_and_a_head_of_class_means():
    def outputs(weights, x):
        features = x @ weights[0]
        features /= jnp.linalg.norm(features, axis=1, keepdims=True)
        return features @ weights[1] + weights[2]

    gradient = jax.jit(jax.grad(lambda w: ops.cross_entropy(outputs(w, X[:11]), SUPPORT.y).mean()))
    weights, adam = (
        (WEIGHTS, np.float32(10 * MEANS.T), np.zeros((1, 3))),
        optax.adam(0.05, eps=1e-5),
    )
    state = adam.init(weights)
    for _ in range(3):
        updates, state = adam.update(gradient(weights), state)
        weights = optax.apply_updates(weights, updates)
    found = logits(fine_tune, inner_lr=0.05, inner_steps=3)
    np.testing.assert_allclose(found, outputs(weights, QUERY), atol=1e-3)
    assert np.abs(found - 10 * UNIT[11:] @ MEANS.T).max() > 0.5
