"""Reads what instructors bring. docs/importing.md describes the forms, rules and limits."""

from metalearn.feedback.importers.uploads import read_uploads

__all__ = ["read_uploads"]
