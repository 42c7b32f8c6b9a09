import collections

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import PartitionSpec

import metalearn as ml
from metalearn import Episode, Examples, ops, training
from metalearn.training.hoisting import compile_hoisted, hoisting_jit


@pytest.fixture
def compilations(tmp_path):
    """Turns JAX's cache on, and gives a function that counts the programs that were not in it."""
    settings = {
        "jax_compilation_cache_dir": str(tmp_path / "programs"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before, events = {name: jax.config.values[name] for name in settings}, collections.Counter()

    def listen(event, **_):
        events[event] += 1

    def configure(values):
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    configure(settings)
    jax.monitoring.register_event_listener(listen)
    yield lambda: events.pop("/jax/compilation_cache/cache_misses", 0)
    jax.monitoring.unregister_event_listener(listen)
    configure(before)


def every_construct(rate):
    mesh = jax.make_mesh((1,), ("tasks",), (jax.sharding.AxisType.Auto,))

    def function(x, rows):
        def turn(total, row):
            total = lax.cond(row[0] > 0, lambda t: t * rate, lambda t: t - rate, total + row)
            return total, jax.nn.gelu(total)

        x, each = lax.scan(turn, x, rows, reverse=True)
        x = lax.while_loop(lambda x: x.max() < 40 * rate, lambda x: jnp.abs(x) + rate, x)
        x = jax.grad(jax.checkpoint(lambda x: jnp.sin(rate * x).sum(), prevent_cse=False))(x)
        spec = {"in_specs": PartitionSpec("tasks"), "out_specs": PartitionSpec()}
        x = jax.shard_map(
            lambda x: lax.psum(rate * x, "tasks"), mesh=mesh, check_vma=False, **spec
        )(x)
        return {"x": jax.jit(lambda x: x / rate)(x), "each": each, "narrow": rate * jnp.bfloat16(x)}

    return function


def test_numbers_in_any_construct_are_arguments_and_keep_their_effect(compilations):
    arguments = np.float32([0.5, -1]), np.float32([[1, 2], [-3, 4], [5, 6]])
    counts = []
    for rate in (0.3, 0.7):
        function = jax.jit(every_construct(rate))
        expected = function(*arguments)
        compilations()
        compiled = compile_hoisted(function.trace(*arguments), arguments)
        counts.append(compilations())
        for results in (compiled(*arguments), hoisting_jit(every_construct(rate))(*arguments)):
            chex.assert_trees_all_close(results, expected, rtol=1e-4)
            chex.assert_trees_all_equal_dtypes(results, expected)
    assert counts[0] > 0
    assert counts[1] == 0


def test_a_large_array_that_is_closed_over_stays_out_of_the_program():
    weights, x = np.arange(2**16, dtype=np.float32) % 7, np.ones(2**16, np.float32)
    traced = jax.jit(lambda x: jax.jit(lambda x: weights @ x)(x)).trace(x)
    compiled = compile_hoisted(traced, (x,))
    assert compiled(x) == weights.sum()
    assert compiled.func.memory_analysis().argument_size_in_bytes == 2 * weights.nbytes


@pytest.mark.parametrize("size", [1, 2**16])
def test_a_mutable_array_that_is_closed_over_is_read_at_each_call(compilations, size):
    weights = jax.new_ref(jnp.zeros(size))
    compiled = compile_hoisted(jax.jit(lambda x: 1.5 * x + weights[0]).trace(2.0), (2.0,))
    weights[0] = 4.0
    assert compiled(2.0) == 7


def line(key):
    x = jax.random.normal(key, (8, 1))
    return Episode(Examples(x[:4], x[0, 0] * x[:4]), Examples(x[4:], x[0, 0] * x[4:]))


def test_runs_that_differ_only_in_numbers_share_every_compilation(compilations, tmp_path):
    model = ml.Model(lambda key, x: {"w": jnp.ones((1, 1))}, lambda p, x, key=None: x @ p["w"])

    def run(seed, learning_rate, weight_decay, **numbers):
        learner = ml.platipus(model, ops.squared_error, inner_steps=2, **numbers)
        score, tasks = (
            training.query_score(learner, ops.squared_error),
            training.sample_tasks(line, 2),
        )
        _, params = ml.train(
            learner,
            line,
            optax.adamw(learning_rate, weight_decay=weight_decay),
            steps=2,
            batch_size=2,
            seed=seed,
            validate=lambda params: ml.evaluate(score, params, tasks),
            workdir=tmp_path / str(seed),
            progress=False,
        )
        return compilations(), np.asarray(params["model"]["w"]).item()

    first, slow = run(0, 0.001, 0.01, inner_lr=0.01, kl_weight=0.001)
    second, fast = run(1, 0.1, 0.1, inner_lr=0.1, kl_weight=1.0, scale=0.1, max_gradient=3.0)
    assert first >= 5
    assert second == 0
    # Each of Adam's first steps moves a weight by at most about the rate.
    assert abs(slow - 1) < 0.003 < 0.05 < abs(fast - 1)
