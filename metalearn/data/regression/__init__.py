"""Regression tasks drawn from families of functions."""
