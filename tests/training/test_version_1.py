"""A run that version 1 of the format wrote, and that every release must resume."""

import shutil
from pathlib import Path

import numpy as np
import optax

from metalearn import Episode, Examples, Learner, load, train

STORED = Path(__file__).with_name("run_v1")
ROWS = Examples(np.zeros(1), np.zeros(1))
LEARNER = Learner(
    lambda *_: {"w": np.float32([0, 1])}, None, None, lambda p, *_: (((p["w"] - 3) ** 2).sum(), {})
)


def run(steps, workdir, target):
    """`STORED` is `run(4, STORED, 1.5)`."""
    return train(
        LEARNER,
        lambda key: Episode(ROWS, ROWS),
        optax.adam(0.5),
        steps=steps,
        batch_size=1,
        validate=lambda params: {"loss": abs(params["w"][0] - target)},
        validate_every=2,
        average=True,
        config={"rate": 0.5},
        workdir=workdir,
        progress=False,
    ).params["w"]


def test_it_keeps_its_best_weights(tmp_path):
    stored = load(STORED, LEARNER).params["w"]
    assert 1 < stored[0] < 2
    assert np.array_equal(run(6, shutil.copytree(STORED, tmp_path / "run"), 1.5), stored)


def test_it_resumes_with_its_weights_average_and_optimiser_state(tmp_path):
    weights = average = np.float32([0, 1])
    optimizer = optax.adam(0.5)
    state = optimizer.init(weights)
    for t in range(1, 7):
        update, state = optimizer.update(2 * (weights - 3), state)
        weights = weights + update
        average = average + (weights - average) * 11 / (t + 10)
    resumed = run(6, shutil.copytree(STORED, tmp_path / "run"), float(average[0]))
    np.testing.assert_allclose(resumed, average, rtol=1e-5)
