"""Meta-learning algorithms, one a file. Each is public as `metalearn.NAME`."""

__all__: list[str] = []
