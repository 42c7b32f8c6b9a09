"""Scores of sampled solutions and of rankings, with intervals."""

from metalearn.metrics.calibration import calibration_scores
from metalearn.metrics.intervals import Estimate, difference, estimate, over_seeds
from metalearn.metrics.modes import mode_scores
from metalearn.metrics.predictive import crps, interval_coverage
from metalearn.metrics.ranking import grader_agreement, ranking_report
from metalearn.metrics.solutions import solution_errors

__all__ = [
    "Estimate",
    "calibration_scores",
    "crps",
    "difference",
    "estimate",
    "grader_agreement",
    "interval_coverage",
    "mode_scores",
    "over_seeds",
    "ranking_report",
    "solution_errors",
]
