"""A text transformer as a `Model`: against the encoder, in float64, and under learners."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import metalearn as ml
from metalearn import ops, text
from metalearn.text.encoder import load_encoder

from .test_encoder import TEXTS, numpy_roberta

KEY = jax.random.key(0)


def test_it_gives_the_encoders_means_for_any_length_and_padding(tiny_roberta):
    model = text.pretrained_transformer(tiny_roberta)
    tokens, apply = text.tokenize(tiny_roberta, TEXTS), jax.jit(model.apply)
    assert tokens.shape[1] > 64  # Several windows.
    expected = load_encoder(tiny_roberta, dtype="float32").embed(TEXTS)[:, -1]
    np.testing.assert_allclose(apply(model.init(), tokens), expected, atol=1e-5)
    twice = text.tokenize(tiny_roberta, TEXTS[:1] * 2, length=40)
    np.testing.assert_allclose(apply(model.init(), twice), expected[[0, 0]], atol=1e-5)
    first, second = apply(model.init(), twice, KEY)
    assert min(abs(first - second).max(), abs(first - expected[0]).max()) > 1e-3


def test_float64_has_the_precision_of_numpy(tiny_roberta):
    with pytest.raises(ml.InputError, match="jax_enable_x64"):
        text.pretrained_transformer(tiny_roberta, dtype="float64")
    tokens = text.tokenize(tiny_roberta, TEXTS[:1])
    with jax.enable_x64():
        model = text.pretrained_transformer(tiny_roberta, dtype="float64")
        means = np.asarray(jax.jit(model.apply)(model.init(), tokens))
    expected = numpy_roberta(tiny_roberta, tokens[0])[0][-1].mean(0)
    np.testing.assert_allclose(means[0], expected, atol=1e-12)


def test_maml_adapts_it_and_has_a_second_order_gradient(tiny_roberta):
    model = text.pretrained_transformer(tiny_roberta, 2, layers=1)
    tokens = text.tokenize(tiny_roberta, ["return x", "the water", "return y", "the air"])
    examples = ml.Examples(jnp.asarray(tokens), jnp.array([0, 1, 0, 1]))
    episode = ml.Episode(examples, examples)
    learner = ml.maml(model, ops.cross_entropy, inner_lr=0.005, inner_steps=2)
    params = learner.init(KEY, episode)
    (loss, _), grads = jax.jit(jax.value_and_grad(learner.loss, has_aux=True))(params, KEY, episode)
    before = ops.cross_entropy(jax.jit(model.apply)(model.init(KEY), tokens), examples.y).mean()
    assert loss < 0.95 * before
    assert 0 < optax.tree.norm(grads) < np.inf


def test_low_rank_adaptation_tunes_the_layers_and_the_new_output(tiny_roberta):
    whole = text.pretrained_transformer(tiny_roberta, 2, layers=1)
    weights, tokens = whole.init(KEY), text.tokenize(tiny_roberta, TEXTS[:2])
    model = ml.low_rank(whole, weights, rank=2, whole="output")
    params = model.init(KEY, tokens)
    assert optax.tree.size(params) < optax.tree.size(weights) / 10
    total, grads = jax.jit(jax.value_and_grad(lambda p: model.apply(p, tokens).sum()))(params)
    assert total == pytest.approx(float(jax.jit(whole.apply)(weights, tokens).sum()), abs=1e-5)
    assert np.asarray(grads["params"]["layer_0"]["qkv"]["kernel"]["lora_b"]).any()


def test_bad_input_is_named(tiny_roberta):
    with pytest.raises(ml.InputError, match=r"Text 3 has \d+ tokens, and length is 40"):
        text.tokenize(tiny_roberta, TEXTS, length=40)
    model = text.pretrained_transformer(tiny_roberta)
    with pytest.raises(ml.InputError, match="reads integer tokens"):
        model.apply(model.init(), np.zeros((2, 5), np.float32))
