"""A learner in double precision."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from metalearn.base import Episode, Examples, Info, Learner, PyTree
from metalearn.errors import InputError


def in_float64(learner: Learner) -> Learner:
    """`learner` with all its params, and the floats of its tasks, in float64.

    JAX's 64-bit mode alone leaves Flax's weights in float32. A module that fixes its own `dtype`
    keeps it.

    Raises:
        InputError: If that mode is off.
    """
    if jnp.result_type(float) != jnp.float64:
        raise InputError(
            "float64 needs JAX's 64-bit mode. Set JAX_ENABLE_X64=1 in the environment, or first "
            "call jax.config.update('jax_enable_x64', True)."
        )

    def init(key: Array, episode: Episode) -> PyTree:
        return _widened(learner.init(key, _widened(episode)))

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        return learner.adapt(_widened(params), key, *_widened((support, side)))

    @functools.wraps(learner.predict)  # `query_score` reads its signature.
    def predict(params: PyTree, solution: PyTree, x: PyTree, **options: Any) -> PyTree:
        return learner.predict(*_widened((params, solution, x)), **options)

    def loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        return learner.loss(_widened(params), key, _widened(episode))

    return Learner(init, adapt, predict, loss)


def _widened(tree: PyTree) -> PyTree:
    def widen(leaf: Any) -> Any:
        is_float = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return jnp.asarray(leaf, jnp.float64) if is_float else leaf

    return jax.tree.map(widen, tree)
