"""The evaluations of the VMAML paper, for any learner, through `adapt` and `predict` alone."""

from metalearn.protocols.attributes import (
    accuracy_at,
    attribute_report,
    count_triples,
    mode_logits,
    noise_control,
)
from metalearn.protocols.exact import exact_posterior
from metalearn.protocols.regression import RegressionReport, regression_report

__all__ = [
    "RegressionReport",
    "accuracy_at",
    "attribute_report",
    "count_triples",
    "exact_posterior",
    "mode_logits",
    "noise_control",
    "regression_report",
]
