"""Feedback on student work from a few graded examples."""
