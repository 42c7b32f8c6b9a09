"""The default classifier: `transductive` on frozen features, for tasks of any size.

Arrays are padded to a few sizes, so that most tasks share their compiled programs. All that does
not depend on the labels is computed once, for every fold and every label.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from metalearn.base import PyTree
from metalearn.classify.assessment import held_out
from metalearn.classify.batches import in_batches
from metalearn.classify.scaling import fit_scaling
from metalearn.learners.building.pile import inference, space
from metalearn.learners.transductive import Solution, solution_logs

MAX_PILE = 4_096
_ROWS_AT_ONCE = 256
_MANY_ANCHORS = 1_024
"""Above this there are 5 folds, and not 20."""

_anchored = jax.jit(space.anchored, static_argnums=2)
_infer, _look, _logs = jax.jit(inference.infer), jax.jit(space.look), jax.jit(solution_logs)


def pile_sample(unlabelled: np.ndarray, x: np.ndarray, seed: int) -> np.ndarray:
    """Up to 4,096 distinct rows of `unlabelled` [m, features] that are not among `x`.

    Copies would vouch for each other. The rows are sorted, so their order does not matter.
    """
    taken, rows = {row.astype(float).tobytes() for row in x}, {}
    for i in np.random.default_rng(seed).permutation(len(unlabelled)):
        if (key := unlabelled[i].astype(float).tobytes()) not in taken:
            rows[key] = i
        if len(rows) == MAX_PILE:
            break
    return unlabelled[[rows[key] for key in sorted(rows)]]


class Anchors:
    """The examples `x` [n, features] and a `pile` [m, features], which `prior` will judge."""

    def __init__(self, x: np.ndarray, pile: np.ndarray, prior: PyTree) -> None:
        self._scaling = fit_scaling(np.concatenate([x, pile]))
        self._prior, self._room = jax.device_put(prior), _bucket(len(x), 64)
        sizes = (x, self._room), (pile, _bucket(len(pile), 128))
        rows = np.concatenate([_padded(self._inputs(part), size) for part, size in sizes])
        present = np.concatenate([np.arange(size) < len(part) for part, size in sizes])
        self._space, self._graph = _anchored(rows, present, self._room)
        self.folds = 5 if len(rows) > _MANY_ANCHORS else 20

    def solve(self, y: np.ndarray, classes: int) -> Solution:
        """For the examples' classes `y` [n]. One of class −1 joins the pile."""
        labels = _padded(
            (y[:, None] == np.arange(_bucket(classes, 8))).astype(np.float32), self._room
        )
        return Solution(self._space, *_infer(self._prior, self._graph, labels))

    def probabilities(self, parts: Sequence["OneLabel"], x: np.ndarray) -> list[np.ndarray]:
        """[m, classes + 1] from each of `parts` for `x` [m, features], as `_split` gives them."""

        def logs(rows: np.ndarray) -> jax.Array:
            view = _look(self._space, rows)
            each = [_logs(self._prior, part.solution, view) for part in parts]
            return jnp.concatenate(each, 1)

        ends = np.cumsum([part.solution.logs.shape[1] for part in parts])
        each = np.split(in_batches(logs, x, _ROWS_AT_ONCE, self._inputs), ends[:-1], 1)
        return [_split(own, part.classes) for own, part in zip(each, parts, strict=True)]

    def left_out(self, y: np.ndarray, classes: int, out: np.ndarray) -> np.ndarray:
        """The `probabilities` of the examples `out` [n or fewer], when they join the pile."""
        rows = np.flatnonzero(out)
        hidden = np.where(np.isin(np.arange(len(y)), rows), -1, y)
        return _split(np.asarray(self.solve(hidden, classes).logs)[rows], classes)

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        # The limit keeps the square of an outlier's length within float32.
        scaled = self._scaling(x).clip(-1e12, 1e12).astype(np.float32)
        return _padded(scaled.T, _bucket(x.shape[1], 128)).T


class OneLabel:
    """Gives each input one of the classes `y` [n], or none.

    Args:
        anchors: Whose first examples have the classes `y`, and whose others the classes `named`.
        y: From 0.
        named: [k]. These are never left out.
    """

    def __init__(self, anchors: Anchors, y: np.ndarray, named: np.ndarray) -> None:
        self._anchors, self._y, self._all = anchors, y, np.concatenate([y, named])
        self.classes = int(self._all.max()) + 1
        self.solution = anchors.solve(self._all, self.classes)

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """[1, m, classes + 1] for `x` [m, features]. The last is that of no class."""
        return self._anchors.probabilities([self], x)[0][None]

    def left_out(self, out: np.ndarray) -> np.ndarray:
        """[k, 1, classes + 1] for the k examples `out` [n], without their labels."""
        return self._anchors.left_out(self._all, self.classes, out)[:, None]

    @functools.cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """As `assessment.held_out` gives it."""
        return held_out(self._y, self.left_out, self._anchors.folds)


def _split(logs: np.ndarray, classes: int) -> np.ndarray:
    """The classes' probabilities, given that it is one of them, and then that it is none."""
    own = np.exp(np.float64(logs[:, :classes]) - logs[:, :classes].max(1, keepdims=True))
    return np.column_stack([own / own.sum(1, keepdims=True), np.exp(logs[:, -1])])


def _bucket(count: int, least: int) -> int:
    """`count`, rounded up to a multiple of `least`, or by up to an eighth."""
    step = max(least, 1 << max(count.bit_length() - 4, 0))
    return max(-(-count // step), 1) * step


def _padded(rows: np.ndarray, size: int) -> np.ndarray:
    return np.pad(rows, ((0, size - len(rows)), (0, 0)))
