"""Text as numbers: a pretrained transformer as a `Model`, and its tokens."""

from metalearn.text.model import pretrained_transformer, tokenize

__all__ = ["pretrained_transformer", "tokenize"]
