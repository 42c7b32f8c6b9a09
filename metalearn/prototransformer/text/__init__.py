"""Text as numbers: RoBERTa's tokens, its embeddings, their cache, and more pre-training."""
