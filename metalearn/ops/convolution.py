"""Convolutions that are fast on a CPU even outside a `Model`. Inside one, JAX's own are as fast."""

import math

import jax.numpy as jnp
from jax import Array, lax

from metalearn._rewriting.exchange import exchanged
from metalearn.errors import InputError


def conv2d(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Convolves `x` [n, h, w, in] with `kernel` [kh, kw, in, out], with "SAME" padding.

    Returns:
        [n, ceil(h / stride), ceil(w / stride), out].
    """
    if x.ndim != 4 or kernel.ndim != 4 or x.shape[-1] != kernel.shape[2]:
        raise InputError(
            "A convolution needs images [n, height, width, channels] and a kernel "
            f"[height, width, channels, out], not {x.shape} and {kernel.shape}"
        )
    dtype, layout = jnp.result_type(x, kernel), ("NHWC", "HWIO", "NHWC")
    operands = x.astype(dtype), kernel.astype(dtype)
    return exchanged(
        lambda: lax.conv_general_dilated(*operands, (stride,) * 2, "SAME", dimension_numbers=layout)
    )


def pooled_conv2d(x: Array, kernel: Array) -> Array:
    """`conv2d` of `x` [n, h, w, in] with `kernel` [kh, kw, in, out], and then 2×2 max pooling.

    Returns:
        [n, h // 2, w // 2, out].
    """
    y, window = conv2d(x, kernel), (1, 2, 2, 1)
    lowest = jnp.iinfo(y.dtype).min if jnp.issubdtype(y.dtype, jnp.integer) else -math.inf
    return exchanged(lambda: lax.reduce_window(y, y.dtype.type(lowest), lax.max, window, window))
