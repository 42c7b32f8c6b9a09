"""Scores of sampled solutions."""

from metalearn.metrics.intervals import Estimate, estimate
from metalearn.metrics.modes import mode_scores
from metalearn.metrics.solutions import solution_errors

__all__ = ["Estimate", "estimate", "mode_scores", "solution_errors"]
