"""The flags that choose a learner and its settings, for the regression and image scripts."""

import dataclasses
import fnmatch
import json
from collections.abc import Callable
from typing import Any

import common
import plugins
from absl import flags

from metalearn import METHODS, InputError, Recipe, registered
from metalearn.errors import as_input_error

FLAGS = flags.FLAGS


class _MethodParser(flags.EnumParser):
    def parse(self, argument: str) -> str:
        """Any name passes, since --plugin has not run yet. `Recipe` refuses an unknown one."""
        return argument


flags.DEFINE(
    _MethodParser(METHODS),
    "method",
    "vmaml_info",
    "The learner.",
    serializer=flags.ArgumentSerializer(),
)
plugins.define_flag(FLAGS)
flags.DEFINE_string("options", None, "A plugin's own settings, as a JSON object.")
flags.DEFINE_multi_string(
    "defaults",
    [],
    "METHODS:FLAG=VALUE ..., as in 'vmaml*:latent=4 inner_lr=0.1'. Sets the defaults of flags "
    "for the methods that match, so that one flag file can hold each method's tuning.",
)
flags.DEFINE_integer("validation_tasks", 100, "Tasks that choose the best checkpoint.", 2)
flags.DEFINE_integer("test_tasks", 300, "Tasks in the final evaluation.", 2)

flags.DEFINE_float("inner_lr", Recipe.inner_lr, "The size of an inner gradient step.", 0)
flags.DEFINE_integer("inner_steps", Recipe.inner_steps, "The number of inner steps.", 0)
flags.DEFINE_integer("test_steps", Recipe.test_steps, "MAML: inner steps in evaluation.", 0)
flags.DEFINE_float("proximity", Recipe.proximity, "Implicit MAML: λ.", 0)
flags.DEFINE_bool("first_order", Recipe.first_order, "Drop second derivatives.")
flags.DEFINE_bool("remat", Recipe.remat, "Recompute inner steps in the meta-gradient, for memory.")
flags.DEFINE_enum("dtype", Recipe.dtype, ["float32", "bfloat16"], "The task's network's numbers.")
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
flags.DEFINE_integer("candidates", Recipe.candidates, "Mixture VMAML: draws to choose among.", 1)
flags.DEFINE_float("sharpness", Recipe.sharpness, "Mixture VMAML: the likelihood's power.", 0)
flags.DEFINE_float("skip", Recipe.skip, "VMAML: the generator's direct path from the latent.", 0)
flags.DEFINE_float("latent_lr", Recipe.latent_lr, "LEO: the first latent step size.", 0)
flags.DEFINE_integer("latent_steps", Recipe.latent_steps, "LEO: the latent steps.", 0)


def define_image_flags(image_size: int) -> None:
    flags.DEFINE_string("data_dir", None, "The data set's folder or archive.")
    flags.DEFINE_string("cache_dir", None, "For decoded images. Default: the user's cache.")
    flags.DEFINE_integer("image_size", image_size, "The side of the images in pixels.", 1)
    flags.DEFINE_list("channels", "64,64,64,64", "The widths of the convolutional blocks.")
    flags.DEFINE_bool("strided", False, "Halve the image by stride rather than by max pooling.")
    flags.DEFINE_integer("features", None, "The features' width. Default: the last block's.", 1)
    flags.DEFINE_string("backbone", None, "DINOv2 or ViT, by hub name or folder, for the blocks.")
    flags.DEFINE_integer("tuned_layers", 0, "The backbone's top layers that learn.", 0)
    flags.DEFINE_integer("grid", None, "Average the backbone's patches down to this side.", 1)


def run(main: Callable[[], None], *, large_tasks: bool = False) -> None:
    """As `common.run`, with the chosen method's --defaults."""

    def start() -> None:
        plugins.load(FLAGS.plugin)
        _apply_defaults()
        main()

    common.run(start, large_tasks=large_tasks)


def recipe(**fields: Any) -> Recipe:
    """The recipe of the flags that share a field's name, and of `fields`."""
    names = {field.name for field in dataclasses.fields(Recipe)}
    given = {name: value for name, value in common.flag_values().items() if name in names}
    with as_input_error("--options must be a JSON object", ValueError, TypeError):
        given["options"] = dict(json.loads(FLAGS.options)) if FLAGS.options else {}
    return Recipe(**given | fields)


def _apply_defaults() -> None:
    for line in FLAGS.defaults:
        pattern, _, settings = line.partition(":")
        if not fnmatch.filter(registered(), pattern):
            raise InputError(f"--defaults={line}: {pattern!r} matches no method")
        if fnmatch.fnmatch(FLAGS.method, pattern):
            for setting in settings.split():
                name, _, value = setting.partition("=")
                if name not in FLAGS:
                    raise InputError(f"--defaults={line}: there is no flag {name!r}")
                FLAGS.set_default(name, value)
