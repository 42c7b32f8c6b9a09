"""How much a traced program computes, which decides how it is cut up for a CPU.

It is counted and not timed, so that a seed gives the same rounding in every run.
"""

import math
from typing import Any

import jax
from jax.extend import core

from metalearn._rewriting.convolution import multiplications
from metalearn._rewriting.jaxprs import is_program, opened

WORTH_SHARING = 50_000_000
"""The work from which a second core gains more than the handover costs: several milliseconds'."""

_PRODUCTS_A_NUMBER = 16
"""The multiplications of a matrix product that take as long as writing one number."""


def work(program: Any) -> int:
    """The numbers that the jaxpr `program` writes, with its products counted in that unit."""
    return sum(map(equation_work, opened(program).eqns))


def equation_work(equation: Any) -> int:
    """That of one equation. A `while` counts as one turn, and a choice as its longest branch."""
    if inner := list(filter(is_program, jax.tree.leaves(equation.params))):
        return equation.params.get("length", 1) * max(map(work, inner))
    written = sum(math.prod(getattr(v.aval, "shape", ())) for v in equation.outvars)
    return written + (written * _terms(equation) + multiplications(equation)) // _PRODUCTS_A_NUMBER


def _terms(equation: Any) -> int:
    """The products that are added up for each number of the result."""
    if equation.primitive is core.primitives.dot_general_p:
        (_, summed), _ = equation.params["dimension_numbers"]
    elif equation.primitive is core.primitives.conv_general_dilated_p:
        summed = equation.params["dimension_numbers"].rhs_spec[1:]
    else:
        return 0
    return math.prod(equation.invars[1].aval.shape[axis] for axis in summed)
