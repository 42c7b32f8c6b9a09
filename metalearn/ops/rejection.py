"""Rejection sampling with a cap on tries."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metalearn._checks import check_counts
from metalearn.base import PyTree

_MOST_AT_ONCE = 256


class Draw(NamedTuple):
    """The outcome of `rejection_sample`.

    Attributes:
        value: The first accepted candidate or, at the cap, the best one seen.
        accepted: Scalar bool, False if the cap was reached.
        tries: Scalar int, the candidates up to and including the accepted one.
    """

    value: PyTree
    accepted: Array
    tries: Array


def rejection_sample(
    key: Array,
    propose: Callable[[Array], PyTree],
    margin: Callable[[PyTree], Array],
    *,
    max_tries: int = 64,
    parallel_tries: int = 8,
) -> Draw:
    """Draws from `propose(key)` until the scalar `margin(candidate)` is positive.

    A `lax.while_loop` has no reverse gradient, so `propose` and `margin` must close over
    `stop_gradient` values only. Search for the noise here, and rebuild the sample outside.

    Args:
        key: The source of randomness.
        propose: Draws one candidate.
        margin: Positive for an acceptable candidate, and otherwise higher for a better one.
        max_tries: The cap.
        parallel_tries: How many to judge in each iteration. Under `vmap` the loop runs as long as
            its slowest lane, so several are cheaper than one. The distribution is the same. A GPU
            would wait for the host in each iteration, so up to a cap of 256 it judges all at once.
    """
    check_counts(max_tries=max_tries, parallel_tries=parallel_tries)

    def attempt(tried: Array, count: int = parallel_tries) -> tuple[Draw, Array]:
        keys = jax.random.split(jax.random.fold_in(key, tried), parallel_tries)
        values = jax.vmap(propose)(keys[:count])
        allowed = tried + jnp.arange(count) < max_tries
        margins = jnp.where(allowed, jax.vmap(margin)(values), -jnp.inf)
        accepted = (margins > 0).any()
        chosen = jnp.where(accepted, (margins > 0).argmax(), margins.argmax())
        tries = tried + jnp.where(accepted, chosen + 1, allowed.sum())
        return Draw(jax.tree.map(lambda v: v[chosen], values), accepted, tries), margins[chosen]

    def retry(state: tuple[Draw, Array]) -> tuple[Draw, Array]:
        best, best_margin = state
        new, new_margin = attempt(best.tries)
        better = new.accepted | (new_margin > best_margin)
        value = jax.tree.map(lambda a, b: jnp.where(better, a, b), new.value, best.value)
        return new._replace(value=value), jnp.maximum(new_margin, best_margin)

    def unfinished(state: tuple[Draw, Array]) -> Array:
        return ~state[0].accepted & (state[0].tries < max_tries)

    if jax.default_backend() == "gpu" and max_tries <= _MOST_AT_ONCE:
        draws, margins = jax.vmap(attempt)(jnp.arange(0, max_tries, parallel_tries))
        found = draws.accepted.any()
        best = jnp.where(found, draws.accepted.argmax(), margins.argmax())
        value = jax.tree.map(lambda v: v[best], draws.value)
        return Draw(value, found, jnp.where(found, draws.tries[best], max_tries))
    # A trained model accepts its first draw, so that is judged alone. If not, the loop starts over.
    first, its_margin = attempt(jnp.zeros((), int), 1)
    first = first._replace(tries=first.tries * first.accepted)
    return lax.while_loop(unfinished, retry, (first, its_margin))[0]
