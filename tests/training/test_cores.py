import gc
import threading
import weakref

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

from metalearn import Model, evaluate, in_chunks, ops, train
from metalearn.training import (
    chunks,
    compile_on_cores,
    cores,
    map_tasks,
    query_score,
    sample_tasks,
    time_learner,
)
from metalearn.training.work import work

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU has cores.")
ROWS = np.random.default_rng(0).normal(size=(7, 3)).astype("f")


@pytest.fixture
def threads(monkeypatch):
    """Three cores that share any loop. Gives the threads that have taken a part."""
    seen, wait = set(), jax.block_until_ready
    monkeypatch.setattr(cores, "core_count", lambda: 3)
    for module in (cores, chunks):
        monkeypatch.setattr(module, "WORTH_SHARING", 1)
    monkeypatch.setattr(
        jax, "block_until_ready", lambda x: seen.add(threading.current_thread()) or wait(x)
    )
    return seen


def mapped(w, x):
    return lax.map(lambda row: {"a": jnp.sin(row @ w), "unused": row}, x)["a"], 2.0, x


def summed(w, x):
    return lax.scan(lambda total, row: (total + row * w + 1, row.sum()), w, x, reverse=True)


def gradient(w, x):
    return jax.grad(lambda w, x: jnp.square(jax.jit(mapped)(w, x * ROWS)[0]).sum(), (0, 1))(w, x)


def keyed(w, x):
    keys = lax.map(lambda i: jax.random.fold_in(jax.random.key(0), i), jnp.arange(2))
    return jax.random.key_data(keys), lax.scan(lambda n, _: (n + 2, None), 1, length=5)[0]


def one_large_task(w, x):
    model = in_chunks(Model(lambda key, x: w, lambda w, x, key=None: jnp.tanh(x @ w)), 2)
    return jax.value_and_grad(lambda w: model.apply(w, x).var())(w)


@pytest.mark.parametrize("function", [mapped, summed, gradient, keyed, one_large_task])
def test_independent_turns_are_shared_and_give_what_jit_gives(threads, function):
    program = compile_on_cores(function, ROWS[0], ROWS)
    found, expected = program(ROWS[1], -ROWS), jax.jit(function)(ROWS[1], -ROWS)
    chex.assert_trees_all_close(found, expected, rtol=1e-5, atol=1e-6)
    chex.assert_trees_all_equal_shapes_and_dtypes(found, expected)
    assert len(threads) > 1


@pytest.mark.parametrize(
    "turn",
    [
        lambda a, b, row: ((a * 0.5 + row, b), None),
        lambda a, b, row: ((a + row, b), a),
        lambda a, b, row: ((a + row, b + a), None),
        lambda a, b, row: ((b + row, a), None),
        lambda a, b, row: ((a + a, b), None),
        lambda a, b, row: ((row, b), None),
        lambda a, b, row: ((total := a + row, b), total),
        lambda a, b, row: ((a + row, b), jax.debug.callback(lambda row: None, row)),
    ],
)
def test_turns_that_depend_on_their_order_keep_it(threads, turn):
    def function(x):
        return lax.scan(lambda carry, row: turn(*carry, row), (x[0], x[1]), x)

    chex.assert_trees_all_equal(compile_on_cores(function, ROWS)(ROWS), jax.jit(function)(ROWS))
    assert not threads


def test_a_short_loop_is_not_worth_a_thread():
    arguments = ROWS[0], ROWS
    assert not cores.uses_threads(jax.jit(mapped).trace(*arguments), arguments)


def test_work_counts_products_and_turns():
    square = np.ones((32, 32), "f")
    once = work(jax.make_jaxpr(jnp.matmul)(square, square))
    assert once == 32**2 + 32**3 // 16
    assert work(jax.make_jaxpr(lambda x: lax.map(lambda x: x @ x, x))(np.stack([square] * 5))) == (
        5 * once
    )


@pytest.mark.parametrize("chunk_size", [None, 1, 3, 7, 50])
def test_map_tasks_is_vmap(threads, chunk_size):
    def function(task):
        return {"draw": jax.random.normal(task[0]) * task[1], "constant": 1}

    tasks = jax.random.split(jax.random.key(0), 7), ROWS
    program = compile_on_cores(lambda t: map_tasks(function, t, chunk_size=chunk_size), tasks)
    chex.assert_trees_all_close(program(tasks), jax.vmap(function)(tasks), rtol=1e-5)


def test_training_on_threads_repeats_resumes_and_agrees_with_one_core(
    learner, sampler, threads, monkeypatch, tmp_path
):
    def run(steps, **options):
        adam = optax.adam(0.1)
        return train(learner, sampler, adam, steps=steps, batch_size=5, progress=False, **options)

    whole = run(6).params
    assert len(threads) > 1
    run(3, workdir=tmp_path)
    chex.assert_trees_all_equal(run(6, workdir=tmp_path).params, whole)
    monkeypatch.setattr(cores, "core_count", lambda: 1)
    chex.assert_trees_all_close(run(6).params, whole, rtol=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_a_finished_run_frees_its_learners_arrays(learner, sampler, threads, monkeypatch, count):
    monkeypatch.setattr(cores, "core_count", lambda: count)

    def run(weights):
        def loss(*arguments):
            value, info = learner.loss(*arguments)
            return value + weights.sum(), info

        holder = learner._replace(loss=loss)
        train(holder, sampler, optax.sgd(0.1), steps=1, batch_size=3, progress=False)
        return weakref.ref(weights)

    held = run(jnp.zeros(2**16))
    for _ in range(3):  # Each of JAX's caches lets go once the one before it has.
        gc.collect()
    assert held() is None


def test_evaluation_on_threads_compiles_once_and_agrees_with_vmap(
    learner, sampler, threads, caplog
):
    key, tasks = jax.random.key(0), sample_tasks(sampler, 50)
    params, score = learner.init(key, sampler(key)), query_score(learner, ops.squared_error)
    expected = jax.vmap(score, (None, None, 0))(params, key, tasks)["loss"].mean()
    evaluate(score, params, tasks)
    with jax.log_compiles():
        assert evaluate(score, params, tasks)["loss"].mean == pytest.approx(float(expected), 1e-5)
    assert "Finished XLA compilation" not in caplog.text
    assert len(threads) > 1


def test_evaluation_can_be_debugged_in_jaxs_own_ways(threads):
    def score(scale, key, task):
        return {"log": jnp.log(float(scale) * task if jax.config.jax_disable_jit else task)}

    with jax.disable_jit():
        assert evaluate(score, jnp.array(0.5), np.full(3, 2.0))["log"].mean == 0
    with jax.debug_nans(), pytest.raises(FloatingPointError, match="in log"):
        evaluate(score, None, -np.ones(3))


def test_timings_have_ordered_quartiles_and_memory_that_follows_the_batch(learner, sampler):
    few, many = (time_learner(learner, sampler, batch_size=n, seconds=0) for n in (2, 2000))
    for small, large in zip(few, many, strict=True):
        assert 0 < small.quartiles[0] <= small.seconds <= small.quartiles[1]
        assert large.peak_bytes > 10 * small.peak_bytes
    assert str(few).startswith("Inner loop: ")
