"""How an adapter is asked to normalise by a batch's own statistics."""

import contextlib
import contextvars
import dataclasses
import warnings
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metalearn.base import PyTree
from metalearn.errors import InputError

_CHOSEN = contextvars.ContextVar("statistics_chosen", default=False)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Batch:
    """An input for which `apply` returns `(outputs, the "batch_stats" of these rows)`.

    Attributes:
        x: Inputs, with leaves [n, ...].
        mask: [n] bool, True for the rows that count. None is all.
        kept: Whether the statistics will serve other rows. A layer can keep only one set.
    """

    x: PyTree
    mask: Array | None = None
    kept: bool = dataclasses.field(default=False, metadata={"static": True})


class Pass:
    """One pass of a `Batch` through a module."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._means: list[Array] = []

    def normalise(self, x: Array, layer: Callable[..., Array], mean: Callable[[], Array]) -> Array:
        """`layer(mask=...)` on its input `x` [n, ...]. `mean()` reads what the layer stores."""
        if self.batch.kept and any(mean() is written for written in self._means):
            raise InputError(
                "A BatchNorm layer is called twice in one pass, but can keep only one mean and "
                "variance. Give each call a layer of its own, or use 'transductive'."
            )
        outputs = layer(mask=self._mask_for(x))
        self._means.append(mean())
        return outputs

    def _mask_for(self, x: Array) -> Array | None:
        if (mask := self.batch.mask) is None:
            return None
        if len(x) != len(mask):
            raise InputError(
                f"A BatchNorm layer's input has shape {x.shape}, but its first axis must be the "
                f"{len(mask)} examples"
            )
        column = jnp.reshape(mask, (-1,) + (1,) * (x.ndim - 1))
        return jnp.broadcast_to(column, x.shape).astype(bool)


def are_initial(statistics: PyTree) -> bool:
    """Whether there are `statistics`, and each array is known to be still all 0 or all 1."""
    leaves = jax.tree.leaves(statistics)
    if not leaves or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return False
    return all((leaf == 0).all() or (leaf == 1).all() for leaf in map(np.asarray, leaves))


@contextlib.contextmanager
def statistics_chosen() -> Iterator[None]:
    """Inside, the caller answers for the statistics, so `warn_unless_chosen` is silent."""
    token = _CHOSEN.set(True)
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def warn_unless_chosen() -> None:
    """For the `init` of a model whose statistics are the initial ones."""
    if not _CHOSEN.get():
        warnings.warn(
            "This model's BatchNorm layers will keep their initial statistics, and so normalise "
            "nothing. Choose with metalearn.batch_norm(build, model, statistics): 'support', "
            "'transductive', or 'stored' to keep these.",
            stacklevel=3,
        )
