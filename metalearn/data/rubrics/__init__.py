"""Student work marked against rubrics: its records, files and episodes."""

from metalearn.data.rubrics.records import Option, Question, RubricSet, RubricTask, Submission

__all__ = ["Option", "Question", "RubricSet", "RubricTask", "Submission"]
