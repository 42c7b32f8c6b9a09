"""Functional meta-learning for JAX and Flax."""

from metalearn.adapters import from_equinox, from_linen, from_nnx
from metalearn.base import Episode, Examples, Learner, Model
from metalearn.learners.maml import maml

__all__ = [
    "Episode",
    "Examples",
    "Learner",
    "Model",
    "from_equinox",
    "from_linen",
    "from_nnx",
    "maml",
]
