"""What the experiment scripts share: flags, the call to `train`, and writing results."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import chance
import hardware
import jax
import numpy as np
import optax
import plugins
import tabulation
from absl import app, flags, logging
from tqdm import tqdm

import metalearn
from metalearn import InputError, Recipe, ops, training
from metalearn.cli import prepare_process
from metalearn.data import checksum
from metalearn.metrics import Estimate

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

# Training tasks come from --seed. These are the same for every method and seed.
VALIDATION_SEED = 1_000_001
TEST_SEED = 1_000_002

_USER_ERRORS = InputError, OSError, ImportError, RuntimeError, FloatingPointError, flags.Error
_WARMUP_STEPS = 100
_BACKBONE_RATE = 0.02
"""Tuned layers learn at this share of the rate: a few times 1e-5, as is usual for transformers."""
_MAY_CHANGE = {"workdir", "name", "steps", "chunk_size", "validate_every"}
_UNRECORDED = {flag.name for flag in FLAGS.get_flags_for_module(hardware)}


def may_change(*names: str) -> None:
    """Declares flags that do not affect the weights, so that a run resumes with other values."""
    _MAY_CHANGE.update(names)


def unrecorded(*names: str) -> None:
    """Declares flags that are no part of what a run was, and so are not in its `flags.cfg`."""
    _UNRECORDED.update(names)


def run(
    main: Callable[[], None],
    *,
    define_more: Callable[[], None] = lambda: None,
) -> None:
    """Parses the flags and calls `main`. Bad input ends with a message, not a traceback.

    Args:
        main: The experiment.
        define_more: Defines flags that depend on the others' values. It may start JAX.
    """

    def start(unparsed: list[str]) -> None:
        logging.set_verbosity(logging.WARNING)
        # Many hosts would need their compiled programs on a disk that they share.
        prepare_process(keep_programs=not hardware.many_hosts())
        hardware.start()
        define_more()
        if extra := FLAGS(unparsed)[1:]:
            raise InputError(f"Unexpected arguments: {' '.join(extra)}")
        with _noting_divergence():
            main()

    try:
        app.run(start, flags_parser=lambda argv: FLAGS(argv, known_only=True))
    except _USER_ERRORS as error:
        sys.exit("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
    except KeyboardInterrupt:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        sys.exit(130)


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
) -> tuple[Any, chance.Verdict | None]:
    """Trains or resumes as the flags say, and returns the best params with their verdict.

    Args:
        learner: As in `metalearn.train`, like `sampler`, `recipe`, `inputs`, `params`, `average`.
        validate: `params -> scores`, of which "loss" chooses the best params.
        chance_level: What each validation is compared with.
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
    skipped = {
        *_MAY_CHANGE,
        *_UNRECORDED,
        "seed",
        "batch_size",
        *(recipe.stored() if recipe else ()),
    }
    changed = {
        flag.name: flag.value
        for flag in _own_flags()
        if flag.name not in skipped and flag.value != flag.default
    }
    if recipe and (source := plugins.checksum(recipe.method, FLAGS.plugin)):
        changed["plugin_checksum"] = source
    _, best = metalearn.train(
        learner,
        sampler,
        _optimizer(recipe),
        steps=FLAGS.steps,
        batch_size=FLAGS.batch_size,
        chunk_size=FLAGS.chunk_size,
        devices=hardware.devices(),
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
    hardware.leave_hosts()
    record_flags()
    if not (validate and chance_level):
        return best, None
    return best, chance.judge(chance_level, validations.get(checksum(best)) or validate(best))


def _optimizer(recipe: Recipe | None) -> optax.GradientTransformation:
    """Clipped AdamW. Its rate ignores --steps, so a longer run begins with a shorter one."""

    def learning_rate(step: Any) -> Any:
        warmup = ((step + 1) / _WARMUP_STEPS).clip(max=1)
        decay = (FLAGS.decay_after / (step + 1)).clip(max=1) if FLAGS.decay_after else 1
        return FLAGS.learning_rate * warmup * decay

    steps = [
        optax.clip_by_global_norm(1.0),
        optax.adamw(learning_rate, weight_decay=FLAGS.weight_decay),
    ]
    # Low-rank factors are new weights, and learn at the full rate.
    if recipe and (recipe.tune_features or (recipe.tuned_layers and not recipe.rank)):
        tuned = "^features/tuned" if recipe.tune_features else "backbone"
        steps.append(optax.masked(optax.scale(_BACKBONE_RATE), lambda p: ops.select(p, tuned)))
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
    hardware.leave_hosts()
    if (workdir() / "run.json").exists():
        raise InputError(f"{workdir()} holds a trained run. Use another --workdir.")
    workdir().mkdir(parents=True, exist_ok=True)
    record_flags()


def report(
    metrics: Mapping[str, Estimate | None], verdict: chance.Verdict | None, **more: Any
) -> None:
    """Prints `metrics`, and writes them into the work directory. One that is NaN ends the run."""
    write_metrics(metrics, verdict, **more)
    measured = {name: value for name, value in metrics.items() if value is not None}
    for name, value in measured.items():
        print(f"{name:<28} {value}")
    if lost := [name for name, value in measured.items() if not np.isfinite(value.mean)]:
        raise FloatingPointError(f"The test's {lost[0]} is not finite")


def write_metrics(
    metrics: Mapping[str, Estimate | None], verdict: chance.Verdict | None, **more: Any
) -> None:
    def finite(value: float) -> float | None:
        return value if np.isfinite(value) else None

    record = {name: value and finite(value.mean) for name, value in metrics.items()}
    intervals = {name: value and finite(value.interval) for name, value in metrics.items()}
    size = {name: FLAGS[name].value for name in ("steps", "batch_size")}
    learned = {
        "above_chance": verdict and verdict.above_chance,
        "validation": verdict and verdict.record(),
    }
    text = json.dumps({**record, "intervals": intervals, **learned, **size, **more}, indent=2)
    tabulation.write_scores(workdir(), metrics)
    (workdir() / "metrics.json").write_text(text + "\n")


def record_flags() -> None:
    """Writes the flags into the work directory, as a flag file that repeats the run."""
    lines = [flag.serialize() for flag in _own_flags() if flag.name not in _UNRECORDED]
    (workdir() / "flags.cfg").write_text("\n".join(filter(None, lines)) + "\n", "utf-8")


def _own_flags() -> Iterator[flags.Flag]:
    """The flags of the script and of the modules beside this one, without those of libraries."""
    for module, defined in FLAGS.flags_by_module_dict().items():
        file = getattr(sys.modules.get(module), "__file__", None)
        if module == sys.argv[0] or (file and Path(file).parent == Path(__file__).parent):
            yield from defined
