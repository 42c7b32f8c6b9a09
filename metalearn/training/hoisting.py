"""Compiling a function with its constants as arguments.

`jit` writes each Python float that a function uses into its program, so another learning rate or
KL weight is another program to JAX's cache. Here the function is traced, and then replayed with
those floats read from an argument. That needs nothing of the learner or the optimiser. Large arrays
that it closes over, such as frozen weights, become arguments in the same way.
"""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core, source_info_util
from jax.sharding import PartitionSpec

from metalearn._rewriting.jaxprs import once_for_each, opened, scan_counts

_LARGE = 2**16
"""The size from which an array that the function closes over becomes an argument too."""

Constants = tuple[dict[str, Any], list[Any]]
"""A vector of floats for each type, and the large arrays."""


def compile_hoisted(traced: jax.stages.Traced, arguments: Sequence[Any], **options: Any) -> Any:
    """Like `traced.lower().compile()`, which is the result's `func`, with its constants as `args`.

    The program does not depend on the values of the floats, apart from those of which the compiler
    makes use: exponents, whole divisors, −1, infinities, and 0 and 1 where they are no factor. The
    floats stay in it if JAX keeps no cache, since there is then nothing to gain.

    Args:
        traced: The function.
        arguments: Those on which it was traced, less any static ones.
        options: The compiler's.
    """
    function, constants = _hoisted(traced)
    if function is None:
        return functools.partial(traced.lower().compile(options or None))
    compiled = function.lower(constants, *arguments).compile(options or None)

    def placed(array: Any, sharding: Any) -> Any:
        if sharding is None or sharding.device_set == {jax.local_devices()[0]}:
            return jnp.asarray(array)
        return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)

    return functools.partial(
        compiled, jax.tree.map(placed, constants, compiled.input_shardings[0][0])
    )


def hoisting_jit(function: Callable[..., Any], static_argnames: Sequence[str] = ()) -> Any:
    """Like `jax.jit(function, static_argnames=...)`, with its constants as in `compile_hoisted`."""
    plain = jax.jit(function, static_argnames=static_argnames)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        hoisted, constants = _hoisted(plain.trace(*given.args))
        if hoisted is None:
            return plain(*given.args)
        names = [name for name in given.arguments if name not in static_argnames]
        return hoisted(constants, *(given.arguments[name] for name in names))

    return call


def _hoisted(traced: jax.stages.Traced) -> tuple[Any, Constants]:
    """A jitted `(constants, *arguments) -> results`, and the constants. Without any it is None."""
    with_floats = bool(jax.config.values["jax_compilation_cache_dir"])
    return _replayed(traced.jaxpr, jax.tree.structure(traced.out_info), with_floats)


@once_for_each
def _replayed(program: Any, results: Any, with_floats: bool) -> tuple[Any, Constants]:
    replay = _Replay(program, with_floats)

    @jax.jit
    def hoisted(constants: Constants, *arguments: Any) -> Any:
        return results.unflatten(replay.run(program, constants, *jax.tree.leaves(arguments)))

    vectors = {kind: np.array(values, jnp.dtype(kind)) for kind, values in replay.floats.items()}
    # JAX cannot say where the arguments lie of a program that closes over a mutable array.
    is_hoisted = (vectors or replay.arrays) and not replay.has_state
    return hoisted if is_hoisted else None, (vectors, replay.arrays)


