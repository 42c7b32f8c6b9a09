"""Full disks, and samplers that cannot work."""

import errno
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

from metalearn import Episode, Examples, Learner, load, save, train

# Past a limit on the size of a file, a write fails as it does on a full disk.
FULL_DISK = """
import resource, sys
import jax, numpy as np, optax
from metalearn import Episode, Examples, Learner, load, train

noise = np.random.default_rng(0).random(50_000, np.float32)
learner = Learner(lambda *_: {"w": 0.0, "big": noise}, None, None, lambda p, *_: (-p["w"], {}))
rows = Examples(np.zeros(1), np.zeros(1))

def run(steps):
    options = dict(steps=steps, batch_size=1, workdir=sys.argv[1], progress=False)
    return train(learner, lambda key: Episode(rows, rows), optax.sgd(1.0), **options).params["w"]

run(2)
before = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
try:
    run(4)
except OSError as error:
    print(error.errno, error.filename, *error.__notes__)
resource.setrlimit(resource.RLIMIT_FSIZE, before)
print(load(sys.argv[1], learner).params["w"], run(5))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs setrlimit")
def test_a_full_disk_is_named_and_the_run_resumes(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", FULL_DISK, tmp_path], capture_output=True, text=True, timeout=200
    )
    assert ended.stdout.splitlines() == [
        f"{errno.EFBIG} {tmp_path / 'checkpoints/4'} The checkpoint of step 2 is kept.",
        "2.0 5.0",
    ], ended.stderr
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["2", "5"]


def briefly(learner, sampler):
    return train(learner, sampler, optax.sgd(0.1), steps=1, batch_size=1, progress=False)


def test_a_sampler_that_draws_with_numpy_is_refused(learner):
    rng = np.random.default_rng(0)

    def sampler(key):
        rows = Examples(rng.random((3, 2)), rng.random(3))
        return Episode(rows, rows)

    with pytest.raises(ValueError, match="ignores its key"):
        briefly(learner, sampler)


def test_a_sampler_that_indexes_a_numpy_array_is_told_what_to_use(learner):
    def sampler(key):
        rows = Examples(np.ones((9, 2))[jax.random.randint(key, 3, 0, 9)], np.ones(3))
        return Episode(rows, rows)

    with pytest.raises(jax.errors.TracerArrayConversionError, match=r"data\.class_episodes"):
        briefly(learner, sampler)


def test_a_constant_that_is_infinite_is_no_divergence(sampler):
    start = {"w": 0.0, "attention_mask": np.float32([0, -np.inf])}
    learner = Learner(lambda *_: start, None, None, lambda params, *_: (-params["w"], {}))
    assert briefly(learner, sampler).params["w"] == pytest.approx(0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="The limit is Linux's, of 4,095 characters")
def test_a_work_directory_is_refused_at_once_unless_its_checkpoints_paths_fit(sampler, tmp_path):
    learner = Learner(lambda *_: {"w": 0.0}, None, None, lambda params, *_: (-params["w"], {}))

    def run(length):
        workdir = (str(tmp_path) + 50 * "/".ljust(100, "a"))[: length - 1] + "z"
        options = {"steps": 1, "batch_size": 1, "workdir": workdir, "progress": False}
        return train(learner, sampler, optax.sgd(1.0), **options).params["w"]

    with pytest.raises(ValueError, match="Use a shorter path"):
        run(4095 - 140)
    assert run(4095 - 141) == 1


def test_a_model_file_with_damaged_bytes_loads_or_is_refused_by_name(learner, tmp_path):
    save(f"{tmp_path}/new/", {"layer": {"w": np.ones(3, np.float32)}, "n": np.int32(7)})
    file, rng = tmp_path / "new/model.msgpack", np.random.default_rng(0)
    whole, refusals = np.frombuffer(file.read_bytes(), np.uint8), []
    for _ in range(1000):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        file.write_bytes(damaged.tobytes())
        try:
            load(file, learner)
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 500
    assert all(str(file) in message for message in refusals)
