"""The web app, for graders and students. See docs/instructors.md."""
