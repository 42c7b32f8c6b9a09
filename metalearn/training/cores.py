"""One program on all of a CPU's cores.

XLA has the cores share each operation, which gains little on the small ones of a task. So the
program is cut at each long loop of independent turns, be they tasks or the examples of one large
task. A thread for each core takes a fixed part of the turns, and the parts are joined in order.
"""

import concurrent.futures
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np
from jax import Array
from jax.extend import core

from metalearn._rewriting.jaxprs import once_for_each, variables
from metalearn.base import PyTree
from metalearn.training.hoisting import compile_hoisted
from metalearn.training.loops import Loop
from metalearn.training.work import WORTH_SHARING, equation_work


@dataclasses.dataclass(frozen=True)
class Program:
    """A compiled function, for arguments of the shapes and types that it was compiled for.

    Attributes:
        run: The function. Calling the program calls it.
        memory: The most bytes that its arguments, results and buffers take at once, as XLA plans.
    """

    run: Callable[..., Any]
    memory: int

    def __call__(self, *arguments: PyTree) -> Any:
        return self.run(*arguments)


def compile_on_cores(function: Callable[..., Any], *arguments: PyTree) -> Program:
    """Like `jax.jit(function).lower(*arguments).compile()`, but it keeps a CPU's cores busy.

    They share each loop that is worth it and whose turns are independent: those of `meta_step`,
    `map_tasks`, `in_chunks` and `lax.map`. The results differ from `jit`'s only by rounding, and
    are the same in every run on as many cores. On any other device it is `jit`.

    >>> double = compile_on_cores(lambda x: jax.lax.map(lambda row: 2 * row, x), np.ones(3, "f"))
    >>> double(np.float32([1, 2, 3])).tolist()
    [2.0, 4.0, 6.0]
    """
    return compile_traced(jax.jit(function).trace(*arguments), arguments)


def core_count() -> int:
    """The cores that this process may use, under its affinity and its container's quota."""
    return joblib.cpu_count()


def uses_threads(traced: jax.stages.Traced, arguments: PyTree) -> bool:
    """Whether `compile_traced` would share any of the work."""
    held = (leaf.devices() for leaf in jax.tree.leaves(arguments) if isinstance(leaf, Array))
    first = jax.devices()[0]
    here = first.platform == "cpu" and all(devices == {first} for devices in held)
    # Side effects, such as printing, would lose their order.
    pure = not traced.jaxpr.effects
    return here and pure and core_count() > 1 and any(map(_is_shared, traced.jaxpr.eqns))


def compile_traced(traced: jax.stages.Traced, arguments: PyTree) -> Program:
    """`compile_on_cores` for a function that is already `traced` on the tuple `arguments`."""
    if not uses_threads(traced, arguments):
        return _compiled(traced, arguments)
    inputs: Any = jax.tree.structure(arguments)
    outputs, flat = jax.tree.structure(traced.out_info), _remembered(traced.jaxpr)

    def run(*arguments: PyTree) -> Any:
        return jax.tree.unflatten(outputs, flat(*inputs.flatten_up_to(arguments)))

    return Program(run, flat.memory)


@once_for_each
def _remembered(closed: Any) -> Program:
    return _staged(closed, [True] * len(closed.jaxpr.outvars))


def _is_shared(equation: Any) -> bool:
    if equation.primitive.name == "jit":
        return any(map(_is_shared, equation.params["jaxpr"].eqns))
    loop = Loop.of(equation)
    return loop is not None and loop.length > 1 and equation_work(equation) >= WORTH_SHARING


class _Stage(NamedTuple):
    """A compiled stand-in for some equations, with the names that an equation has."""

    program: Program
    invars: list[Any]
    outvars: list[Any]


