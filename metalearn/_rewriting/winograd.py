"""Winograd's F(2×2, 3×3) (Lavin and Gray 2016).

It gives the four outputs of a 4×4 tile with 16 multiplications a pair of channels, in place of 36.
"""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

_KERNEL = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_OUTPUT = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
_FEWEST_CHANNELS, _SMALLEST_SIDE, _FEWEST_PIXELS = 8, 7, 128
"""Below these, the transforms cost more than the products that they save."""


def is_faster(x: Array, kernel: Array) -> bool:
    """Whether `convolve` takes these arrays, and is worth its transforms."""
    wide = kernel.shape[:-2] == (3, 3) and min(kernel.shape[2:]) >= _FEWEST_CHANNELS
    return wide and min(x.shape[1:3]) >= _SMALLEST_SIDE and x.size >= _FEWEST_PIXELS * x.shape[-1]


def convolve(x: Array, kernel: Array, product: Callable[[Array, Array], Array]) -> Array:
    """[n, h - 2, w - 2, out] for `x` [n, h, w, in] and `kernel` [3, 3, in, out].

    `product` multiplies two stacks of matrices.
    """
    n, h, w, c = x.shape
    rows, columns = (h - 1) // 2, (w - 1) // 2
    x = jnp.pad(x, ((0, 0), (0, h % 2), (0, w % 2), (0, 0)))
    x = x.reshape(n, rows + 1, 2, columns + 1, 2, c)
    x = _combined([x[:, :, :, j // 2 : j // 2 + columns, j % 2] for j in range(4)])
    x = _combined([x[:, :, i // 2 : i // 2 + rows, i % 2] for i in range(4)])
    y = product(x.reshape(16, -1, c), _transform(_KERNEL, kernel).reshape(16, c, -1))
    y = _transform(_OUTPUT, y).reshape(2, 2, n, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(n, 2 * rows, 2 * columns, -1)[:, : h - 2, : w - 2]


def _combined(d: Sequence[Array]) -> Array:
    return jnp.stack([d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]])


def _transform(matrix: np.ndarray, values: Array) -> Array:
    both_axes = np.kron(matrix, matrix).astype(values.dtype)
    return both_axes @ values.reshape(both_axes.shape[1], -1)
