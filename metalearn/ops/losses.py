"""Losses with one value an example, in the form that learners take."""

import jax.numpy as jnp
import optax
from jax import Array

from metalearn.errors import InputError
from metalearn.ops.gaussians import Gaussian
from metalearn.ops.masking import target_array


def squared_error(outputs: Array, y: Array) -> Array:
    """[n]: the mean squared difference of `outputs` and `y`, both [n, ...]."""
    return jnp.square(_residuals(outputs, y)).mean(1)


def absolute_error(outputs: Array, y: Array) -> Array:
    """[n]: the mean absolute difference of `outputs` and `y`, both [n, ...]."""
    return jnp.abs(_residuals(outputs, y)).mean(1)


def gaussian_nll(outputs: Array, y: Array) -> Array:
    """[n]: the negative log-likelihood of `y` [n, d] under `outputs` [n, 2d].

    They are the means, and then the logarithms of the standard deviations.
    """
    y = target_array(y, "gaussian_nll").reshape(len(y), -1)
    if outputs.shape != (len(y), 2 * y.shape[1]):
        raise InputError(f"gaussian_nll needs twice y's columns {y.shape}, not {outputs.shape}")
    return -Gaussian(*jnp.split(outputs, 2, 1)).log_density(y).sum(1)


def cross_entropy(logits: Array, y: Array) -> Array:
    """[n]: the negative log-likelihood of integer labels `y` [n] under `logits` [n, classes].

    For a label that is not a class it is NaN, and so is its gradient. That stops training, and
    makes NaN of any weights that are adapted to the label.
    """
    known = _is_class("cross_entropy", logits, y)
    return optax.softmax_cross_entropy_with_integer_labels(logits, y) * jnp.where(known, 1, jnp.nan)


def accuracy(logits: Array, y: Array) -> Array:
    """[n]: 1 where the top of `logits` [n, classes] is `y` [n], else 0. For evaluation.

    It is NaN for a label that is not a class, and for logits that give no probabilities: those
    with a NaN, or whose top is infinite.
    """
    known = (
        _is_class("accuracy", logits, y) & (logits < jnp.inf).all(1) & (logits > -jnp.inf).any(1)
    )
    return jnp.where(known, logits.argmax(1) == y, jnp.float32(jnp.nan))


def _is_class(name: str, logits: Array, y: Array) -> Array:
    y = target_array(y, name)
    if logits.ndim != 2 or y.shape != logits.shape[:1]:
        raise InputError(
            f"{name} needs logits [n, classes] and y [n], not {logits.shape} and {y.shape}"
        )
    return (y >= 0) & (y < logits.shape[1])


def _residuals(outputs: Array, y: Array) -> Array:
    y = target_array(y, "A squared or absolute error")
    if outputs.shape != y.shape and outputs.shape != (*y.shape, 1):
        raise InputError(f"The model's outputs have shape {outputs.shape}, but y has {y.shape}")
    return (outputs.reshape(y.shape) - y).reshape(len(y), -1)