def _staged(closed: Any, used: Sequence[bool]) -> Program:
    """The `used` results of the jaxpr `closed`, by its shared equations and the runs between."""
    jaxpr, results = closed.jaxpr, list(itertools.compress(closed.jaxpr.outvars, used))
    needed, backwards = set(variables(results)), []
    for equation in reversed(jaxpr.eqns):
        if any(wanted := [variable in needed for variable in equation.outvars]):
            needed.update(variables(equation.invars))
            backwards += _shared(equation, wanted)[::-1] if _is_shared(equation) else [equation]

    stages: list[_Stage] = []
    for is_stage, run in itertools.groupby(backwards, lambda step: isinstance(step, _Stage)):
        later = {*variables(results), *(v for stage in stages for v in variables(stage.invars))}
        steps = list(run)[::-1]
        stages[:0] = steps if is_stage else [_between(jaxpr, steps, later)]
    constants = dict(zip(jaxpr.constvars, jax.device_put(closed.consts), strict=True))

    def run_stages(*arguments: Array) -> list[Array]:
        values = constants | dict(zip(jaxpr.invars, arguments, strict=True))

        def read(atom: Any) -> Array:
            literal = isinstance(atom, core.Literal)
            return (
                jax.device_put(np.asarray(atom.val, atom.aval.dtype)) if literal else values[atom]
            )

        for program, inputs, outputs in stages:
            values.update(zip(outputs, program(*map(read, inputs)), strict=True))
        return list(map(read, results))

    return Program(run_stages, max((stage.program.memory for stage in stages), default=0))


def _between(jaxpr: Any, equations: list[Any], later: set[Any]) -> _Stage:
    """Some of `jaxpr`'s `equations` as one program, which gives what is read `later`."""
    made = dict.fromkeys(variable for equation in equations for variable in equation.outvars)
    read = dict.fromkeys(v for equation in equations for v in variables(equation.invars))
    inputs, outputs = [v for v in read if v not in made], [v for v in made if v in later]
    part = jaxpr.replace(constvars=[], invars=inputs, outvars=outputs, eqns=equations)
    function, shapes = functools.partial(jax.core.eval_jaxpr, part, []), tuple(map(_shape, inputs))
    return _Stage(_compiled(jax.jit(function).trace(*shapes), shapes), inputs, outputs)


def _shared(equation: Any, used: Sequence[bool]) -> list[Any]:
    """A stage for the `used` results of a shared `equation`, and any equation that finishes it."""
    outputs = list(itertools.compress(equation.outvars, used))
    if (loop := Loop.of(equation)) is None:
        return [_Stage(_staged(equation.params["jaxpr"], used), equation.invars, outputs)]
    ranges = np.array_split(np.arange(loop.length, dtype=np.int32), min(core_count(), loop.length))
    bounds, turns = [(r[0], r[-1] + 1) for r in ranges], list(map(len, ranges))
    example = tuple(map(_shape, equation.invars)), *bounds[0]
    traced = jax.jit(functools.partial(loop.part, room=turns[0], used=used)).trace(*example)
    part = _compiled(traced, example, copies=len(turns))

    def run(*operands: Array) -> list[Array]:
        # JAX runs what one thread asks for in order, and what different threads ask for at once.
        def take(bound: tuple[np.int32, np.int32]) -> PyTree:
            return jax.block_until_ready(part(operands, *bound))

        others = _threads().map(take, bounds[1:])
        return jax.tree.leaves([take(bounds[0]), *others])

    # The parts are joined in the program that reads them, which saves a copy.
    first = equation.invars[loop.shared : loop.shared + loop.sums]
    joined = jax.jit(lambda first, parts: jax.tree.leaves(loop.joined(first, parts, turns)))
    joining = jax.make_jaxpr(joined)(list(map(_shape, first)), [traced.out_info] * len(turns))
    (call,), parts = joining.eqns, joining.jaxpr.invars[len(first) :]
    return [
        _Stage(Program(run, part.memory), equation.invars, parts),
        call.replace(invars=[*first, *parts], outvars=outputs),
    ]


@functools.cache
def _threads() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(core_count(), "metalearn-core")


def _shape(atom: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype, weak_type=atom.aval.weak_type)


def _compiled(traced: jax.stages.Traced, arguments: PyTree, copies: int = 1) -> Program:
    """`traced`, with the memory of so many `copies` that run at once on the same arguments."""
    # If every core has a copy, splitting each operation among them too only adds waiting.
    whole = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
    compiled = compile_hoisted(traced, arguments, **whole if copies == core_count() > 1 else {})
    sizes: Any = compiled.func.memory_analysis()
    own = sizes.output_size_in_bytes + sizes.temp_size_in_bytes
    return Program(compiled, sizes.argument_size_in_bytes + copies * own)
