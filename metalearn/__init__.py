"""Functional meta-learning for JAX and Flax.

Each subpackage, such as `metalearn.data`, is imported when it is first used.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from metalearn.adapters import from_equinox, from_linen, from_nnx
from metalearn.base import Episode, Examples, Learner, Model
from metalearn.learners.leo import leo
from metalearn.learners.maml import maml
from metalearn.learners.platipus import platipus
from metalearn.learners.protonet import protonet
from metalearn.learners.ridge import ridge
from metalearn.learners.versa import versa
from metalearn.learners.vmaml import vmaml
from metalearn.learners.vmaml_mixture import vmaml_mixture
from metalearn.recipes import METHODS, Recipe
from metalearn.training import evaluate, load, save, train
from metalearn.wrappers import in_chunks, mixed_precision

__all__ = [
    "METHODS",
    "Episode",
    "Examples",
    "Learner",
    "Model",
    "Recipe",
    "evaluate",
    "from_equinox",
    "from_linen",
    "from_nnx",
    "in_chunks",
    "leo",
    "load",
    "maml",
    "mixed_precision",
    "platipus",
    "protonet",
    "ridge",
    "save",
    "train",
    "versa",
    "vmaml",
    "vmaml_mixture",
]

_SUBPACKAGES = (
    "data",
    "feedback",
    "metrics",
    "nets",
    "ops",
    "plots",
    "protocols",
    "prototransformer",
    "training",
)

if TYPE_CHECKING:
    from metalearn import (  # noqa: F401
        data,
        feedback,
        metrics,
        nets,
        ops,
        plots,
        protocols,
        prototransformer,
        training,
    )
else:

    def __getattr__(name: str) -> ModuleType:
        if name in _SUBPACKAGES:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
