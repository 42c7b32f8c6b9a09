"""What the experiment scripts share: flags, the call to `train`, and writing results."""

import dataclasses
import fnmatch
import json
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import platformdirs
from absl import app, flags, logging

import metalearn
from metalearn.metrics import Estimate
from metalearn.recipes import METHODS, Recipe

FLAGS = flags.FLAGS

flags.DEFINE_enum("method", "vmaml_info", METHODS, "The learner.")
flags.DEFINE_string("workdir", None, "Where the run is kept. Default: runs/NAME/METHOD-SEED.")
flags.DEFINE_string("name", Path(sys.argv[0]).stem, "Names the default work directory.")
flags.DEFINE_integer("seed", 0, "Decides the initial weights and the training tasks.", 0)
flags.DEFINE_multi_string(
    "defaults",
    [],
    "METHODS:FLAG=VALUE ..., as in 'vmaml*:latent=4 inner_lr=0.1'. Sets the defaults of flags "
    "for the methods that match, so that one flag file can hold each method's tuning.",
)

flags.DEFINE_integer("steps", 10_000, "Meta-training steps. More extend a finished run.", 1)
flags.DEFINE_integer("batch_size", 32, "Tasks a step.", 1)
flags.DEFINE_integer("chunk_size", None, "Tasks computed at once. 1 suits images on a CPU.", 1)
flags.DEFINE_float("learning_rate", 1e-3, "AdamW's learning rate after warm-up.", 0)
flags.DEFINE_integer("decay_after", None, "From this step, the rate falls as 1 / step.", 1)
flags.DEFINE_float("weight_decay", 0, "AdamW's weight decay.", 0)
flags.DEFINE_integer("validate_every", 1000, "Steps between validations and checkpoints.", 1)
flags.DEFINE_integer("validation_tasks", 100, "Tasks that choose the best checkpoint.", 2)
flags.DEFINE_integer("test_tasks", 300, "Tasks in the final evaluation.", 2)

flags.DEFINE_float("inner_lr", Recipe.inner_lr, "The size of an inner gradient step.", 0)
flags.DEFINE_integer("inner_steps", Recipe.inner_steps, "The number of inner steps.", 0)
flags.DEFINE_bool("first_order", Recipe.first_order, "Drop second derivatives.")
flags.DEFINE_string(
    "adapted", Recipe.adapted, "MAML, PLATIPUS: a pattern for the weights to adapt."
)
flags.DEFINE_bool("learn_inner_lr", Recipe.learn_inner_lr, "MAML: learn the step sizes.")
flags.DEFINE_integer("latent", Recipe.latent, "The size of the latent.", 1)
flags.DEFINE_integer("width", Recipe.width, "The width of the task encoder.", 2)
flags.DEFINE_float("kl_weight", Recipe.kl_weight, "β, the weight of the KL term.", 0)
flags.DEFINE_float("classifier_weight", Recipe.classifier_weight, "The latent classifier's.", 0)
flags.DEFINE_float("label_dropout", Recipe.label_dropout, "How often the label is hidden.", 0, 1)
flags.DEFINE_integer("max_tries", Recipe.max_tries, "The cap on rejection sampling.", 1)
flags.DEFINE_integer("components", Recipe.components, "Mixture VMAML: the Gaussians.", 1)
flags.DEFINE_float("temperature", Recipe.temperature, "Mixture VMAML: of its samples.", 0)
flags.DEFINE_float("fit_weight", Recipe.fit_weight, "Mixture VMAML: favour fitting samples.", 0)
flags.DEFINE_float("skip", Recipe.skip, "VMAML: the generator's direct path from the latent.", 0)
flags.DEFINE_float("latent_lr", Recipe.latent_lr, "LEO: the first latent step size.", 0)
flags.DEFINE_integer("latent_steps", Recipe.latent_steps, "LEO: the latent steps.", 0)

# Training tasks come from --seed. These are the same for every method and seed.
VALIDATION_SEED = 1_000_001
TEST_SEED = 1_000_002

_USER_ERRORS = ValueError, OSError, ImportError, RuntimeError, FloatingPointError, flags.Error
_WARMUP_STEPS = 100
_MAY_CHANGE_ON_RESUME = {
    *("workdir", "name", "defaults", "steps", "chunk_size", "validate_every", "test_tasks"),
    *("eval_tasks", "data_dir", "cache_dir"),
}


def define_image_flags(image_size: int) -> None:
    flags.DEFINE_string("data_dir", None, "The data set's folder or archive.")
    flags.DEFINE_string("cache_dir", None, "For decoded images. Default: the user's cache.")
    flags.DEFINE_integer("image_size", image_size, "The side of the images in pixels.", 1)
    flags.DEFINE_list("channels", "64,64,64,64", "The widths of the convolutional blocks.")
    flags.DEFINE_bool("strided", False, "Halve the image by stride rather than by max pooling.")
    flags.DEFINE_integer("features", None, "The features' width. Default: the last block's.", 1)


