"""What every learner promises, as checks that you can run on your own."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metalearn.base import Episode, Examples, Learner, PyTree
from metalearn.errors import InputError
from metalearn.ops.masking import row_count, row_mask

__all__ = ["CHECKS", "Contract", "check_learner"]

_close = functools.partial(chex.assert_trees_all_close, rtol=1e-3, atol=2e-5)
_JITTER = 0.05
"""Noise on the initial weights, whose zeros would hide what the networks below them do."""


def check_learner(
    learner: Learner, episodes: Sequence[Episode], *, skip: Collection[str] = ()
) -> None:
    """Runs each of `CHECKS` but those in `skip`, on two or more small `episodes` of one shape.

    Raises:
        AssertionError: It names every check that failed.
    """
    if unknown := set(skip) - set(CHECKS):
        raise InputError(f"There is no check {min(unknown)!r}. They are: {', '.join(CHECKS)}")
    contract, failures = Contract(learner, episodes), []
    for name in CHECKS:
        try:
            if name not in skip:
                contract.check(name)
        except AssertionError as error:
            failures.append(f"{name}: {str(error).strip()}")
    if failures:
        raise AssertionError("\n\n".join(["The learner breaks its contract.", *failures]))


class Contract:
    """A learner that is compiled once for all checks, for a test suite that runs them one by one.

    Arguments are as in `check_learner`.
    """

    def __init__(self, learner: Learner, episodes: Sequence[Episode]) -> None:
        if len(episodes) < 2:
            raise InputError(f"The checks need two or more episodes, not {len(episodes)}")
        self.learner, self.episodes = learner, jax.device_get(list(episodes))
        self.episode, self.key, self.traces = self.episodes[0], jax.random.key(0), 0
        rng = np.random.default_rng(0)

        def jitter(leaf: np.ndarray) -> np.ndarray:
            noise = _JITTER * rng.standard_normal(leaf.shape)
            return (leaf + noise).astype(leaf.dtype) if _is_float(leaf) else leaf

        params = jax.jit(learner.init)(self.key, self.episode)
        self.params = jax.tree.map(jitter, jax.device_get(params))
        self.compiled = jax.jit(self.outputs)
        self._gradient = jax.jit(jax.value_and_grad(learner.loss, has_aux=True, allow_int=True))

    def check(self, name: str) -> None:
        """Runs one of `CHECKS`, which raises AssertionError if it fails."""
        _CHECKS[name](self)

    def outputs(self, params: PyTree, key: Array, episode: Episode) -> tuple[Any, ...]:
        self.traces += 1
        solution, info = self.learner.adapt(params, key, episode.support, episode.side)
        return self.learner.predict(params, solution, episode.query.x), solution, info

    def run(self, episode: Episode, key: Array | None = None) -> tuple[Any, ...]:
        return self.compiled(self.params, self.key if key is None else key, episode)

    def gradient(self, episode: Episode, key: Array | None = None) -> tuple[Any, PyTree]:
        value, grads = self._gradient(self.params, self.key if key is None else key, episode)
        return value, jax.tree.map(lambda g: g if _is_float(g) else None, grads)


def _one_trace(case: Contract) -> None:
    case.run(case.episode)
    traces = case.traces
    for seed, episode in enumerate(case.episodes):
        case.run(episode, jax.random.key(seed))
    assert case.traces == traces, "Another task or key was compiled anew"


def _types(case: Contract) -> None:
    _, solution, info = case.run(case.episode)
    (_, loss_info), _ = case.gradient(case.episode)
    for value in (*jax.tree.leaves(solution), *info.values(), *loss_info.values()):
        assert isinstance(value, jax.Array), "A solution is arrays, and info a flat dict of them"


def _no_nan(case: Contract) -> None:
    """The other checks compare outputs, and take NaN to equal NaN."""
    outputs = jax.tree.leaves([case.run(episode)[0] for episode in case.episodes])
    assert not any(np.isnan(leaf).any() for leaf in outputs), "`predict` returns NaN"
    assert not np.isnan(case.gradient(case.episode)[0][0]), "`loss` returns NaN"


def _jit(case: Contract) -> None:
    _close(case.run(case.episode), case.outputs(case.params, case.key, case.episode))


def _vmap(case: Contract) -> None:
    def both(key: Array, episode: Episode) -> tuple[Any, Any]:
        return case.outputs(case.params, key, episode), case.learner.loss(case.params, key, episode)

    keys = jax.random.split(case.key, len(case.episodes))
    batched = jax.jit(jax.vmap(both))(keys, jax.tree.map(lambda *a: np.stack(a), *case.episodes))
    for i, (key, episode) in enumerate(zip(keys, case.episodes, strict=True)):
        alone = case.run(episode, key), case.gradient(episode, key)[0]
        _close(jax.tree.map(lambda a, i=i: np.asarray(a)[i], batched), alone)


def _gradients(case: Contract) -> None:
    _, grads = case.gradient(case.episode)
    chex.assert_tree_all_finite(grads)
    for name, part in grads.items() if isinstance(grads, dict) else [("all", grads)]:
        leaves = jax.tree.leaves(part)
        assert not leaves or any(map(np.any, leaves)), f"No gradient reaches the params {name!r}"


def _padding(case: Contract) -> None:
    padded = case.episode._replace(support=_padded(case.episode.support))
    _close(case.run(padded)[0], case.run(case.episode)[0])
    padded = padded._replace(query=_padded(case.episode.query))
    _close(case.gradient(padded), case.gradient(case.episode))


def _support_order(case: Contract) -> None:
    order = np.random.default_rng(0).permutation(row_count(case.episode.support))
    shuffled = jax.tree.map(lambda a: a[order], case.episode.support)
    _close(case.run(case.episode._replace(support=shuffled))[0], case.run(case.episode)[0])


def _independent_queries(case: Contract) -> None:
    _, solution, _ = case.run(case.episode)
    alone = jax.tree.map(lambda a: a[:1], case.episode.query.x)

    def among_outliers(row: np.ndarray) -> np.ndarray:
        outliers = np.full((50, *row.shape[1:]), 100 if _is_float(row) else 0, row.dtype)
        return np.concatenate([row, outliers])

    predict = jax.jit(case.learner.predict)
    crowded = predict(case.params, solution, jax.tree.map(among_outliers, alone))
    _close(jax.tree.map(lambda a: a[:1], crowded), predict(case.params, solution, alone))


def _support_matters(case: Contract) -> None:
    other = case.episode._replace(support=case.episodes[1].support)
    before, after = (jax.tree.leaves(case.run(e)[0]) for e in (case.episode, other))
    assert not all(map(np.allclose, before, after)), "Two support sets give the same outputs"


def _padded(examples: Examples) -> Examples:
    """Puts rows of NaN, or of impossible labels, before and after the real ones."""

    def pad(array: np.ndarray) -> np.ndarray:
        junk = np.full((2, *array.shape[1:]), np.nan if _is_float(array) else 99, array.dtype)
        return np.concatenate([junk, array, junk])

    x, y = jax.tree.map(pad, (examples.x, examples.y))
    return Examples(x, y, jnp.pad(row_mask(examples), 2))


def _is_float(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


_CHECKS: dict[str, Callable[[Contract], None]] = {
    "one_trace": _one_trace,
    "types": _types,
    "no_nan": _no_nan,
    "jit": _jit,
    "vmap": _vmap,
    "gradients": _gradients,
    "padding": _padding,
    "support_order": _support_order,
    "independent_queries": _independent_queries,
    "support_matters": _support_matters,
}
CHECKS = tuple(_CHECKS)