class _Replay:
    """Finds the constants of a jaxpr, and runs it with others in their place."""

    def __init__(self, program: Any, with_floats: bool) -> None:
        self._with_floats = with_floats
        self.has_state = False
        self.floats: dict[str, list[float]] = {}
        self.arrays: list[Any] = []
        self._slots: dict[tuple[Any, ...], int] = {}
        self._float_at: dict[tuple[int, int], tuple[str, int]] = {}
        self._array_at: dict[int, int] = {}
        self._has_constants: dict[int, bool] = {}
        self._find(program)

    def _find(self, program: Any) -> bool:
        if id(program) not in self._has_constants:
            found = [self._take_array(array) for array in getattr(program, "consts", ())]
            works: dict[int, int] = {}  # Equal for values that come of the same operations.
            for equation in opened(program).eqns:
                operands = (_work(variable, works) for variable in equation.invars)
                work = hash((equation.primitive.name, *operands))
                works |= {id(result): hash((work, i)) for i, result in enumerate(equation.outvars)}
                found += [self._take_float(equation, i, work) for i in range(len(equation.invars))]
                found += map(self._find, _bodies(equation))
            self._has_constants[id(program)] = any(found)
        return self._has_constants[id(program)]

    def _take_array(self, array: Any) -> bool:
        if isinstance(array, jax.Ref):
            self.has_state = True
        elif np.size(array) >= _LARGE and id(array) not in self._array_at:
            self._array_at[id(array)] = len(self.arrays)
            self.arrays.append(array if isinstance(array, Array) else np.asarray(array))
        return id(array) in self._array_at

    def _take_float(self, equation: Any, position: int, work: int) -> bool:
        operand, place = equation.invars[position], (equation.primitive.name, position)
        if not self._with_floats or not _is_number(operand):
            return False
        if not jnp.issubdtype(operand.aval.dtype, jnp.floating):
            return False
        kind, value = operand.aval.dtype.name, float(operand.val)
        if (
            not math.isfinite(value)
            or value == -1
            or (value in (0, 1) and place[0] != "mul")
            or (place == ("div", 1) and value.is_integer())
            or place == ("pow", 1)
        ):
            return False
        # Repeated work reads one argument, so that the compiler still merges it. Floats that are
        # equal only by chance do not, or the program would depend on that.
        slot = work, position, kind, value.hex()
        if slot not in self._slots:
            self._slots[slot] = len(self.floats.setdefault(kind, []))
            self.floats[kind].append(value)
        self._float_at[id(equation), position] = kind, self._slots[slot]
        return True

    def run(self, program: Any, constants: Constants, *args: Any) -> list[Any]:
        jaxpr, (vectors, arrays) = opened(program), constants
        own = [
            arrays[self._array_at[id(array)]] if id(array) in self._array_at else array
            for array in getattr(program, "consts", ())
        ]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*own, *args], strict=True))
        number = functools.cache(lambda kind, i: lax.index_in_dim(vectors[kind], i, keepdims=False))

        def read(variable: Any) -> Any:
            return variable.val if isinstance(variable, core.Literal) else values[variable]

        for equation in jaxpr.eqns:
            slots = (self._float_at.get((id(equation), i)) for i in range(len(equation.invars)))
            operands = [
                number(*slot) if slot else read(variable)
                for slot, variable in zip(slots, equation.invars, strict=True)
            ]
            traceback, names = equation.source_info.traceback, equation.source_info.name_stack
            with source_info_util.user_context(traceback, name_stack=names), equation.ctx.manager:
                results = self._apply(equation, constants, operands)
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, constants: Constants, operands: list[Any]) -> Sequence[Any]:
        primitive, params, inner = equation.primitive, equation.params, list(_bodies(equation))
        if not any(self._has_constants[id(body)] for body in inner):
            results = primitive.bind(*operands, **primitive.get_bind_params(params))
            return results if primitive.multiple_results else [results]
        bodies = [functools.partial(self.run, body, constants) for body in inner]
        match primitive.name:
            case "cond":
                return lax.switch(operands[0], bodies, *operands[1:])
            case "scan":
                return _scan(bodies[0], equation, operands)
            case "while":
                first, second = params["cond_nconsts"], params["body_nconsts"]
                return lax.while_loop(
                    lambda carry: bodies[0](*operands[:first], *carry)[0],
                    lambda carry: bodies[1](*operands[first : first + second], *carry),
                    operands[first + second :],
                )
            case "shard_map":
                return jax.shard_map(
                    lambda *args: tuple(self.run(inner[0], *args)),
                    mesh=params["mesh"],
                    in_specs=(PartitionSpec(), *params["in_specs"]),
                    out_specs=tuple(params["out_specs"]),
                    check_vma=False,
                )(constants, *operands)
        return bodies[0](*operands)


def _is_number(operand: Any) -> bool:
    return isinstance(operand, core.Literal) and not np.shape(operand.val)


def _work(variable: Any, works: dict[int, int]) -> Any:
    return repr(variable.val) if _is_number(variable) else works.get(id(variable), id(variable))


def _bodies(equation: Any) -> Iterator[Any]:
    """The jaxprs inside `equation`, if `_Replay` can rebuild it. Any other keeps its constants."""
    params = equation.params
    match equation.primitive.name:
        case "jit" | "scan":
            yield params["jaxpr"]
        case "remat2" if params["prevent_cse"] is False:
            yield params["jaxpr"]
        case "shard_map" if not params["check_vma"] and len(params["mesh"].axis_names) == 1:
            yield params["jaxpr"]
        case "cond" if "branches_platforms" not in params:
            yield from params["branches"]
        case "while" if not params["cond_jaxpr"].out_avals[0].shape:  # `vmap` gives it lanes.
            yield from (params["cond_jaxpr"], params["body_jaxpr"])


def _scan(body: Callable[..., list[Any]], equation: Any, operands: list[Any]) -> list[Any]:
    fixed, carried = scan_counts(equation)

    def turn(carry: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        results = body(*operands[:fixed], *carry, *row)
        return results[:carried], results[carried:]

    options = {name: equation.params[name] for name in ("length", "reverse", "unroll")}
    start, rows = operands[fixed : fixed + carried], operands[fixed + carried :]
    carry, stacked = lax.scan(turn, start, rows, **options)
    return [*carry, *stacked]