def run(main: Callable[[], None]) -> None:
    """Parses the flags and calls `main`. Bad input ends with a message, not a traceback."""

    def start(argv: list[str]) -> None:
        if len(argv) > 1:
            raise app.UsageError(f"Unexpected arguments: {' '.join(argv[1:])}")
        logging.set_verbosity(logging.WARNING)
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            cache = os.environ.get("METALEARN_CACHE") or platformdirs.user_cache_dir("metalearn")
            jax.config.update("jax_compilation_cache_dir", str(Path(cache) / "compiled"))
        try:
            _apply_defaults()
            main()
        except _USER_ERRORS as error:
            sys.exit("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
        except KeyboardInterrupt:
            print("Stopped. Run the same command to resume.", file=sys.stderr)
            sys.exit(130)

    app.run(start)


def workdir() -> Path:
    return Path(FLAGS.workdir or f"runs/{FLAGS.name}/{FLAGS.method}-{FLAGS.seed}").expanduser()


def recipe(**fields: Any) -> Recipe:
    """The recipe of the flags that share a field's name, and of `fields`."""
    names = {field.name for field in dataclasses.fields(Recipe)}
    return Recipe(**{k: v for k, v in _flag_values().items() if k in names} | fields)


def train(
    recipe: Recipe,
    learner: metalearn.Learner,
    sampler: Callable[..., metalearn.Episode],
    validate: Callable[..., Mapping[str, float | Estimate]],
    **config: Any,
) -> Any:
    """Trains or resumes as the flags say, and returns the best params.

    The learning rate does not depend on --steps, so a longer run begins with a shorter one.
    """

    def learning_rate(step: Any) -> Any:
        warmup = ((step + 1) / _WARMUP_STEPS).clip(max=1)
        decay = (FLAGS.decay_after / (step + 1)).clip(max=1) if FLAGS.decay_after else 1
        return FLAGS.learning_rate * warmup * decay

    def record_and_validate(params: Any) -> Mapping[str, float | Estimate]:
        """The first validation comes once the work directory is known to be this run's."""
        lines = [FLAGS[name].serialize() for name in _flag_values() if name != "defaults"]
        (workdir() / "flags.cfg").write_text("\n".join(filter(None, lines)) + "\n")
        return validate(params)

    fixed = _MAY_CHANGE_ON_RESUME | set(dataclasses.asdict(recipe)) | {"seed", "batch_size"}
    return metalearn.train(
        learner,
        sampler,
        optax.chain(
            optax.clip_by_global_norm(1.0),
            optax.adamw(learning_rate, weight_decay=FLAGS.weight_decay),
        ),
        steps=FLAGS.steps,
        batch_size=FLAGS.batch_size,
        chunk_size=FLAGS.chunk_size,
        seed=FLAGS.seed,
        average=True,
        validate=record_and_validate,
        validate_every=FLAGS.validate_every,
        workdir=workdir(),
        recipe=recipe,
        config={k: v for k, v in _flag_values().items() if k not in fixed} | config,
    ).params


def report(metrics: Mapping[str, Estimate | None], **more: Any) -> None:
    """Prints `metrics`, and writes them into the work directory."""

    def finite(value: float) -> float | None:
        return value if np.isfinite(value) else None

    record = {name: value and finite(value.mean) for name, value in metrics.items()}
    intervals = {name: value and finite(value.interval) for name, value in metrics.items()}
    size = {"steps": FLAGS.steps, "test_tasks": FLAGS.test_tasks}
    text = json.dumps({**record, "intervals": intervals, **size, **more}, indent=2)
    (workdir() / "metrics.json").write_text(text + "\n")
    for name, value in metrics.items():
        if value is not None:
            print(f"{name:<28} {value}")


def _flag_values() -> dict[str, Any]:
    ours = FLAGS.get_flags_for_module(__name__) + FLAGS.get_flags_for_module(sys.argv[0])
    return {flag.name: flag.value for flag in ours}


def _apply_defaults() -> None:
    for line in FLAGS.defaults:
        pattern, _, settings = line.partition(":")
        if not fnmatch.filter(METHODS, pattern):
            raise ValueError(f"--defaults={line}: {pattern!r} matches no method")
        if fnmatch.fnmatch(FLAGS.method, pattern):
            for setting in settings.split():
                name, _, value = setting.partition("=")
                if name not in FLAGS:
                    raise ValueError(f"--defaults={line}: there is no flag {name!r}")
                FLAGS.set_default(name, value)
