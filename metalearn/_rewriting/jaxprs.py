"""Reading jaxprs, in a way that holds for every supported version of JAX."""

import copy
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jax.extend import core

_Result = TypeVar("_Result")


def once_for_each(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Remembers `function(program, *settings)` for as long as the jaxpr `program` lives.

    JAX gives a function's jaxpr again for the same shapes, and frees it with the function. The
    arrays that it closes over must go then too, so `function` gets a copy, which it may keep.
    """
    known: weakref.WeakKeyDictionary[Any, dict[Any, _Result]] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def remembered(program: Any, *settings: Any) -> _Result:
        results = known.setdefault(program, {})
        if settings not in results:
            results[settings] = function(copy.copy(program), *settings)
        return results[settings]

    return remembered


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
