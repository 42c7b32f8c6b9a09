"""Side information reaches the model, and travels in the solution."""

import jax
import numpy as np
import pytest

from metalearn import Episode, Examples, Model, ops, protonet, ridge


@pytest.mark.parametrize("build", [protonet, ridge])
def test_a_side_equals_inputs_that_were_scaled_by_it(build):
    key, side = jax.random.key(0), np.array([0.0, 3.0])
    examples = Examples(np.random.default_rng(0).normal(size=(4, 2)), np.arange(4) % 2)
    scaled = examples._replace(x=examples.x * side)

    def run(apply, episode, **options):
        learner = build(Model(lambda key, x: {}, apply), ops.cross_entropy, ways=2, **options)
        params = learner.init(key, episode)
        solution, _ = learner.adapt(params, key, episode.support, episode.side)
        return learner.predict(params, solution, episode.query.x), learner.loss(
            params, key, episode
        )

    @jax.jit
    def both(sided, plain):
        gated = run(lambda _, x, key=None: x[0] * x[1][None], sided, use_side=True)
        return gated, run(lambda _, x, key=None: x, plain)

    results = both(Episode(examples, examples, side), Episode(scaled, scaled))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *results)
