"""The evaluations of the VMAML paper, for any learner, through `adapt` and `predict` alone."""

from metalearn.protocols.attributes import accuracy_at, attribute_report, mode_logits, noise_control
from metalearn.protocols.exact import exact_posterior
from metalearn.protocols.regression import regression_report, sample_functions

__all__ = [
    "accuracy_at",
    "attribute_report",
    "exact_posterior",
    "mode_logits",
    "noise_control",
    "regression_report",
    "sample_functions",
]
