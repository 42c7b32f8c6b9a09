#!/usr/bin/env python3
"""Times the jitted inner loop and meta-step on a batch of tasks, with compile time apart.

Run it on an idle machine. The inner loop is `adapt` under `vmap`. The meta-step is the gradient
of `loss` and an Adam update. Neither includes sampling the tasks.
"""

import json
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from absl import app, flags
from flax import linen

import metalearn as ml
from metalearn import Episode, Examples, Learner, Recipe, data, nets, ops, training


class Workload(NamedTuple):
    learner: Learner
    sampler: Callable[[jax.Array], Episode]
    tasks: int
    chunk_size: int | None = None


class FlaxConvNet(linen.Module):
    """The network of the "omniglot" workloads, written with Flax's own layers."""

    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(4):
            x = linen.max_pool(linen.Conv(64, (3, 3))(x), (2, 2), (2, 2))
            x = linen.relu(linen.GroupNorm(1)(x))
        return linen.Dense(5)(x.reshape(len(x), -1))


def noise_images(key: jax.Array) -> Episode:
    """5-way 1-shot with 5 queries a class, at Omniglot's size."""
    x, y = jax.random.uniform(key, (30, 28, 28, 1)), jax.numpy.arange(30) % 5
    return Episode(Examples(x[:5], y[:5]), Examples(x[5:], y[5:]))


def workloads() -> dict[str, Workload]:
    points = data.function_episodes(shots=10, queries=10)
    convolutional = Recipe(method="maml", ways=5).build()
    obvious = ml.maml(ml.from_linen(FlaxConvNet()), ops.cross_entropy)
    return {
        "regression/maml": Workload(
            ml.maml(ml.from_linen(nets.MLP((40, 40, 1))), ops.squared_error), points, 25
        ),
        "regression/vmaml_info_star": Workload(
            Recipe(method="vmaml_info_star").build(), points, 25
        ),
        "regression/vmaml_info": Workload(Recipe(method="vmaml_info").build(), points, 25),
        "omniglot/maml": Workload(convolutional, noise_images, 8, chunk_size=8),
        "omniglot/maml_chunked": Workload(convolutional, noise_images, 8, chunk_size=1),
        "omniglot/maml_flax_conv": Workload(obvious, noise_images, 8, chunk_size=8),
    }


FLAGS = flags.FLAGS
flags.DEFINE_string("only", "", "Run the workloads whose names contain this.")
flags.DEFINE_float("seconds", 2.0, "How long to time each function, at five calls or more.", 0)
flags.DEFINE_string("output", None, "A JSON file for the results.")


def measure(function: Callable[..., Any], *arguments: Any) -> dict[str, float]:
    start = time.perf_counter()
    compiled = jax.jit(function).lower(*arguments).compile()
    compile_seconds = time.perf_counter() - start
    jax.block_until_ready(compiled(*arguments))
    times: list[float] = []
    end = time.perf_counter() + FLAGS.seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        jax.block_until_ready(compiled(*arguments))
        times.append(1000 * (time.perf_counter() - start))
    low, median, high = np.percentile(times, [25, 50, 75])
    return {"median_ms": median, "q1_ms": low, "q3_ms": high, "compile_s": compile_seconds}


def time_workload(workload: Workload) -> dict[str, dict[str, float]]:
    learner, key, optimizer = workload.learner, jax.random.key(0), optax.adam(1e-3)
    episodes = training.sample_tasks(workload.sampler, workload.tasks)
    params = jax.jit(learner.init)(key, jax.tree.map(lambda leaf: leaf[0], episodes))
    step = training.meta_step(learner, optimizer, chunk_size=workload.chunk_size)

    def inner_loop(params: Any, key: jax.Array, episodes: Episode) -> Any:
        tasks = jax.random.split(key, workload.tasks), episodes.support, episodes.side
        if workload.chunk_size == 1:
            return jax.lax.map(lambda task: learner.adapt(params, *task), tasks)
        return jax.vmap(learner.adapt, (None, 0, 0, 0))(params, *tasks)

    return {
        "inner_loop": measure(inner_loop, params, key, episodes),
        "meta_step": measure(step, params, optimizer.init(params), key, episodes),
    }


def main(argv: list[str]) -> None:
    chosen = {name: workload for name, workload in workloads().items() if FLAGS.only in name}
    if not chosen:
        raise app.UsageError(f"--only={FLAGS.only} matches none of: {', '.join(workloads())}")
    device = jax.devices()[0].device_kind
    machine = f"{device}, {os.cpu_count()} {platform.machine()} cores, jax {jax.__version__}"
    print(f"{machine}. Medians with quartiles.\n")
    print("| Workload | Inner loop, ms | Its compile, s | Meta-step, ms | Its compile, s |")
    print("| --- " * 5 + "|")
    results = {}
    for name, workload in chosen.items():
        results[name] = time_workload(workload)
        cell = "{median_ms:.2f} ({q1_ms:.2f}–{q3_ms:.2f}) | {compile_s:.1f}"
        print(
            f"| {name} | {' | '.join(map(cell.format_map, results[name].values()))} |", flush=True
        )
    if FLAGS.output:
        Path(FLAGS.output).write_text(json.dumps({"machine": machine, **results}, indent=2))


if __name__ == "__main__":
    app.run(main)
