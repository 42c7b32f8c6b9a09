"""One check of the library on whatever device JAX finds."""
