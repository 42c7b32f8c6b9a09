"""The loops of a traced program whose turns do not depend on one another, and parts of them."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

from metalearn._rewriting.jaxprs import scan_counts, variables

Part = tuple[list[Array], list[Array]]
"""What some of a loop's turns give: the sums, and the stacked results [turns, ...]."""


@dataclasses.dataclass(frozen=True)
class Loop:
    """A `lax.scan` that only adds to its carry, as `lax.map` and its gradient do.

    Attributes:
        body: The closed jaxpr of a turn.
        length: The number of turns.
        shared: How many operands, the first ones, are the same in each turn.
        sums: How many operands after those, and how many results, are carried.
    """

    body: Any
    length: int
    shared: int
    sums: int

    @classmethod
    def of(cls, equation: Any) -> Self | None:
        """The loop that `equation` is, or None if it is anything else."""
        if equation.primitive is not core.primitives.scan_p:
            return None
        body, (shared, sums) = equation.params["jaxpr"], scan_counts(equation)
        independent = _only_adds(body.jaxpr, body.jaxpr.invars[shared : shared + sums])
        return cls(body, equation.params["length"], shared, sums) if independent else None

    def part(
        self, operands: Sequence[Array], start: Array, stop: Array, room: int, used: Sequence[bool]
    ) -> Part:
        """Takes the turns from `start` [] to `stop` [], which are at most `room`.

        The stacks are [room, ...]. A result that is not `used` is None.
        """
        shared, stacked = operands[: self.shared], operands[self.shared + self.sums :]
        zeros = [jnp.zeros(aval.shape, aval.dtype) for aval in self.body.out_avals]

        def kept(results: Sequence[Array]) -> tuple[list[Any], list[Any]]:
            wanted = [x if needed else None for x, needed in zip(results, used, strict=True)]
            return wanted[: self.sums], wanted[self.sums :]

        def turn(index: Array, part: Part) -> Part:
            sums = [zero if x is None else x for x, zero in zip(part[0], zeros, strict=False)]
            own = [lax.dynamic_index_in_dim(x, index, keepdims=False) for x in stacked]
            sums, rows = kept(core.jaxpr_as_fun(self.body)(*shared, *sums, *own))
            put = functools.partial(lax.dynamic_update_index_in_dim, index=index - start, axis=0)
            return sums, jax.tree.map(put, part[1], rows)

        sums, rows = kept(zeros)
        stacks = jax.tree.map(lambda row: lax.empty((room, *row.shape), row.dtype), rows)
        return lax.fori_loop(start, stop, turn, (sums, stacks))

    def joined(
        self, first: Sequence[Array], parts: Sequence[Part], turns: Sequence[int]
    ) -> list[Array]:
        """The loop's results, from its `first` carry and its `parts` of so many `turns`."""
        sums, stacks = zip(*parts, strict=True)

        def total(first: Array, *terms: Array) -> Any:
            return None if terms[0] is None else sum(terms, first)

        def whole(*pieces: Array) -> Array:
            return jnp.concatenate([x[:n] for x, n in zip(pieces, turns, strict=True)])

        return [*map(total, first, *sums), *jax.tree.map(whole, *stacks)]


def _only_adds(body: Any, carried: Sequence[Any]) -> bool:
    """Whether each of `carried` reaches its own result through additions, and nothing else."""
    readers = collections.defaultdict(list)
    for equation in body.eqns:
        for variable in variables(equation.invars):
            readers[variable].append(equation)
    results = collections.Counter(variables(body.outvars))
    for variable, result in zip(carried, body.outvars, strict=False):
        while variable is not result:
            if results[variable] or len(readers[variable]) != 1:
                return False
            (equation,) = readers[variable]
            (total,) = equation.outvars[:1]
            adds = equation.primitive.name in ("add", "add_any")
            if not adds or total.aval.shape != variable.aval.shape:
                return False
            variable = total
        if readers[variable] or results[variable] != 1:
            return False
    return True
