"""Linear classifiers over shared features, as the solutions of N-way tasks."""

import jax.numpy as jnp
from jax import Array

from metalearn.base import PyTree

_ABSENT = -1e9


def linear_head(kernel: Array, bias: Array, present: Array) -> PyTree:
    """A solution from `kernel` [features, ways], `bias` [ways] and `present` [ways] bool."""
    return {"head": {"kernel": kernel, "bias": bias}, "present": present}


def head_logits(solution: PyTree, features: Array) -> Array:
    """[n, ways] for `features` [n, features]. A class with no support example never wins."""
    logits = features @ solution["head"]["kernel"] + solution["head"]["bias"][None]
    return jnp.where(solution["present"][None], logits, _ABSENT)


def as_features(outputs: Array) -> Array:
    """A feature extractor's `outputs` [n, ...], as [n, features]."""
    return outputs.reshape(len(outputs), -1)
