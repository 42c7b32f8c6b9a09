"""The flag `--cache`, with which a benchmark computes its features once."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from absl import flags

_CACHE = flags.DEFINE_string("cache", None, "A folder that keeps the features for the next run.")


def cached(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    if not _CACHE.value:
        return compute()
    if not (file := Path(_CACHE.value, f"{name}.npy")).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, compute())
    return np.load(file)
