"""Rewriting a traced network, so that on a CPU its convolutions and pooling take a faster form.

This folder reaches into JAX, through `jax.extend` and `jax.interpreters`.
"""
