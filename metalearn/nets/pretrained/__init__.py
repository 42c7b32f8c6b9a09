"""Published networks, each apart from the reading of its checkpoints."""
