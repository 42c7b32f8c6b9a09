"""The web app, for graders and students. See docs/instructors.md."""

from metalearn.feedback.web.app import create_app
from metalearn.feedback.web.offline import student_files
from metalearn.feedback.web.server import serve

__all__ = ["create_app", "serve", "student_files"]
