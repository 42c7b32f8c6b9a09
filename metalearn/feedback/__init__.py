"""The instructor's tool. It needs the `feedback` extra."""
