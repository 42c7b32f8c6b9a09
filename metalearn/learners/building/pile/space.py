"""A task's examples and its unlabelled pile as points on a sphere. No label is read here.

Features are standardised over the task, and scaled to length 1. Two points u and v then have the
kernel k(u, v) = exp⟨u, v⟩ − 1. The examples and the pile together are the N *anchors*.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import linalg

from metalearn.ops.masking import masked_mean

NEIGHBOURS = 10
_LIFT = 2.0
"""A coordinate that all points share. With few features, it keeps their distance from the mean."""
_NOISE = 0.5
_PILE_WEIGHT = 2.0
"""In the mean, the pile weighs at most this many times the examples, as one class may fill it."""
_SAME = 1 - 1e-4


class Space(NamedTuple):
    """The `mean` and the inverse deviation `scale` of each feature, and the anchors.

    Attributes:
        points: [N, features + 1], zero for padding.
        present: [N] bool, False for padding.
    """

    mean: Array
    scale: Array
    points: Array
    present: Array


class View(NamedTuple):
    """How m inputs lie among the anchors. An anchor does not see itself.

    Attributes:
        kernel: [m, N].
        near: [m, k] the nearest anchors, in order.
        cosines: [m, k] with those, and −1 where there are no more.
        radius: [m] the logarithm of the distance from the mean.
    """

    kernel: Array
    near: Array
    cosines: Array
    radius: Array


class Graph(NamedTuple):
    """The anchors' own `view`, and a Gaussian process on them all.

    For values r [N] at the anchors, and a = `precision` r, its mean at an input is ⟨kernel, a⟩. At
    anchor i without its own value, `own[i] a[i]` is added (Rasmussen and Williams, equation 5.12).
    """

    view: View
    present: Array
    precision: Array
    own: Array


def anchored(x: Array, present: Array, examples: int) -> tuple[Space, Graph]:
    """For features `x` [N, features], whose first rows are the `examples`."""
    x = jnp.where(present[:, None], x, 0)
    counts = present[:examples].sum(), jnp.maximum(present[examples:].sum(), 1)
    share = jnp.minimum(_PILE_WEIGHT * counts[0] / counts[1], 1)
    weights = present * jnp.where(jnp.arange(len(x)) < examples, 1, share).astype(x.dtype)
    first = x[present.argmax()]  # From here, a constant feature is exactly zero.
    mean = first + weights @ (x - first[None]) / jnp.maximum(weights.sum(), 1)
    variance = masked_mean(jnp.square(x - mean[None]), present)
    scale = jnp.where(variance > 0, lax.rsqrt(jnp.where(variance > 0, variance, 1)), 0)
    points, radius = _points(mean, scale, present, x)
    space = Space(mean, scale, jnp.where(present[:, None], points, 0), present)

    others = present[None] & present[:, None] & ~jnp.eye(len(x), dtype=bool)
    view = _view(_products(space.points, space.points), others, radius)
    identity, diagonal = jnp.eye(len(x), dtype=x.dtype), jnp.e - 1 + _NOISE
    factor = linalg.cholesky(view.kernel + diagonal * identity, lower=True)
    root = linalg.solve_triangular(factor, identity, lower=True)
    precision = _products(root.T, root.T)
    return space, Graph(view, present, precision, diagonal - 1 / precision.diagonal())


def look(space: Space, x: Array) -> View:
    """The view from features `x` [m, features]."""
    points, radius = _points(space.mean, space.scale, space.present, x)
    return _view(_products(points, space.points), space.present[None], radius)


def copy_of(view: View, among: Array) -> Array:
    """[m]: the anchor of those `among` [N] that is the same as each input, or else −1."""
    same = (view.cosines[:, :1] > _SAME) & among[view.near[:, :1]]
    return jnp.where(same, view.near[:, :1], -1)[:, 0]


def _points(mean: Array, scale: Array, present: Array, x: Array) -> tuple[Array, Array]:
    """Directions and log lengths.

    Among a few anchors, some features hardly vary by chance, and would decide a new input's
    direction alone. So none counts as further out than an anchor's can be, which is about √N.
    """
    lifted = jnp.pad((x - mean[None]) * scale[None], ((0, 0), (0, 1)), constant_values=_LIFT)
    most = jnp.sqrt(present.sum().astype(x.dtype)).clip(_LIFT)
    bounded = lifted.clip(-most, most)
    length = jnp.linalg.norm(bounded, axis=1)
    return bounded / length[:, None], jnp.log(jnp.linalg.norm(lifted, axis=1))


def _products(u: Array, v: Array) -> Array:
    """Of all pairs of rows. A GPU's default rounding would hide that two are the same."""
    return jnp.matmul(u, v.T, precision="highest")


def _view(cosines: Array, seen: Array, radius: Array) -> View:
    nearest, near = lax.top_k(jnp.where(seen, cosines, -1), min(NEIGHBOURS, cosines.shape[1]))
    return View(jnp.where(seen, jnp.expm1(cosines), 0), near, nearest, radius)
