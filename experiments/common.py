"""What the experiment scripts share: flags, the call to `train`, and writing results."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import chance
import jax
import numpy as np
import optax
import plugins
import tabulation
from absl import app, flags, logging
from tqdm import tqdm

import metalearn
from metalearn import InputError, Recipe, ops, training
from metalearn._io.cache import keep_compiled_programs
from metalearn._io.console import escape_unprintable
from metalearn.data import checksum
from metalearn.metrics import Estimate
from metalearn.training.sharding import split_cpu

FLAGS = flags.FLAGS

flags.DEFINE_string("workdir", None, "Where the run is kept. Default: runs/NAME/METHOD-SEED.")
flags.DEFINE_string("name", Path(sys.argv[0]).stem, "Names the default work directory.")
flags.DEFINE_integer("seed", 0, "Decides the initial weights and the training tasks.", 0)

flags.DEFINE_integer("steps", 10_000, "Meta-training steps. More extend a finished run.", 0)
flags.DEFINE_integer("batch_size", 32, "Tasks a step.", 1)
flags.DEFINE_integer("chunk_size", None, "Tasks computed at once. Default: the fastest.", 1)
flags.DEFINE_float("learning_rate", 1e-3, "AdamW's learning rate after warm-up.", 0)
flags.DEFINE_integer("decay_after", None, "From this step, the rate falls as 1 / step.", 1)
flags.DEFINE_float("weight_decay", 0, "AdamW's weight decay.", 0)
flags.DEFINE_integer("validate_every", 1000, "Steps between validations and checkpoints.", 1)

flags.DEFINE_integer("devices", None, "How many of this host's to use. Default: all that fit.", 1)
flags.DEFINE_string("coordinator", None, "Many hosts: process 0's HOST:PORT, or 'auto'.")
flags.DEFINE_integer("processes", None, "Many hosts: how many processes there are.", 1)
flags.DEFINE_integer("process_id", None, "Many hosts: this process's number, from 0.", 0)
flags.DEFINE_integer("host_timeout", 60, "Many hosts: seconds until a silent one is dead.", 10)

# Training tasks come from --seed. These are the same for every method and seed.
VALIDATION_SEED = 1_000_001
TEST_SEED = 1_000_002

_USER_ERRORS = InputError, OSError, ImportError, RuntimeError, FloatingPointError, flags.Error
_WARMUP_STEPS = 100
_BACKBONE_RATE = 0.02
"""Tuned layers learn at this share of the rate: a few times 1e-5, as is usual for transformers."""
_HARDWARE = "devices", "coordinator", "processes", "process_id", "host_timeout"
_MAY_CHANGE_ON_RESUME = {
    *_HARDWARE,
    *(
        "workdir",
        "name",
        "plugin",
        "defaults",
        "steps",
        "chunk_size",
        "validate_every",
        "test_tasks",
    ),
    *("eval_tasks", "data_dir", "cache_dir", "train_dirs", "eval_dirs", "baselines", "eval_splits"),
    *("eval_episodes", "also_without", "supervised_rates", "figures", "write_prior"),
}
_DEFAULTS: dict[str, Any] = {}
_verdict: chance.Verdict | None = None


def run(main: Callable[[], None], *, large_tasks: bool = False) -> None:
    """Parses the flags and calls `main`. Bad input ends with a message, not a traceback.

    With `large_tasks`, each core of a CPU trains on its own share of the batch.
    """

    def start(argv: list[str]) -> None:
        if len(argv) > 1:
            raise app.UsageError(f"Unexpected arguments: {' '.join(argv[1:])}")
        logging.set_verbosity(logging.WARNING)
        many_hosts = FLAGS.coordinator or FLAGS.processes or FLAGS.process_id is not None
        if not many_hosts:  # JAX needs their cache on a disk that they share.
            keep_compiled_programs()
        try:
            if many_hosts:
                address = None if FLAGS.coordinator == "auto" else FLAGS.coordinator
                training.join_hosts(
                    address, FLAGS.processes, FLAGS.process_id, timeout=FLAGS.host_timeout
                )
            elif large_tasks and FLAGS.devices is None:
                split_cpu(FLAGS.batch_size)
            devices()
            with _noting_divergence():
                main()
            if _verdict and not _verdict.above_chance:
                print(chance.last_warning(_verdict), file=sys.stderr, flush=True)
        except _USER_ERRORS as error:
            sys.exit("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
        except KeyboardInterrupt:
            print("Stopped. Run the same command to resume.", file=sys.stderr)
            sys.exit(130)

    escape_unprintable()
    _DEFAULTS.update({name: FLAGS[name].default for name in flag_values()})
    app.run(start)


@contextlib.contextmanager
def _noting_divergence() -> Iterator[None]:
    """Leaves a file by which a table tells a run that diverged from one that could not start."""
    try:
        yield
    except FloatingPointError as error:
        if jax.process_index() == 0:
            (workdir() / tabulation.DIVERGED).write_text(f"{error}\n", "utf-8")
        raise
    (workdir() / tabulation.DIVERGED).unlink(missing_ok=True)


def workdir() -> Path:
    run = f"{FLAGS.method}-{FLAGS.seed}" if "method" in FLAGS else FLAGS.seed
    return Path(FLAGS.workdir or f"runs/{FLAGS.name}/{run}").expanduser()


def devices() -> list[jax.Device] | None:
    if FLAGS.devices is None:
        return None
    if FLAGS.devices > (present := jax.local_device_count()):
        raise InputError(f"--devices={FLAGS.devices}, but JAX finds {present} on this host")
    each = (jax.local_devices(process) for process in range(jax.process_count()))
    return [device for own in each for device in own[: FLAGS.devices]]


def leave_hosts() -> None:
    """Ends every process but the first, which goes on alone to test and to write the results."""
    if jax.distributed.is_initialized():
        leader = jax.process_index() == 0
        jax.distributed.shutdown()
        if not leader:
            sys.exit()


def train(
    learner: metalearn.Learner,
    sampler: Callable[..., metalearn.Episode],
    validate: Callable[..., Mapping[str, float | Estimate]] | None,
    *,
    chance_level: chance.Chance | None = None,
    pictures: np.ndarray | None = None,
    recipe: Recipe | None = None,
    inputs: training.ModelInputs | None = None,
    params: Any = None,
    average: bool = True,
    **config: Any,
) -> Any:
    """Trains or resumes as the flags say, and returns the best params.

    Args:
        learner: As in `metalearn.train`, like `sampler`, `recipe`, `inputs`, `params`, `average`.
        validate: `params -> scores`, of which "loss" chooses the best params.
        chance_level: What each validation is compared with. A run that does not beat it warns.
        pictures: The pixels that the run reads. It resumes only on the same ones.
        config: Further values that a resumed run must share.
    """
    validations: dict[str, Mapping[str, float | Estimate]] = {}

    def checked_validate(params: Any) -> Mapping[str, float | Estimate]:
        assert validate is not None
        first = not validations
        if first and jax.process_index() == 0:  # Only now is the directory known to be this run's.
            _check_pictures(pictures)
            record_flags()
        scores = validations[checksum(params)] = validate(params)
        verdict = chance_level and chance.judge(chance_level, scores)
        if verdict and not first and not verdict.above_chance and jax.process_index() == 0:
            tqdm.write(chance.early_warning(verdict), sys.stderr)
        return scores

    # Flags at their defaults are left out, so that a run still resumes once new flags exist.
    skipped = {*_MAY_CHANGE_ON_RESUME, "seed", "batch_size"}
    skipped |= set(dataclasses.asdict(recipe)) if recipe else set()
    changed = {k: v for k, v in flag_values().items() if k not in skipped and v != _DEFAULTS[k]}
    if recipe and (source := plugins.checksum(recipe.method, FLAGS.plugin)):
        changed["plugin_checksum"] = source
    _, best = metalearn.train(
        learner,
        sampler,
        _optimizer(tunes_backbone=bool(recipe and recipe.tuned_layers)),
        steps=FLAGS.steps,
        batch_size=FLAGS.batch_size,
        chunk_size=FLAGS.chunk_size,
        devices=devices(),
        seed=FLAGS.seed,
        average=average,
        params=params,
        validate=checked_validate if validate else None,
        validate_every=FLAGS.validate_every,
        workdir=workdir(),
        recipe=recipe,
        inputs=inputs,
        config=changed | config,
    )
    leave_hosts()
    record_flags()
    if validate and chance_level:
        global _verdict
        _verdict = chance.judge(chance_level, validations.get(checksum(best)) or validate(best))
    return best


def _optimizer(*, tunes_backbone: bool) -> optax.GradientTransformation:
    """Clipped AdamW. Its rate ignores --steps, so a longer run begins with a shorter one."""

    def learning_rate(step: Any) -> Any:
        warmup = ((step + 1) / _WARMUP_STEPS).clip(max=1)
        decay = (FLAGS.decay_after / (step + 1)).clip(max=1) if FLAGS.decay_after else 1
        return FLAGS.learning_rate * warmup * decay

    steps = [
        optax.clip_by_global_norm(1.0),
        optax.adamw(learning_rate, weight_decay=FLAGS.weight_decay),
    ]
    if tunes_backbone:
        steps.append(optax.masked(optax.scale(_BACKBONE_RATE), lambda p: ops.select(p, "backbone")))
    return optax.chain(*steps)


def _check_pictures(pictures: np.ndarray | None) -> None:
    """Notes the checksum of `pictures`, and refuses if the run has trained on others."""
    if pictures is None:
        return
    file, digest = workdir() / "pictures.txt", checksum(pictures)
    started = any(workdir().glob("checkpoints/[0-9]*"))
    if started and file.exists() and file.read_text().strip() != digest:
        raise InputError(
            f"The run in {workdir()} was trained on other pictures than these, though their table "
            f"is the same. Use another --workdir. If they were only saved again, delete {file}."
        )
    file.write_text(digest + "\n")


def start_untrained() -> None:
    """Takes the work directory for a run that does not train, unless one that did is there."""
    leave_hosts()
    if (workdir() / "run.json").exists():
        raise InputError(f"{workdir()} holds a trained run. Use another --workdir.")
    workdir().mkdir(parents=True, exist_ok=True)
    record_flags()


def report(metrics: Mapping[str, Estimate | None], **more: Any) -> None:
    """Prints `metrics`, and writes them into the work directory."""
    write_metrics(metrics, **more)
    for name, value in metrics.items():
        if value is not None:
            print(f"{name:<28} {value}")


def write_metrics(metrics: Mapping[str, Estimate | None], **more: Any) -> None:
    def finite(value: float) -> float | None:
        return value if np.isfinite(value) else None

    record = {name: value and finite(value.mean) for name, value in metrics.items()}
    intervals = {name: value and finite(value.interval) for name, value in metrics.items()}
    size = {name: FLAGS[name].value for name in ("steps", "test_tasks") if name in FLAGS}
    learned = {
        "above_chance": _verdict and _verdict.above_chance,
        "validation": _verdict and _verdict.record(),
    }
    text = json.dumps({**record, "intervals": intervals, **learned, **size, **more}, indent=2)
    (workdir() / "metrics.json").write_text(text + "\n")


def record_flags() -> None:
    """Writes the flags into the work directory, as a flag file that repeats the run."""
    left_out = "defaults", *_HARDWARE
    lines = [FLAGS[name].serialize() for name in flag_values() if name not in left_out]
    (workdir() / "flags.cfg").write_text("\n".join(filter(None, lines)) + "\n", "utf-8")


def flag_values() -> dict[str, Any]:
    """The flags of the script and its helpers, without those of libraries."""
    modules = __name__, "methods", sys.argv[0]
    return {f.name: f.value for module in modules for f in FLAGS.get_flags_for_module(module)}
