import jax
import numpy as np
import pytest

from metalearn.nets.pretrained.roberta import Layer, RobertaConfig


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_attention_text_by_text_equals_that_over_the_block(dtype):
    layer = Layer(RobertaConfig(width=16, heads=2, hidden=8, dtype=dtype))
    rng, segments = np.random.default_rng(0), np.repeat([3, 0, 2, 1, -1], [270, 130, 70, 5, 37])
    states = rng.normal(size=(512, 16)).astype(np.float32)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), states, segments)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape).astype(np.float32), shapes)
    apply = jax.jit(layer.apply, static_argnames="method")
    np.testing.assert_allclose(
        apply(params, states, segments, method="frozen"),
        apply(params, states, segments),
        atol=1e-5 if dtype == "float32" else 1e-2,
    )
