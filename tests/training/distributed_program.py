"""Run by test_distributed.py: WORKDIR STEPS [COORDINATOR PROCESS_ID [FAULT]]."""

import os
import signal
import sys

import jax
import numpy as np
import optax
from jax.tree_util import Partial

from metalearn import Episode, Examples, Recipe, training
from metalearn.data.sampling.rows import row_reader

RECIPE = Recipe(method="vmaml_info", hidden=(4,), width=4, latent=2, inner_steps=2, inner_lr=0.1)


def draw(on_device, on_host, key):
    rows = jax.random.randint(key, (6,), 0, 50)
    x, y = on_device(rows), on_host(rows)
    return Episode(Examples(x[:3], y[:3]), Examples(x[3:], y[3:]), jax.nn.one_hot(rows[0] % 3, 3))


def run(workdir, steps, fault=None, **options):
    x, rows = np.linspace(-2, 2, 50, dtype=np.float32)[:, None], np.arange(50)
    sampler = Partial(draw, row_reader(x, rows, None), row_reader(np.sin(x), rows, 0))
    calls = []

    def validate(params):
        calls.append(float(optax.tree.norm(params)))
        if len(calls) == 3 and fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        return {"loss": -len(calls) - 10 * steps}  # The latest weights are the best.

    options = {"batch_size": 8, "chunk_size": 3, "validate_every": 2, **options}
    optimizer = optax.chain(optax.add_noise(1e-6, 0.5, key=0), optax.sgd(0.05, momentum=0.5))
    return training.train(
        RECIPE.build(),
        sampler,
        optimizer,
        steps=steps,
        validate=validate,
        workdir=workdir,
        recipe=RECIPE,
        progress=False,
        **options,
    ).params


if __name__ == "__main__":
    workdir, steps, *cluster = sys.argv[1:]
    if cluster:
        training.join_hosts(cluster[0], 2, int(cluster[1]), timeout=30)
    params = run(workdir, int(steps), *cluster[2:])
    print(f"norm {float(optax.tree.norm(params))!r}")
