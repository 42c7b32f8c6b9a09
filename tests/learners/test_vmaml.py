"""VMAML and its mixture form, on networks small enough to work out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from metalearn import Episode, Examples, Model, Recipe, ops, vmaml, vmaml_mixture

KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 20_000)
MEAN, SCALE = 0.5, 2.0
TASK = Episode(
    Examples(jnp.zeros(1), jnp.zeros(1)),
    Examples(jnp.zeros(1), jnp.full(1, 2.0)),
    jnp.array([1.0, 0.0]),
)


def model(start, apply):
    return Model(lambda key, x: jnp.array(start), lambda p, x, key=None: apply(p, x))


# The solution is the number 0.8 z, and the first label accepts z > 0.
CONSTANT = model(0.0, lambda w, x: w * jnp.ones(len(x)))
ENCODER = model([MEAN, np.log(SCALE)], lambda p, _: (p[:1], p[1:]))
GENERATOR = model(0.0, lambda _, inputs: inputs[0][0])
SIGN = model(1.0, lambda p, z: jnp.stack([p * z[0], 0]))


def build(classifier, **options):
    learner = vmaml(
        CONSTANT, ops.squared_error, ENCODER, GENERATOR, classifier, inner_lr=0.1, **options
    )
    return learner, learner.init(KEY, TASK)


def latents(learner, params, side):
    adapt = jax.jit(jax.vmap(lambda key: learner.adapt(params, key, TASK.support, side)))
    solutions, info = adapt(KEYS)
    return np.asarray(solutions) / 0.8, info


def losses(learner, params, task=TASK):
    def mean(params):
        return jax.tree.map(jnp.mean, jax.vmap(learner.loss, (None, 0, None))(params, KEYS, task))

    return jax.jit(jax.value_and_grad(mean, has_aux=True))(params)


def test_equation_1_and_its_gradient_match_the_closed_form():
    (loss, _), grads = losses(*build(None, kl_weight=3.0))
    query = (0.8 * MEAN - 2) ** 2 + (0.8 * SCALE) ** 2
    kl = (MEAN**2 + SCALE**2 - 1) / 2 - np.log(SCALE)
    assert loss == pytest.approx(query + 3 * kl, rel=0.02)
    expected = [1.6 * (0.8 * MEAN - 2) + 3 * MEAN, 2 * (0.8 * SCALE) ** 2 + 3 * (SCALE**2 - 1)]
    np.testing.assert_allclose(grads["encoder"], expected, atol=0.15)


def test_rejection_truncates_the_posterior_and_no_label_does_not():
    learner, params = build(SIGN)
    z, info = latents(learner, params, TASK.side)
    assert stats.kstest(z, stats.truncnorm(-MEAN / SCALE, np.inf, MEAN, SCALE).cdf).pvalue > 0.01
    assert info["tries"].mean() == pytest.approx(1 / stats.norm.cdf(MEAN / SCALE), rel=0.02)
    assert (latents(learner, params, 1 - TASK.side)[0] < 0).all()
    z, info = latents(learner, params, None)
    assert stats.kstest(z, stats.norm(MEAN, SCALE).cdf).pvalue > 0.01
    assert (info["tries"] == 1).all()


def test_the_classifier_trains_on_unfiltered_draws():
    (_, info), _ = losses(*build(SIGN, label_dropout=0))
    density = stats.norm(MEAN, SCALE).pdf
    expected = integrate.quad(lambda z: density(z) * np.logaddexp(0, -z), -20, 20)[0]
    assert info["classifier_loss"] == pytest.approx(expected, rel=0.03)


def test_label_dropout_switches_rejection_off_for_its_share_of_tasks():
    (_, info), _ = losses(*build(SIGN, label_dropout=0.25))
    assert info["tries"] == pytest.approx(0.25 + 0.75 / stats.norm.cdf(MEAN / SCALE), rel=0.02)


def test_a_missing_or_misshapen_label_is_named():
    learner, params = build(SIGN)
    with pytest.raises(ValueError, match=r"episode\.side is None"):
        learner.init(KEY, TASK._replace(side=None))
    with pytest.raises(ValueError, match=r"label has shape \(3,\)"):
        learner.adapt(params, KEY, TASK.support, jnp.ones(3))
    with pytest.raises(ValueError, match="one-hot or multi-hot"):
        learner.adapt(params, KEY, TASK.support, 1)


def test_concatenation_sees_the_order_and_not_the_padding():
    learner = Recipe(method="vmaml_wo", joined_shots=3, hidden=(4,), width=8, inner_steps=0).build()
    x = jnp.array([[1.0], [9.0], [2.0], [3.0]])
    padded = Examples(x, x, jnp.array([True, False, True, True]))
    plain, turned = (Examples(x[rows], x[rows]) for rows in np.array([[0, 2, 3], [3, 2, 0]]))
    params = jax.jit(learner.init)(KEY, Episode(plain, plain))
    run = jax.jit(
        lambda support: learner.predict(params, learner.adapt(params, KEY, support)[0], x)
    )
    np.testing.assert_allclose(run(padded), run(plain), rtol=1e-5)
    assert not np.allclose(run(turned), run(plain))


def test_the_mixture_is_sampled_and_its_kl_is_exact_when_its_parts_are_apart():
    parts = jnp.log(jnp.array([0.25, 0.75])), (jnp.array([[0.0], [50.0]]), jnp.zeros((2, 1)))
    prior = model(0.0, lambda *_: parts)
    learner = vmaml_mixture(
        CONSTANT, ops.squared_error, prior, ENCODER, GENERATOR, label_input=False, inner_lr=0.1
    )
    params = learner.init(KEY, TASK)
    z, _ = latents(learner, params, None)
    cdf = stats.norm.cdf
    assert stats.kstest(z, lambda z: 0.25 * cdf(z) + 0.75 * cdf(z - 50)).pvalue > 0.01
    (_, info), _ = losses(learner, params)
    kl = (MEAN**2 + SCALE**2 - 1) / 2 - np.log(SCALE) - np.log(0.25)
    assert info["kl"] == pytest.approx(kl, rel=1e-3)


def with_critic(critic, **options):
    """The mixture is N(0, 2²), and the critic is a log prior of -p z² / 2."""
    prior = model(np.log(2), lambda p, _: (jnp.zeros(1), (jnp.zeros((1, 1)), jnp.full((1, 1), p))))
    parts = CONSTANT, ops.squared_error, prior, ENCODER, GENERATOR
    critic = model(1.0, lambda p, z: -p * z**2 / 2) if critic else None
    learner = vmaml_mixture(*parts, critic, label_input=False, inner_lr=0.1, **options)
    return learner, learner.init(KEY, TASK)


def test_the_critic_resamples_the_mixture_to_prior_times_likelihood():
    learner, params = with_critic(True, candidates=200, sharpness=1.5)
    precision = 1 + 2 * 1.5 * np.exp(params["critic"]["log_fit"])
    z, _ = latents(learner, params, None)
    assert stats.kstest(z, stats.norm(0, precision**-0.5).cdf).pvalue > 0.01


def test_the_critic_learns_the_posteriors_spread_and_leaves_other_gradients_alone():
    _, plain = losses(*with_critic(False))
    _, grads = losses(*with_critic(True))
    # The latents that it is shown are far wider than its prior and likelihood allow.
    assert min(grads.pop("critic").values()) > 0
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4), grads, plain)
