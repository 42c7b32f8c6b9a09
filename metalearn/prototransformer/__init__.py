"""Feedback on student work from a few graded examples. It needs the `text` extra."""

from metalearn.prototransformer.augmentation import augment
from metalearn.prototransformer.encoder import Encoder, load_encoder
from metalearn.prototransformer.evaluation import (
    Scorer,
    episode_report,
    grader_marks,
    highlight_report,
    predict_episodes,
    select_episodes,
)
from metalearn.prototransformer.graders import Grader, load_grader, new_grader, save_grader
from metalearn.prototransformer.kernel_model import KernelModel, KernelSettings
from metalearn.prototransformer.preprocessing import PREPROCESSING_MODES, preprocess
from metalearn.prototransformer.published import SIDES, ProtoTransformer, PublishedSettings
from metalearn.prototransformer.supervised import supervised_scorer
from metalearn.prototransformer.tfidf import tfidf_scores

__all__ = [
    "PREPROCESSING_MODES",
    "SIDES",
    "Encoder",
    "Grader",
    "KernelModel",
    "KernelSettings",
    "ProtoTransformer",
    "PublishedSettings",
    "Scorer",
    "augment",
    "episode_report",
    "grader_marks",
    "highlight_report",
    "load_encoder",
    "load_grader",
    "new_grader",
    "predict_episodes",
    "preprocess",
    "save_grader",
    "select_episodes",
    "supervised_scorer",
    "tfidf_scores",
]
