"""A few labelled images or texts in, predictions out. `metalearn classify` is built from these."""

from metalearn.classify.assessment import Accuracy, label_next
from metalearn.classify.estimator import Decisions, FewShotClassifier
from metalearn.classify.features import ImageFeatures, TextFeatures
from metalearn.classify.hypotheses import Hypothesis, find_hypotheses

__all__ = [
    "Accuracy",
    "Decisions",
    "FewShotClassifier",
    "Hypothesis",
    "ImageFeatures",
    "TextFeatures",
    "find_hypotheses",
    "label_next",
]
