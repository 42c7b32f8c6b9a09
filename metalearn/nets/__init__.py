"""Flax Linen networks. `metalearn.from_linen` makes a `Model` of each."""

from metalearn.nets.conv import Classifier, Conv, ConvNet
from metalearn.nets.encoders import RelationEncoder, TaskEncoder
from metalearn.nets.few_shot import Conv4, ResNet12
from metalearn.nets.generator import Generator
from metalearn.nets.mlp import MLP
from metalearn.nets.pretrained.backbones import backbone_config, pretrained_backbone
from metalearn.nets.regions import RegionFeatures

__all__ = [
    "MLP",
    "Classifier",
    "Conv",
    "Conv4",
    "ConvNet",
    "Generator",
    "RegionFeatures",
    "RelationEncoder",
    "ResNet12",
    "TaskEncoder",
    "backbone_config",
    "pretrained_backbone",
]
