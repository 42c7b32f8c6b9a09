"""Checks and conversions of the arguments that training and evaluation share."""

import enum
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from metalearn.base import PyTree


class Stream(enum.IntEnum):
    """The uses of a seed. They draw different numbers, so no test task is a training task."""

    INIT = 0
    STEPS = 1
    TASKS = 2
    SCORES = 3

    def key(self, seed: int) -> Array:
        return jax.random.fold_in(jax.random.key(seed), self.value)


def as_argument(function: Callable[..., Any]) -> Partial:
    """`function` as a tree, so that jit takes the arrays it holds as inputs, not as constants."""
    return jax.device_put(function) if isinstance(function, Partial) else Partial(function)


def count_tasks(tasks: PyTree) -> int:
    """The length of the first axis, which all leaves [tasks, ...] must share."""
    shapes = [np.shape(leaf) for leaf in jax.tree.leaves(tasks)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(
            "Tasks must be stacked along a first axis that every array shares and that is not "
            f"empty, but the shapes are {shapes}"
        )
    return shapes[0][0]
