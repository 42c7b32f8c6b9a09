"""From some marks to probabilities, decisions and what to label next. See docs/deferral.md."""

from metalearn.feedback.deciding.assessment import assess

__all__ = ["assess"]
