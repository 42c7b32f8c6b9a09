"""Finding image files, and decoding them into cached arrays."""
