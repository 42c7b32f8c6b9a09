"""The flags that choose a learner and its settings, for the regression and image scripts."""

import collections
import contextlib
import copy
import fnmatch
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import common
import plugins
import setting_flags
from absl import flags
from absl.testing import flagsaver
from pydantic.fields import FieldInfo

from metalearn import METHODS, InputError, Recipe, registered
from metalearn.errors import as_input_error
from metalearn.recipes import settings_of

FLAGS = flags.FLAGS

flags.DEFINE_string("method", "vmaml_info", f"The learner: {', '.join(METHODS)}, or a plugin's.")
plugins.define_flag(FLAGS)
flags.DEFINE_string("options", None, "A plugin's `recipe.options`, as a JSON object.")
flags.DEFINE_multi_string(
    "defaults",
    [],
    "METHODS:FLAG=VALUE ..., as in 'vmaml*:latent=4 inner_lr=0.1'. Sets the defaults of flags "
    "for the methods that match, so that one flag file can hold each method's tuning.",
)
flags.DEFINE_integer("validation_tasks", 100, "Tasks that choose the best checkpoint.", 2)
flags.DEFINE_integer("test_tasks", 300, "Tasks in the final evaluation.", 2)
common.may_change("plugin", "test_tasks")
common.unrecorded("defaults")

_FROM_SCRIPT = (
    *("ways", "labels", "outputs", "known", "categories"),
    *("tune_features", "adapt_features", "head_scale", "symmetric", "cosine"),
)
"""Settings that a script works out from its data and its own flags."""


def define_image_flags(image_size: int) -> None:
    flags.DEFINE_string("data_dir", None, "The data set's folder or archive.")
    flags.DEFINE_string("cache_dir", None, "For decoded images. Default: the user's cache.")
    flags.DEFINE_integer("image_size", image_size, "The side of the images in pixels.", 1)
    common.may_change("data_dir", "cache_dir")


def run(main: Callable[[], None], task: str) -> None:
    """As `common.run`, with a flag for each setting of the methods that can do the `task`."""

    def load_plugins() -> None:
        plugins.load(FLAGS.plugin)
        every = settings(task)
        if taken := (every.keys() & set(FLAGS)) - built_in.keys():
            raise InputError(f"A plugin's setting has the name of the flag --{min(taken)}")
        setting_flags.define(every)
        common.may_change(*every, "method", "options")  # The run's recipe holds them.

    def start() -> None:
        _apply_defaults()
        main()

    built_in = settings(task)
    setting_flags.define(built_in)
    common.run(start, define_more=load_plugins)


@contextlib.contextmanager
def trying(arguments: Sequence[str], task: str) -> Iterator[None]:
    """Inside, the flags are those of a script for this `task` that was given these `arguments`."""
    command = sys.argv
    sys.argv = [command[0], *arguments]
    try:
        with flagsaver.flagsaver():
            unparsed = FLAGS(sys.argv, known_only=True)
            plugins.load(FLAGS.plugin)
            setting_flags.define(settings(task))
            if extra := FLAGS(unparsed)[1:]:
                raise InputError(f"Unexpected arguments: {' '.join(extra)}")
            _apply_defaults()
            yield
    finally:
        sys.argv = command


def settings(task: str) -> dict[str, FieldInfo]:
    """Those of every method for the `task`. Each description ends with the methods' defaults."""
    readers: dict[str, dict[str, FieldInfo]] = collections.defaultdict(dict)
    for method in registered(task):
        for name, field in settings_of(method, task).items():
            # A plugin may read any built-in setting, even one that is not for this task.
            if method in METHODS or name in readers or not _is_built_in(name):
                readers[name][method] = field
    return {
        name: _described(fields, task)
        for name, fields in readers.items()
        if name not in _FROM_SCRIPT
    }


def recipe(**fields: Any) -> Recipe:
    """The recipe of the flags and of `fields`.

    It refuses a setting that the method does not read, unless that comes from a flag file which
    serves other methods too.
    """
    ways = fields.get("ways")
    given = setting_flags.given(settings("classification" if ways else "regression"))
    read = Recipe(method=FLAGS.method, ways=ways, backbone=given.get("backbone")).stored()
    if _flag_file_is_shared():
        others = [name for name in given if name not in read and not setting_flags.is_typed(name)]
        in_file = [
            name for name in others if FLAGS[name].present or setting_flags.is_typed("defaults")
        ]
        setting_flags.unread(in_file, f"not read by {FLAGS.method} or its network")
        for name in others:
            FLAGS[name].value = given[name] = None
        if FLAGS.method in METHODS:
            setting_flags.unread(["options"], "they are for a plugin's method")
            FLAGS["options"].unparse()
    with as_input_error("--options must be a JSON object", ValueError, TypeError):
        options = dict(json.loads(FLAGS.options or "{}"))
    given = {name: value for name, value in given.items() if value is not None}
    return Recipe(method=FLAGS.method, options=options, **given | fields)


def _flag_file_is_shared() -> bool:
    """Whether it may hold settings for other methods than the one that runs."""
    names_the_method = FLAGS["method"].present and not setting_flags.is_typed("method")
    # The flags.cfg of a run of format 1 has every method's settings, even both of these.
    lists_all = FLAGS["max_tries"].present and FLAGS["latent_steps"].present
    return bool(FLAGS.defaults or lists_all or not names_the_method)


def _is_built_in(name: str) -> bool:
    return any(name in settings_of(method) for method in METHODS)


def _described(fields: dict[str, FieldInfo], task: str) -> FieldInfo:
    """The first of the methods' `fields` for one setting, with the defaults of all."""
    methods = collections.defaultdict(list)
    for method, field in fields.items():
        methods[field.default].append(method)
    first = copy.copy(next(iter(fields.values())))
    if len(methods) == 1 and len(fields) == len(registered(task)):
        defaults = str(first.default)
    else:
        defaults = "; ".join(f"{value} for {', '.join(each)}" for value, each in methods.items())
    first.description = f"{first.description or ''} Default: {defaults}.".strip()
    return first


def _apply_defaults() -> None:
    for line in FLAGS.defaults:
        pattern, _, assignments = line.partition(":")
        if not (matching := fnmatch.filter(registered(), pattern)):
            raise InputError(f"--defaults={line}: {pattern!r} matches no method")
        for assignment in assignments.split() if FLAGS.method in matching else ():
            name, _, value = assignment.partition("=")
            if name not in FLAGS:
                raise InputError(f"--defaults={line}: there is no flag {name!r}")
            readers = {method for method in registered() if name in settings_of(method)}
            if readers and name not in _FROM_SCRIPT and readers.isdisjoint(matching):
                raise InputError(f"--defaults={line}: none of these methods reads {name}")
            if not FLAGS[name].present:
                with as_input_error(f"--defaults={line}", ValueError):
                    FLAGS[name].value = FLAGS[name].parser.parse(value)
