"""The default model: a Gaussian process on frozen embeddings and on patterns in the text."""
