"""The names that a recipe takes as its method."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from metalearn.base import Learner
from metalearn.errors import InputError

_TASKS = "regression", "classification"


class Method(NamedTuple):
    """What `register` was told."""

    build: Callable[[Any], Learner]
    only: str | None
    uses_labels: bool
    defaults: Mapping[str, float]


_METHODS: dict[str, Method] = {}


def register(
    name: str,
    build: Callable[[Any], Learner],
    *,
    only: str | None = None,
    uses_labels: bool = False,
    defaults: Mapping[str, float] | None = None,
) -> None:
    """Makes `Recipe(method=name)` build your learner, and so `load` and the scripts too.

    A saved model stores only the name, so a program that loads it must register it first.

    Args:
        name: Lower-case letters, digits and underscores. Using one of yours again replaces it.
        build: `recipe -> Learner`. `recipe.network()` gives a model and a loss that suit the task,
            and `recipe.options` has your own settings.
        only: "regression" or "classification", if it cannot do both.
        uses_labels: Whether it reads the weak label.
        defaults: For those of `inner_lr`, `inner_steps` and `kl_weight` that it reads.
    """
    if not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise InputError(f"A method's name has lower-case letters, digits and _, unlike {name!r}")
    if not callable(build):
        raise TypeError(f"build must be a function `recipe -> Learner`, not {type(build).__name__}")
    if name in _METHODS and _METHODS[name].build.__module__.startswith(__package__):
        raise InputError(f"{name!r} is a built-in method. Choose another name")
    if only not in (None, *_TASKS):
        raise InputError(f"only must be 'regression', 'classification' or None, not {only!r}")
    if unknown := set(defaults or ()) - {"inner_lr", "inner_steps", "kl_weight"}:
        raise InputError(
            f"defaults are for inner_lr, inner_steps and kl_weight, not {min(unknown)}"
        )
    _METHODS[name] = Method(build, only, uses_labels, dict(defaults or {}))


def registered(task: str | None = None) -> tuple[str, ...]:
    """The built-in methods and then yours, or those that can do this `task`.

    Args:
        task: "regression" or "classification".
    """
    if task not in (None, *_TASKS):
        raise InputError(f"task must be 'regression', 'classification' or None, not {task!r}")
    return tuple(name for name, m in _METHODS.items() if not task or m.only in (None, task))


def find_method(name: str) -> Method:
    if name not in _METHODS:
        raise InputError(
            f"Unknown method {name!r}. Choose from: {', '.join(_METHODS)}. If it is your own, "
            "call metalearn.register first, or give a script --plugin=FILE"
        )
    return _METHODS[name]
