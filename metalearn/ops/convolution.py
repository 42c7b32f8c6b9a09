"""Convolution and pooling that stay fast on a CPU under `vmap`, `scan` and second derivatives."""

import functools

import jax.numpy as jnp
from jax import Array, lax


def conv2d(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Convolves `x` [n, h, w, in] with `kernel` [kh, kw, in, out], with "SAME" padding.

    XLA's CPU convolution leaves its fast path when each task has its own kernel, and for the
    kernel's gradient inside a loop. So a CPU gets a matrix product over patches, and other
    back ends get their native convolution. The choice is made when the program is lowered.

    Returns:
        [n, ceil(h / stride), ceil(w / stride), out].
    """
    if x.ndim != 4 or kernel.ndim != 4 or x.shape[-1] != kernel.shape[2]:
        raise ValueError(
            "conv2d needs images [n, height, width, channels] and a kernel "
            f"[height, width, channels, out], not {x.shape} and {kernel.shape}"
        )
    dtype = jnp.result_type(x, kernel)
    return lax.platform_dependent(
        x.astype(dtype),
        kernel.astype(dtype),
        cpu=functools.partial(_patch_conv, stride=stride),
        default=functools.partial(_native_conv, stride=stride),
    )


def max_pool(x: Array) -> Array:
    """The maximum of each 2×2 square of `x` [n, h, w, c], as [n, h // 2, w // 2, c]."""
    n, h, w, c = x.shape
    return x[:, : h - h % 2, : w - w % 2].reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))


def _native_conv(x: Array, kernel: Array, stride: int) -> Array:
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _patch_conv(x: Array, kernel: Array, stride: int) -> Array:
    _, h, w, _ = x.shape
    kh, kw, _, out = kernel.shape
    padding = lax.padtype_to_pads((h, w), (kh, kw), (stride, stride), "SAME")
    x = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    shifts = [
        lax.slice(x, (0, i, j, 0), _ends(x, i - kh + 1, j - kw + 1), (1, stride, stride, 1))
        for i in range(kh)
        for j in range(kw)
    ]
    patches = jnp.concatenate(shifts, -1)
    product = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, out)
    return product.reshape(*patches.shape[:3], out)


def _ends(x: Array, rows: int, columns: int) -> tuple[int, ...]:
    n, h, w, c = x.shape
    return n, h + rows, w + columns, c
