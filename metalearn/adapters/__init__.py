"""Linen, NNX and Equinox networks as a `Model`, and back.

Every adapter's params are nested dicts of arrays. Normalisation statistics travel under the key
"batch_stats", and a Linen module's other collections under "fixed_collections". No learner and
no training step changes either.
"""

from metalearn.adapters.equinox import from_equinox, to_equinox
from metalearn.adapters.linen import from_linen
from metalearn.adapters.nnx import from_nnx, to_nnx

__all__ = ["from_equinox", "from_linen", "from_nnx", "to_equinox", "to_nnx"]
