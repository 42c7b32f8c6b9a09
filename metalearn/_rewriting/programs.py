"""Tracing a function, replacing some of its equations, and running the result.

Each value carries a mark, an integer that a rule may use to tell where the value came from. The
arguments have `INPUT`, and whatever the function closes over has `CONSTANT`.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core, linear_util

from metalearn._rewriting.jaxprs import is_program, once_for_each, opened

CONSTANT, INPUT = range(2)

Marks = tuple[int, ...]
Rule = Callable[[Any, Marks], tuple[list[Any] | None, int]]
"""From an equation and its operands' marks, to its replacement (or None) and its results' mark."""


def rewrite(rule: Rule, function: Callable[..., Any], *arguments: Any) -> tuple[Any, bool]:
    """`function(*arguments)` under the `rule`, and whether that replaced anything.

    The rule reaches into calls, loops, branches and custom derivatives.
    """
    others = []

    def arrays(*arguments: Any) -> list[Any]:
        """The traced outputs. Any others, such as strings, go round the program."""
        leaves, tree = jax.tree.flatten(function(*arguments))
        others.extend([tree, [None if _is_traced(leaf) else leaf for leaf in leaves]])
        return list(filter(_is_traced, leaves))

    traced, given = jax.make_jaxpr(arrays)(*arguments), jax.tree.leaves(arguments)
    new, _ = _rewritten(traced, rule, (INPUT,) * len(given))
    results, (tree, leaves) = iter(core.jaxpr_as_fun(new or traced)(*given)), others
    leaves = [next(results) if leaf is None else leaf for leaf in leaves]
    return tree.unflatten(leaves), new is not None


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


@once_for_each  # JAX's own caches go by identity.
def _rewritten(program: Any, rule: Rule, given: Marks) -> tuple[Any, Marks]:
    """The jaxpr `program` rewritten, or None, and its outputs' marks. `given` ends with inputs'."""
    jaxpr = opened(program)
    marks, equations, new = dict(zip(jaxpr.invars[::-1], given[::-1], strict=False)), [], None

    def read(variable: Any) -> int:
        return CONSTANT if isinstance(variable, core.Literal) else marks.get(variable, CONSTANT)

    for equation in jaxpr.eqns:
        replacement, outs = _replaced(rule, equation, tuple(map(read, equation.invars)))
        equations += replacement
        marks.update(zip(equation.outvars, outs, strict=True))
    if equations != list(jaxpr.eqns):
        new = jaxpr.replace(eqns=equations)
        new = new if jaxpr is program else program.replace(jaxpr=new)
    return new, tuple(map(read, jaxpr.outvars))


def _replaced(rule: Rule, equation: Any, ins: Marks) -> tuple[list[Any], Marks]:
    """What replaces `equation`, whose operands have the marks `ins`, and its results' marks."""
    replacement, mark = rule(equation, ins)
    outs, inner = (mark,) * len(equation.outvars), []
    if replacement is not None:
        return replacement, outs

    def visit(value: Any) -> Any:
        if type(value) is tuple:  # The branches of a condition.
            return tuple(map(visit, value))
        if not is_program(value):
            return value
        inner.append(result := _rewritten(value, rule, ins))
        return result[0] or value

    params = {name: visit(value) for name, value in equation.params.items()}
    results = [marks for _, marks in inner if len(marks) == len(outs)]
    outs = tuple(map(max, zip(*results or [outs], strict=True)))
    if not any(new for new, _ in inner):
        return [equation], outs
    return [equation.replace(params=params | _derivatives(rule, params, mark))], outs


def _derivatives(rule: Rule, params: dict[str, Any], mark: int) -> dict[str, Any]:
    """The `params` that hold a custom derivative, under the `rule`. JAX traces them on demand."""

    def traced(original: Any, *zeros: bool) -> tuple[Any, ...]:
        jaxpr, *rest = original.call_wrapped(*zeros)
        return _rewritten(jaxpr, rule, (mark,) * len(jaxpr.invars))[0] or jaxpr, *rest

    def called(original: Any, *arguments: Any) -> Any:
        return rewrite(rule, lambda: original.call_wrapped(*arguments))[0]

    kinds = {"jvp_jaxpr_fun": traced, "fwd_jaxpr_thunk": traced, "bwd": called}
    return {
        name: linear_util.wrap_init(functools.partial(kinds[name], old), debug_info=old.debug_info)
        for name, old in params.items()
        if name in kinds
    }
