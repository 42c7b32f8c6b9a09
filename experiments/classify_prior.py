#!/usr/bin/env python3
"""Meta-trains the prior that `transductive` and `metalearn classify` start from.

    experiments/classify_prior.py --cifar=DIR --omniglot=DIR --wbcatt=DIR --scientsbank=DIR

See docs/researchers/transductive.md.
"""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from jax import Array
from pile_sources import Source, blob_sources, image_sources, text_sources
from pile_tasks import Shape, draw_task
from tqdm import trange

from metalearn.learners.building.pile import inference, space

FLAGS = flags.FLAGS
flags.DEFINE_string("cifar", None, "CIFAR-100.", required=True)
flags.DEFINE_string("omniglot", None, "Omniglot.", required=True)
flags.DEFINE_string("wbcatt", None, "images.zip, attributes.csv and partition.csv.", required=True)
flags.DEFINE_string("scientsbank", None, "As convert_feedback.py writes it.", required=True)
flags.DEFINE_string("workdir", "runs/classify_prior", "For the features, and prior.json.")
flags.DEFINE_integer("steps", 1500, "Of Adam.", 1)
flags.DEFINE_integer("seed", 0, "Decides the tasks and the first weights.")

PLAN = {
    Shape(6, 48, 112): (4000, 12),
    Shape(20, 128, 384): (400, 2),
    Shape(64, 320, 960): (100, 0.3),
}
"""For each shape: how many tasks are drawn, and how many of them a step takes on average."""
LARGE_WEIGHT = 2
SHARES = {
    "CIFAR's classes": 4,
    "SciEntsBank's questions": 3,
    "SciEntsBank's grades": 3,
    "WBCAtt's attributes": 2,
    "Gaussians": 2,
}
"""How often these sources are drawn, where each other has 1."""


def cached(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    if not (file := Path(FLAGS.workdir, f"{name}.npy")).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, compute())
    return np.load(file)


@functools.partial(jax.jit, static_argnums=0)
def prepared(shape: Shape, x: Array, y: Array) -> Any:
    """All that does not depend on the params, so that it is computed once."""
    anchors = shape.examples + shape.pile
    task_space, graph = space.anchored(x[:anchors], y[:anchors] >= 0, shape.examples)
    labels = jax.nn.one_hot(y[: shape.examples], shape.ways)
    return graph, labels, space.look(task_space, x[anchors:]), y[shape.examples :]


def draw_tasks(
    sources: dict[str, list[Source]], shape: Shape, count: int, rng: np.random.Generator
) -> list[Any]:
    names, tasks = [name for name in sources for _ in range(SHARES.get(name, 1))], list[Any]()
    while len(tasks) < count:
        group = sources[rng.choice(names)]
        task = draw_task(group[rng.integers(len(group))], shape, rng)
        if task is not None and (task.y >= 0).sum() > shape.pile / 8:
            tasks.append(prepared(shape, *task))
    return tasks


@jax.jit
@jax.value_and_grad
def loss_and_gradient(params: Any, task: Any) -> Array:
    """The negative log likelihood of the pile's classes, and of the later rows'.

    A row of a large class weighs somewhat less, so that a small class is not given up.
    """
    graph, labels, later, y = task
    rule, logs = inference.infer(params, graph, labels)
    logs = jnp.concatenate([logs[len(labels) :], inference.log_probabilities(params, rule, later)])
    members = jax.nn.one_hot(y, logs.shape[1])
    weights = members / members.sum(0, keepdims=True).clip(1) ** 0.3
    return -(weights * logs).sum() / weights.sum()


def main(argv: list[str]) -> None:
    folders = FLAGS.cifar, FLAGS.omniglot, FLAGS.wbcatt, FLAGS.scientsbank
    cifar, omniglot, wbcatt, scientsbank = (Path(folder).expanduser() for folder in folders)
    sources = (
        image_sources(cifar, omniglot, wbcatt, cached)
        | text_sources(scientsbank, cached)
        | blob_sources()
    )
    rng = np.random.default_rng(FLAGS.seed)
    tasks = {shape: draw_tasks(sources, shape, count, rng) for shape, (count, _) in PLAN.items()}

    params = inference.untrained(jax.random.key(FLAGS.seed))
    rate = optax.warmup_cosine_decay_schedule(0, 0.015, FLAGS.steps // 20, FLAGS.steps)
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adamw(rate, weight_decay=0.02))

    @jax.jit
    def update(params: Any, state: Any, gradient: Any) -> Any:
        changes, state = optimizer.update(gradient, state, params)
        return optax.apply_updates(params, changes), state

    add, state, losses = jax.jit(optax.tree.add_scale), optimizer.init(params), []
    for _ in (bar := trange(FLAGS.steps, unit="step")):
        total = optax.tree.zeros_like(params)
        for shape, (count, each) in PLAN.items():
            for index in rng.integers(count, size=int(each + rng.random())):
                loss, gradient = loss_and_gradient(params, tasks[shape][index])
                total = add(total, (LARGE_WEIGHT if each < 4 else 1) / 16, gradient)
                losses.append(float(loss))
        params, state = update(params, state, total)
        bar.set_postfix(loss=np.mean(losses[-2000:]), refresh=False)

    numbers = jax.tree.map(lambda leaf: np.float64(leaf).round(4).tolist(), params)
    (file := Path(FLAGS.workdir, "prior.json")).write_text(json.dumps(numbers) + "\n", "utf-8")
    print(f"The loss on the last tasks is {np.mean(losses[-2000:]):.3f}. The prior is in {file}")


if __name__ == "__main__":
    app.run(main)
