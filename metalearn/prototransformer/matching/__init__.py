"""The model that reads only through a transformer, and compares texts token by token."""
