"""The four records that every part of the library speaks in."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from jax import Array

PyTree: TypeAlias = Any
Info: TypeAlias = dict[str, Array]
Loss: TypeAlias = Callable[[Any, Any], Array]
"""`(outputs, y) -> [n]`, one value an example."""


class Examples(NamedTuple):
    """Inputs, with what the loss needs to know of each.

    Attributes:
        x: Inputs, with leaves [n, ...].
        y: Targets [n, ...], any tree of such arrays, or None for a loss that needs none.
        mask: [n] bool, False for padding. None means that every row is real.
    """

    x: PyTree
    y: PyTree = None
    mask: Array | None = None


class Episode(NamedTuple):
    """One task.

    Attributes:
        support: The examples to adapt on.
        query: The examples that the adapted model is judged on.
        side: Anything else known of the task, such as a weak label [labels].
    """

    support: Examples
    query: Examples
    side: PyTree = None


class Model(NamedTuple):
    """A network as two pure functions.

    Attributes:
        init: `(key, x) -> params`, for a batch `x` with leaves [n, ...].
        apply: `(params, x, key=None) -> outputs` [n, ...]. A key switches dropout on.
    """

    init: Callable[..., PyTree]
    apply: Callable[..., Any]


class Learner(NamedTuple):
    """A meta-learning algorithm as four pure functions, for one task and one sample.

    Attributes:
        init: `(key, episode) -> params`.
        adapt: `(params, key, support, side=None) -> (solution, info)`. The solution is a tree of
            arrays, and the info a flat dict of arrays.
        predict: `(params, solution, x) -> outputs` [n, ...], for `x` with leaves [n, ...].
        loss: `(params, key, episode) -> (scalar, info)`, the meta-training objective.
    """

    init: Callable[..., PyTree]
    adapt: Callable[..., tuple[PyTree, Info]]
    predict: Callable[..., Any]
    loss: Callable[..., tuple[Array, Info]]
