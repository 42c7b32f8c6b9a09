import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen
from jax import lax

from metalearn import nets
from metalearn.ops import conv2d, pooled_conv2d


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("size", "stride"), [((3, 3), 1), ((3, 3), 2), ((2, 5), 3), ((1, 1), 2)])
def test_values_and_second_derivatives_match_the_native_convolution(size, stride):
    x, kernels = normal(2, 7, 8, 3), normal(2, *size, 3, 4) / 4

    def native(x, kernel, stride):
        axes = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=axes)

    def results(conv):
        def curvature(x, kernel):
            gradient = jax.grad(lambda k: jnp.sin(conv(x, k, stride)).mean())(kernel)
            return jnp.square(gradient).sum()

        def each(kernel):
            return conv(x, kernel, stride), jax.grad(curvature, (0, 1))(x, kernel)

        return jax.jit(jax.vmap(each))(kernels)

    chex.assert_trees_all_close(results(conv2d), results(native), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("shape", [(2, 7, 4, 3), (2, 2, 5, 8)], ids=["direct", "winograd"])
def test_pooled_values_and_second_derivatives_match_flax(shape):
    x, kernels = normal(*shape), normal(2, 3, 3, shape[-1], 4) / 6

    def apart(x, kernel):
        y = linen.Conv(4, (3, 3), use_bias=False).apply({"params": {"kernel": kernel}}, x)
        return linen.max_pool(y, (2, 2), (2, 2))

    def results(conv):
        def curvature(x, kernel):
            return jnp.square(jax.grad(lambda k: jnp.sin(conv(x, k)).mean())(kernel)).sum()

        return jax.jit(jax.vmap(lambda k: (conv(x, k), jax.grad(curvature, (0, 1))(x, k))))(kernels)

    chex.assert_trees_all_close(results(pooled_conv2d), results(apart), atol=1e-5, rtol=1e-4)


def test_a_tie_in_pooling_counts_once():
    kernel = jnp.zeros((3, 3, 1, 1)).at[1, 1].set(1)
    gradient = jax.grad(lambda x: pooled_conv2d(x, kernel).sum())(jnp.ones((1, 2, 2, 1)))
    assert gradient.sum() == 1


@pytest.mark.parametrize("conv", [conv2d, pooled_conv2d])
@pytest.mark.parametrize(("platform", "native"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_the_lowering_depends_on_the_back_end(conv, platform, native):
    traced = jax.jit(conv).trace(normal(1, 4, 4, 2), normal(3, 3, 2, 2))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert ("stablehlo.convolution" in text) == native


def test_conv_takes_the_params_of_flax_conv():
    x, theirs = normal(2, 5, 5, 3), linen.Conv(4, (3, 3), strides=2)
    params = jax.tree.map(lambda p: p + 0.1, theirs.init(jax.random.key(0), x))
    ours = nets.Conv(4, stride=2).apply(params, x)
    np.testing.assert_allclose(ours, theirs.apply(params, x), atol=1e-5)


def test_mismatched_channels_are_named():
    with pytest.raises(ValueError, match=r"\(1, 4, 4, 3\) and \(3, 3, 1, 2\)"):
        conv2d(normal(1, 4, 4, 3), normal(3, 3, 1, 2))
