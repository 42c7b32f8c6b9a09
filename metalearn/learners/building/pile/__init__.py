"""Classifying with unlabelled inputs: what `transductive` is made of."""
