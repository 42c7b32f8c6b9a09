import json
import logging
import shutil
import signal
import struct
import subprocess
import sys
import types

import chex
import filelock
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial
from tensorboardX.proto.event_pb2 import Event

from metalearn import Episode, Examples, Learner
from metalearn.ops import squared_error
from metalearn.training import (
    evaluate,
    fusion,
    load,
    loop,
    meta_step,
    query_score,
    sample_tasks,
    train,
)

# Its one weight rises by exactly 1 a step, so the weight that comes back names its step.
COUNTER = Learner(lambda *_: {"w": 0.0}, None, None, lambda params, *_: (-params["w"], {}))
GPU = types.SimpleNamespace(platform="gpu")
ROWS = Examples(np.zeros((1, 1)), np.zeros(1))


@pytest.fixture(params=["cpu", "gpu"])
def either_program(request, monkeypatch):
    if request.param == "gpu":
        monkeypatch.setattr(loop, "program_length", lambda *_: 1)


def constant(key):
    return Episode(ROWS, ROWS)


def count(learner=COUNTER, sampler=constant, optimizer=None, **options):
    options = {"batch_size": 1, "validate_every": 4, "progress": False, **options}
    return float(train(learner, sampler, optimizer or optax.sgd(1.0), **options).params["w"])


def exported(workdir):
    return float(load(workdir, COUNTER).params["w"])


def saved_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


def nearest(target):
    return lambda params: {"loss": abs(params["w"] - target)}


def scalars(workdir, tag):
    points = {}
    for file in sorted((workdir / "tensorboard").iterdir()):
        data = file.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            points.update((event.step, v.simple_value) for v in event.summary.value if v.tag == tag)
    return points


def test_training_lowers_the_validation_loss_and_a_seed_repeats_it(learner, sampler, identical):
    score, tasks, losses = query_score(learner, squared_error), sample_tasks(sampler, 8), []

    def validate(params):
        losses.append(evaluate(score, params, tasks))
        return losses[-1]

    options = {"steps": 60, "batch_size": 4, "validate": validate, "progress": False}
    first, again, other = (
        train(learner, sampler, optax.sgd(0.1), seed=seed, **options).params for seed in (0, 0, 1)
    )
    assert losses[1]["loss"].mean < losses[0]["loss"].mean / 20
    assert identical(first, again)
    assert not identical(first, other)


def test_ten_steps_and_ten_more_equal_twenty(learner, sampler, identical, tmp_path):
    def run(steps, **options):
        optimizer = optax.chain(optax.add_noise(0.01, 0.5, key=0), optax.adamw(0.1))
        options |= {"batch_size": 2, "validate_every": 8, "average": True, "progress": False}
        return train(learner, sampler, optimizer, steps=steps, **options).params

    run(10, workdir=tmp_path)
    resumed = run(20, workdir=tmp_path)
    assert identical(resumed, run(20))
    assert identical(resumed, load(tmp_path, learner).params)
    assert saved_steps(tmp_path) == [16, 20]


