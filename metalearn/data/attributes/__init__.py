"""Images with binary attributes, and ambiguous tasks made from them."""
