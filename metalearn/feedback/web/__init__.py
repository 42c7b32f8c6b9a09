"""The web app, for graders and students. See docs/instructors.md."""

__all__: list[str] = []
