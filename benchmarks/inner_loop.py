#!/usr/bin/env python3
"""Times the jitted inner loop and meta-step of built-in methods, or of your own.

Run it on an idle machine. `metalearn.training.time_learner` does the same for any learner and
sampler.
"""

import json
import os
import platform
import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import optax
from absl import app, flags, logging

import metalearn as ml
from metalearn import Episode, Examples, InputError, Recipe, data, training
from metalearn.recipes import settings_of

FLAGS = flags.FLAGS
flags.DEFINE_multi_string("plugin", [], "A Python file that calls metalearn.register.")
flags.DEFINE_list("methods", None, "Their names, or 'all'. Default: a plugin's, or MAML and VMAML.")
flags.DEFINE_string("only", "", "Run the rows whose names, such as omniglot/maml, contain this.")
flags.DEFINE_integer("tasks", None, "Tasks in a call. Default: 25 of points, or 8 of images.", 1)
flags.DEFINE_integer("inner_steps", None, "For the methods that take any. Default: their own.", 0)
flags.DEFINE_integer(
    "train_steps", 2000, "Before a method that rejects draws is timed on points.", 0
)
flags.DEFINE_float("seconds", 2.0, "How long to time each function, at five calls or more.", 0)
flags.DEFINE_string("output", None, "A JSON file for the results.")

_TWO_WAYS = ("protonet_info",)


def noise_images(ways: int, key: jax.Array) -> Episode:
    """5 support and 25 query images of Omniglot's size, with an unknown weak label."""
    x, y = jax.random.uniform(key, (30, 28, 28, 1)), jax.numpy.arange(30) % ways
    return Episode(Examples(x[:5], y[:5]), Examples(x[5:], y[5:]), jax.numpy.zeros(3))


def rows() -> list[tuple[str, str]]:
    """The problem and the method of each."""
    for file in FLAGS.plugin:
        path = Path(file).expanduser().resolve()
        sys.path.append(str(path.parent))
        runpy.run_path(str(path))
    own = [method for method in ml.registered() if method not in ml.METHODS]
    methods = FLAGS.methods or own or ["maml", "vmaml_info_star", "vmaml_info"]
    methods = ml.registered() if methods == ["all"] else methods
    if unknown := set(methods) - set(ml.registered()):
        raise InputError(f"There is no method {min(unknown)}. There are: {ml.registered()}")
    return [
        (problem, method)
        for problem, task in (("regression", "regression"), ("omniglot", "classification"))
        for method in methods
        if method in ml.registered(task) and FLAGS.only in f"{problem}/{method}"
    ]


def time_row(problem: str, method: str) -> training.Timings:
    images = problem == "omniglot"
    settings = settings_of(method, "classification" if images else "regression")
    # A method that weighs regions by the label takes only two ways.
    ways = 2 if method in _TWO_WAYS else 5
    wanted = {"ways": ways if images else None, "labels": 3, "inner_steps": FLAGS.inner_steps}
    given = {name: value for name, value in wanted.items() if value is not None}
    recipe = Recipe(method=method, **{n: v for n, v in given.items() if n in {*settings, "ways"}})
    points = data.function_episodes(shots=10, queries=10)
    sampler: Callable[[jax.Array], Episode] = partial(noise_images, ways) if images else points
    learner, params = recipe.build(), None
    if "max_tries" in settings and not images and FLAGS.train_steps:
        # An untrained classifier would reject the draws that a trained one accepts.
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(3e-3))
        _, params = ml.train(
            learner, sampler, optimizer, steps=FLAGS.train_steps, batch_size=25, progress=False
        )
    size = FLAGS.tasks or (8 if images else 25)
    return training.time_learner(
        learner, sampler, batch_size=size, params=params, seconds=FLAGS.seconds
    )


def main(argv: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    if argv[1:]:
        raise app.UsageError(f"Unexpected arguments: {' '.join(argv[1:])}")
    if not (chosen := rows()):
        raise app.UsageError(f"--only={FLAGS.only} leaves no row")
    device = jax.devices()[0].device_kind
    machine = f"{device}, {os.cpu_count()} {platform.machine()} cores, jax {jax.__version__}"
    print(f"{machine}. Medians with quartiles, and the programs' peak memory.\n")
    print("| Workload | Inner loop | Meta-step |\n| --- | --- | --- |")
    results = {}
    for row in chosen:
        name, timings = "/".join(row), time_row(*row)
        print(f"| {name} | {timings.inner_loop} | {timings.meta_step} |", flush=True)
        results[name] = {
            part: {
                "median_ms": 1000 * timing.seconds,
                "q1_ms": 1000 * timing.quartiles[0],
                "q3_ms": 1000 * timing.quartiles[1],
                "compile_s": timing.compile_seconds,
                "peak_bytes": timing.peak_bytes,
            }
            for part, timing in timings._asdict().items()
        }
    if FLAGS.output:
        Path(FLAGS.output).write_text(json.dumps({"machine": machine, **results}, indent=2))


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        app.run(main)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