KILLABLE = """
import os, signal, sys
import jax, optax
from metalearn import Episode, Examples, Learner
from metalearn.training import train

def run(workdir, fatal_call=None):
    def sampler(key):
        rows = Examples(jax.random.normal(key, (3,)), jax.numpy.ones(3))
        return Episode(rows, rows)

    def loss(params, key, episode):
        return ((params["w"] - episode.query.x - jax.random.normal(key)) ** 2).sum(), {}

    calls = []

    def validate(params):
        calls.append(1)
        if len(calls) == fatal_call:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"loss": params["w"]}

    learner = Learner(lambda *_: {"w": 5.0}, None, None, loss)
    options = dict(steps=20, batch_size=2, validate_every=5, validate=validate, progress=False)
    return train(learner, sampler, optax.adam(0.1), workdir=workdir, **options).params, len(calls)

if __name__ == "__main__":
    run(sys.argv[1], fatal_call=4)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_resumes_bit_for_bit(identical, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLABLE, tmp_path], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr.decode()
    assert saved_steps(tmp_path) == [5, 10]
    script = {"__name__": "killable"}
    exec(KILLABLE, script)
    resumed, validations = script["run"](tmp_path)
    assert validations == 4  # The best weights', and those of steps 10, 15 and 20.
    assert identical(resumed, script["run"](None)[0])


@pytest.mark.usefixtures("either_program")
def test_one_trace_and_one_compilation_serve_any_remainder(caplog):
    traces = []
    learner = COUNTER._replace(loss=lambda *args: traces.append(1) or COUNTER.loss(*args))
    with jax.log_compiles():
        assert count(learner, steps=11, steps_per_call=3, batch_size=2, chunk_size=1) == 11
    assert len(traces) == 1
    assert caplog.text.count("Finished XLA compilation of jit(advance)") == 1


def test_a_gpus_program_has_no_branch_and_takes_the_cpus_steps(learner, sampler, monkeypatch):
    def run():
        return train(learner, sampler, optax.adam(0.1), steps=7, batch_size=2, progress=False)

    fused = run().params
    monkeypatch.setattr(loop, "program_length", lambda most, _: fusion.program_length(most, [GPU]))
    monkeypatch.setattr(fusion, "lax", None)
    chex.assert_trees_all_close(run().params, fused, rtol=1e-5)


def test_a_step_that_is_queued_behind_a_failed_one_does_not_count():
    optimizer, params = optax.sgd(1.0), {"w": 0.0}
    advance = fusion.fuse(meta_step(COUNTER, optimizer), 1, jax.devices()[:1])
    state = fusion.State(jnp.int32(3), params, optimizer.init(params), None)
    reached = (advance(state, Partial(constant), jax.random.key(0), stop, 1) for stop in (4, 5))
    assert [state.step for state, _ in reached] == [4, 3]


def test_a_samplers_arrays_are_arguments_not_constants():
    traced = []

    def sampler(table, key):
        traced.append(isinstance(table, jax.core.Tracer))
        return constant(key)

    count(sampler=Partial(sampler, np.zeros(9)), steps=1)
    assert set(traced) == {True}


def test_the_average_follows_its_formula_from_the_given_params():
    expected, seen = 100.0, []
    for t in range(1, 8):
        expected += (100 + t - expected) * 11 / (t + 10)

    def validate(params):
        seen.append(float(params["w"]))
        return {"loss": -seen[-1]}

    result = count(steps=7, average=True, params={"w": 100.0}, validate=validate)
    assert result == seen[-1] == pytest.approx(expected)


@pytest.mark.usefixtures("either_program")
def test_the_best_weights_are_returned_exported_and_resumed(tmp_path):
    options = {"workdir": tmp_path, "validate": nearest(5.25)}
    assert count(steps=5, **options) == exported(tmp_path) == 5
    assert count(steps=5, **options) == exported(tmp_path) == 5
    # A run of 14 steps validates at 4, 8, 12 and 14, and the stop at 5 must not change that.
    assert count(steps=14, **options) == exported(tmp_path) == 4
    assert scalars(tmp_path, "validation/loss")[12] == 6.75
    assert scalars(tmp_path, "train/loss") == {4: -1.5, 5: -4, 8: -6, 12: -9.5, 14: -12.5}


def test_a_run_with_no_finite_validation_fails_and_loses_nothing(tmp_path):
    with pytest.raises(FloatingPointError, match=r"never finite.*step 8 is kept"):
        count(steps=8, workdir=tmp_path, validate=lambda params: {"loss": np.nan})
    assert count(steps=8, workdir=tmp_path, validate=nearest(0)) == 8


def test_the_best_weights_are_judged_again_by_a_resumed_runs_validation(tmp_path):
    assert count(steps=8, workdir=tmp_path, validate=nearest(4)) == 4
    assert count(steps=16, workdir=tmp_path, validate=nearest(13)) == 12


def test_a_nan_validation_is_never_the_best(caplog):
    assert count(steps=8, validate=lambda p: {"loss": np.nan if p["w"] == 8 else 1}) == 4
    assert "validation loss at step 8 is nan" in caplog.text


@pytest.mark.parametrize(
    "poison",
    [lambda w: jnp.where(w >= 6, jnp.nan, 0), lambda w: 0 * jnp.sqrt(jnp.abs(w - 6))],
    ids=["loss", "gradient"],
)
@pytest.mark.usefixtures("either_program")
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, poison):
    learner = COUNTER._replace(loss=lambda params, *_: (poison(params["w"]) - params["w"], {}))
    with pytest.raises(FloatingPointError, match=r"at step 7\. The checkpoint of step 4 is kept"):
        count(learner, steps=20, workdir=tmp_path)
    assert saved_steps(tmp_path) == [4]
    assert exported(tmp_path) == 4


def test_a_run_that_saved_nothing_does_not_tie_up_its_directory(tmp_path):
    with pytest.raises(FloatingPointError, match=r"at step 1\. There is no checkpoint"):
        count(optimizer=optax.sgd(np.inf), steps=2, workdir=tmp_path, config={"rate": "huge"})
    assert count(steps=2, workdir=tmp_path, config={"rate": 1}) == 2


@pytest.fixture
def default_sigint():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("default_sigint")
def test_ctrl_c_saves_the_last_finished_step(tmp_path):
    def loss(params, *_):
        jax.debug.callback(lambda w: w == 5 and signal.raise_signal(signal.SIGINT), params["w"])
        return COUNTER.loss(params)

    with pytest.raises(KeyboardInterrupt):
        count(COUNTER._replace(loss=loss), steps=20, steps_per_call=1, workdir=tmp_path)
    assert saved_steps(tmp_path) == [4, 6]
    assert exported(tmp_path) == 6
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.usefixtures("default_sigint")
def test_a_validation_cut_off_by_a_second_ctrl_c_is_made_up_on_resuming(tmp_path):
    def impatient(params):
        if params["w"] == 8:
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        return nearest(8)(params)

    with pytest.raises(KeyboardInterrupt):
        count(steps=12, workdir=tmp_path, validate=impatient)
    assert (saved_steps(tmp_path), exported(tmp_path)) == ([4, 8], 4)
    assert count(steps=12, workdir=tmp_path, validate=nearest(8)) == 8


def test_the_bar_is_all_that_a_run_prints(tmp_path, caplog, capsys):
    with caplog.at_level(logging.INFO, logger="absl"):
        count(steps=2, workdir=tmp_path, progress=True)
    assert [record.getMessage() for record in caplog.records] == []
    assert "2/2" in capsys.readouterr().err


CONFIG = {"rate": 1.0, "widths": (8, 8)}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    count(steps=6, workdir=directory, config=CONFIG)
    return directory


@pytest.fixture
def workdir(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def resume(workdir, **options):
    return count(**{"steps": 9, "workdir": workdir, "config": CONFIG, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"config": {**CONFIG, "rate": 2.0, "new": 1}, "seed": 3, "batch_size": 2},
            r"(?s)another configuration.*batch_size: stored 1, given 2\n  config.new: stored "
            r"nothing, given 1\n  config.rate: stored 1.0, given 2.0\n  seed: stored 0, given 3$",
        ),
        ({"params": {"w": 0.0, "v": np.ones(2)}}, r"params/v: stored nothing, given 'float32\[2"),
        ({"optimizer": optax.adam(1.0)}, r"(?s)optimiser state of other shapes.*opt_state/0/mu/w"),
        ({"steps": 5}, "at step 6, past steps=5"),
        ({"config": {"rate": object()}}, "must be JSON-able"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(workdir, options, message):
    def contents():
        files = (path for path in workdir.rglob("*") if path.is_file() and path.name != ".lock")
        return {path: path.read_bytes() for path in files}

    before = contents()
    with pytest.raises(ValueError, match=message):
        resume(workdir, **options)
    assert contents() == before


def test_a_newer_damaged_or_missing_record_is_refused(workdir):
    file = workdir / "run.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "version": 3}))
    with pytest.raises(ValueError, match="version 3, which is newer"):
        resume(workdir)
    file.write_text(json.dumps({"format": "metalearn run", "version": 2, "settings": 1}))
    with pytest.raises(ValueError, match=r"run\.json is damaged: settings is 1"):
        resume(workdir)
    file.write_text("{")
    with pytest.raises(ValueError, match=r"run\.json is damaged"):
        resume(workdir)
    file.unlink()
    with pytest.raises(ValueError, match=r"checkpoints but no run\.json"):
        resume(workdir)


@pytest.mark.parametrize("pattern", ["*", "d/*"])
def test_a_truncated_checkpoint_is_refused_and_the_advice_works(workdir, pattern):
    for path in filter(lambda path: path.is_file(), (workdir / "checkpoints/6").rglob(pattern)):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=r"checkpoints.6 is damaged"):
        resume(workdir)
    shutil.rmtree(workdir / "checkpoints/6")
    assert resume(workdir) == 9


def test_a_directory_in_use_is_refused(workdir):
    with filelock.FileLock(workdir / ".lock"), pytest.raises(RuntimeError, match="Another run"):
        resume(workdir)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (Examples(np.zeros((4, 2)), np.zeros(5)), r"query set: x has shape \(4, 2\), but y has 5"),
        (
            Examples(np.zeros((4, 3)), np.zeros(4)),
            r"Support and query differ.*query/x float32\[4, 3",
        ),
    ],
)
def test_mismatched_shapes_are_refused_before_anything_is_written(
    learner, sampler, tmp_path, query, message
):
    with pytest.raises(ValueError, match=message):
        count(learner, lambda k: sampler(k)._replace(query=query), steps=1, workdir=tmp_path / "a")
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps must be a positive integer"),
        ({"steps": 1e3}, "steps must be a positive integer"),
        ({"sampler": lambda key: (ROWS, ROWS)}, "must return an Episode"),
        ({"validate": lambda params: {"accuracy": 1}}, 'a "loss" entry'),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        count(**{"steps": 1, **options})
