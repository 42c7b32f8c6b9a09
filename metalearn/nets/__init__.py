"""Flax Linen networks. `metalearn.from_linen` makes a `Model` of each."""

from metalearn.nets.conv import Classifier, Conv, ConvNet
from metalearn.nets.latent import Generator, TaskEncoder
from metalearn.nets.mlp import MLP

__all__ = ["MLP", "Classifier", "Conv", "ConvNet", "Generator", "TaskEncoder"]
