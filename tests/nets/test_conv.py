"""A CPU takes large images one by one."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from metalearn.nets import ConvNet, conv

NETWORK = ConvNet((8, 8), features=3)
IMAGES = np.random.default_rng(0).random((24, 18, 17, 2))

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU does so")


@jax.enable_x64()
def test_it_changes_no_value_or_derivative_and_saves_memory(monkeypatch):
    params = optax.tree.cast(jax.jit(NETWORK.init)(jax.random.key(0), IMAGES), float)

    def loss(params):
        return jnp.sin(NETWORK.apply(params, IMAGES)).mean()

    def compiled():
        slope = jax.value_and_grad(lambda params: optax.tree.norm(jax.grad(loss)(params)))
        return jax.jit(lambda params: (loss(params), slope(params))).lower(params).compile()

    together = compiled()
    monkeypatch.setattr(conv, "_LARGE_IMAGE", 1)
    apart = compiled()
    chex.assert_trees_all_close(apart(params), together(params), rtol=1e-8, atol=1e-10)
    assert (
        apart.memory_analysis().temp_size_in_bytes < together.memory_analysis().temp_size_in_bytes
    )


def test_intermediates_are_still_captured(monkeypatch):
    monkeypatch.setattr(conv, "_LARGE_IMAGE", 1)

    def capture(key):
        return NETWORK.apply(NETWORK.init(key, IMAGES), IMAGES, capture_intermediates=True)

    _, state = jax.eval_shape(capture, jax.random.key(0))
    assert state["intermediates"]["Conv_0"]["__call__"][0].shape == (24, 9, 8, 8)
