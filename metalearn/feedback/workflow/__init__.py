"""What people do with a course, and the rules that each step keeps."""

from metalearn.feedback.store.course import Course, PathLike, opened

__all__ = ["Course", "PathLike", "opened"]
