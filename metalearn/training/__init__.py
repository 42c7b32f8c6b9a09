"""Meta-training, evaluation, and saving what was learned."""

from metalearn.training.evaluation import evaluate, query_score, sample_tasks
from metalearn.training.hosts import join_hosts
from metalearn.training.loop import train
from metalearn.training.saving import Trained, load, save
from metalearn.training.step import meta_step

__all__ = [
    "Trained",
    "evaluate",
    "join_hosts",
    "load",
    "meta_step",
    "query_score",
    "sample_tasks",
    "save",
    "train",
]
