"""Reading jaxprs, in a way that holds for every supported version of JAX."""

from collections.abc import Sequence
from typing import Any

from jax.extend import core


def is_program(value: Any) -> bool:
    """Whether `value`, a param of an equation, is a jaxpr."""
    return isinstance(value, core.Jaxpr | core.ClosedJaxpr)


def opened(program: Any) -> Any:
    """The jaxpr `program` without its constants' values, if it has any."""
    return getattr(program, "jaxpr", program)


def variables(atoms: Sequence[Any]) -> list[Any]:
    """The `atoms` that are not literals."""
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def scan_counts(equation: Any) -> tuple[int, int]:
    """How many operands of a `scan`, the first, every turn shares, and how many it then carries.

    JAX's versions spell these params differently. But only the other arrays have an axis of turns.
    """
    body = opened(equation.params["jaxpr"])

    def unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        shapes = ([getattr(atom.aval, "shape", ()) for atom in side] for side in (outer, inner))
        return sum(a == b for a, b in zip(*shapes, strict=True))

    carried = unstacked(equation.outvars, body.outvars)
    return unstacked(equation.invars, body.invars) - carried, carried
