"""Scores of sampled solutions."""

from metalearn.metrics.intervals import Estimate, estimate

__all__ = ["Estimate", "estimate"]
