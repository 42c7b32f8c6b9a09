"""Functional meta-learning for JAX and Flax."""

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
from metalearn.recipes import Recipe
from metalearn.training import evaluate, load, save, train
from metalearn.wrappers import in_chunks, mixed_precision

__all__ = [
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
