"""The meta-trained prior that comes with the package, which `feedback_cpu.cfg` remakes."""

import json
import os
from importlib import resources
from pathlib import Path

import jax
import numpy as np

from metalearn._io.atomic import replacing
from metalearn.base import PyTree
from metalearn.errors import InputError

SHIPPED_KERNELS = 2

_DECIMALS = 3


def with_shipped_prior(untrained: PyTree) -> PyTree:
    """The params of a kernel head that has `SHIPPED_KERNELS` pattern kernels, with these values.

    The prior has nothing on side information, and so fits an encoder of any width.
    """
    stored = json.loads(resources.files(__package__).joinpath("prior.json").read_bytes())
    return untrained | jax.device_put({name: np.float32(values) for name, values in stored.items()})


def write_prior(path: str | os.PathLike[str], params: PyTree) -> None:
    """Writes params that were trained with side="none", as "prior.json" holds them."""
    if np.any(params["side"]):
        raise InputError('A prior to ship must be trained with side="none"')
    lines = (
        f'"{name}": {np.asarray(leaf, np.float64).round(_DECIMALS).tolist()}'
        for name, leaf in sorted(params.items())
        if name != "side"
    )
    with replacing(Path(path)) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())
