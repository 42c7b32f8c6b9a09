"""One weight w that is its own prediction, with the loss (w − y)², from w = 1."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import metalearn as ml
from metalearn import ops

KEY = jax.random.key(0)
CONSTANT = ml.Model(lambda key, x: {"w": jnp.ones(())}, lambda p, x, key=None: p["w"] + 0 * x)
TASK = ml.Episode(*(ml.Examples(jnp.zeros((1, 1)), jnp.full((1, 1), y)) for y in (0.0, 2.0)))


def run(learner):
    """The adapted weight, the loss and its gradient."""
    params = learner.init(KEY, TASK)
    (loss, _), gradient = jax.value_and_grad(learner.loss, has_aux=True)(params, KEY, TASK)
    return learner.adapt(params, KEY, TASK.support)[0]["w"], loss, gradient["model"]["w"]


def test_reptile_moves_towards_where_its_steps_end():
    # A step takes w to 0.8 on the support set, and then to 1.04 on the query.
    found = run(ml.reptile(CONSTANT, ops.squared_error, 0.1, 1))
    assert found == pytest.approx((0.8, 1.2**2, 1 - 1.04), abs=1e-6)


@pytest.mark.parametrize("inner_lr", [1e-4, 0.1, 30])
def test_implicit_maml_differentiates_the_minimum(inner_lr):
    # φ = λθ / (2 + λ) = 0.75, so the gradient is 2 (φ − 2) λ / (2 + λ).
    found = run(ml.implicit_maml(CONSTANT, ops.squared_error, inner_lr, 20, proximity=6))
    assert found == pytest.approx((0.75, 1.25**2, -1.875), abs=1e-5)


def test_implicit_maml_does_not_climb_where_the_curvature_is_negative():
    # The support loss is at its maximum, where 1 + H / λ is −1. Solving would flip the gradient.
    def loss(outputs, y):
        return jnp.where(y == 0, -2 * (outputs - 1) ** 2, (outputs - y) ** 2)[:, 0]

    assert run(ml.implicit_maml(CONSTANT, loss, proximity=2)) == pytest.approx((1, 1, -2))


def test_maml_takes_more_steps_at_test_time_only():
    found = run(ml.maml(CONSTANT, ops.squared_error, 0.1, test_steps=3))
    assert found == pytest.approx((0.8**3, 1.2**2, -1.92), abs=1e-6)


def test_the_latent_process_pays_the_divergence_between_its_two_gaussians():
    def encode(params, inputs):
        return inputs[0].y.mean(0), jnp.array([-jnp.log(len(inputs[0].y))])

    encoder = ml.Model(lambda key, x: {}, encode)
    learner = ml.latent_process(CONSTANT, lambda o, y: o[:, 0], encoder, kl_weight=3)
    loss, _ = learner.loss(learner.init(KEY, TASK), KEY, TASK)
    divergence = np.log(2) + (0.5**2 + 1) / 2 - 0.5  # Of N(1, 0.5²) from N(0, 1).
    assert loss == pytest.approx(1 + 3 * divergence, abs=1e-6)


def test_gaussian_nll():
    found = ops.gaussian_nll(jnp.array([[1.0, 2.0, 0.0, 1.0]]), jnp.array([[0.0, 5.0]]))
    assert found[0] == pytest.approx(-stats.norm([1, 2], [1, np.e]).logpdf([0, 5]).sum())
