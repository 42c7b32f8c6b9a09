"""The outputs of a frozen network on every image of a set, computed once."""

import itertools
import math
import os
import re
import secrets
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend import core
from numpy.typing import NDArray
from tqdm.auto import tqdm

from metalearn._io.cache import cache_root, kept_rows
from metalearn._io.checksums import checksum
from metalearn.base import Model, PyTree
from metalearn.data.sampling.rows import scale_pixels
from metalearn.errors import InputError

_PIXELS_A_BATCH = 16 * 112**2
"""About a thousand tokens of a vision transformer, which keep a CPU's products at full speed."""
_ACCELERATOR_FACTOR = 16


def cached_features(
    model: Model,
    params: PyTree,
    images: NDArray[np.uint8],
    *,
    cache_dir: str | os.PathLike[str] | None = None,
) -> NDArray[np.float16]:
    """`model`'s outputs [N, ...] on `images` [N, h, w, channels], as a read-only memory map.

    The first call computes them under a progress bar, and goes on from where it was if it was
    stopped. A later call finds them by the pixels, the params and the program that the model
    traces to, with its constants. A model that calls back into Python is run every time.

    Args:
        model: Takes pixels in [0, 1], as `nets.pretrained_backbone` does.
        params: Its weights.
        images: uint8 pixels, or the cached outputs of an earlier network.
        cache_dir: By default `cache_root()`.

    Raises:
        InputError: If the features do not fit in the cache, or in float16.
    """

    def apply(params: PyTree, pixels: Array) -> Array:
        return model.apply(params, scale_pixels(pixels)).astype(np.float16)

    # Without its unused arguments, a program would not show which of the params it reads.
    extract, params = jax.jit(apply, keep_unused=True), jax.device_put(params)
    count = len(images)
    small = min(max(_PIXELS_A_BATCH // math.prod(images.shape[1:3]), 1), count)
    size = small if jax.default_backend() == "cpu" else min(_ACCELERATOR_FACTOR * small, count)

    def started(start: int) -> Array:
        # The last batch repeats the last image, to keep the shape that was compiled.
        return extract(params, images[np.minimum(np.arange(start, start + size), count - 1)])

    def batches(done: int) -> Iterator[NDArray[np.float16]]:
        with tqdm(total=count, initial=done, desc="Caching features", unit="image", delay=1) as bar:
            starts = range(done, count, size)
            # Each batch is started before the one before it is read, so the device never waits.
            pairs = itertools.pairwise(itertools.chain(map(started, starts), [None]))
            for start, (batch, _) in zip(starts, pairs, strict=True):
                features = np.asarray(batch)[: count - start]
                if not np.isfinite(features).all():
                    raise InputError(
                        "The model's outputs are not finite in float16, which the cache uses"
                    )
                yield features
                bar.update(len(features))

    traced = extract.trace(params, images[:small])
    program = traced.lower().as_text()
    owner = checksum([images, params, program, [*_constants(traced.jaxpr)]], digits=64)
    unseen = secrets.token_hex() if re.search(r"custom_call @\w*callback", program) else None
    shape = count, *traced.out_info.shape[1:]
    folder = cache_dir or cache_root()
    return kept_rows(folder, ("features", owner), unseen, shape, np.float16, batches)


def _constants(jaxpr: Any) -> Iterator[Any]:
    """The constants at every depth, since JAX can leave large ones out of a program's text."""
    atoms = [*(atom for step in jaxpr.eqns for atom in step.invars), *jaxpr.outvars]
    literals = [atom.val for atom in atoms if isinstance(atom, core.Literal)]
    for value in (*getattr(jaxpr, "consts", ()), *literals):
        yield value if isinstance(value, Array) else np.asarray(value)
    for inner in jax.tree.leaves([step.params for step in jaxpr.eqns]):
        if isinstance(inner, core.Jaxpr | core.ClosedJaxpr):
            yield from _constants(inner)
