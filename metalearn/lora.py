"""Low-rank adaptation (Hu et al. 2022) of any `Model`."""

import math
import numbers
import re
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from metalearn._io.checksums import checksum
from metalearn._rewriting.exchange import Exchanged, fast_convolutions
from metalearn.adapters.batches import are_initial, check_chosen
from metalearn.base import Model, PyTree
from metalearn.errors import InputError
from metalearn.ops import trees

_LOOKUPS = re.compile("embed|token|position", re.IGNORECASE)


def low_rank(
    model: Model,
    weights: PyTree,
    rank: int = 4,
    *,
    factored: trees.Selector = None,
    whole: trees.Selector = None,
) -> Model:
    """`model` on frozen `weights`, with a learned product A B added to each matrix.

    The params are only what is adapted, and so is a solution, a checkpoint or a saved model. In
    place of each matrix they have "lora_a" [rows, rank] and "lora_b" [rank, columns], which starts
    at zero. They also have any BatchNorm statistics, and a checksum of `weights`, so that they are
    refused on other ones.

    >>> linear = Model(lambda key, x: {"w": jnp.eye(64)}, lambda p, x, key=None: x @ p["w"])
    >>> model = low_rank(linear, linear.init(None, None), rank=2)
    >>> jax.tree.map(jnp.shape, model.init(jax.random.key(0), None)["w"])
    {'lora_a': (64, 2), 'lora_b': (2, 64)}

    Args:
        model: The network.
        weights: Its trained params. A pretrained model's `init` returns them.
        rank: That of each product. A matrix that is no larger than its factors is learned whole.
            With 0, only `whole` is learned.
        factored: Which matrices, as `ops.select` takes it. By default all but embeddings. An array
            of more axes, such as a convolution's kernel, is taken as the squarest matrix.
        whole: Weights to learn in full, such as "head".
    """
    model = fast_convolutions(model)
    if not isinstance(rank, numbers.Integral) or rank < 0:
        raise InputError(f"rank must be an integer from 0 up, not {rank!r}")
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(weights)):
        raise InputError("low_rank freezes its weights, so call it outside jit, grad and vmap")
    with jax.core.eval_context():
        weights = jax.tree.map(jnp.asarray, weights)
    arrays = _by_path(weights)
    in_full = [] if whole is None else [*_chosen(weights, whole)]
    matrices = {
        path: _squarest(leaf.shape)
        for path, leaf in _chosen(weights, factored).items()
        if rank and leaf.ndim > 1 and not path.endswith("bias") and path not in in_full
        if factored is not None or not _LOOKUPS.search(path)
    }
    if not (matrices or in_full) or (factored is not None and not matrices):
        raise InputError(
            f"With rank={rank} and factored={factored!r} there is no matrix to adapt. Name other "
            f"weights with whole=. They are: {', '.join(arrays)}"
        )
    in_full += [path for path, sides in matrices.items() if rank * sum(sides) >= math.prod(sides)]
    statistics = [path for path in arrays if "batch_stats" in path.split("/")]
    untrained, mark = are_initial([arrays[path] for path in statistics]), _mark(weights, in_full)

    def init(key: Array, x: PyTree = None) -> PyTree:
        if untrained:
            check_chosen()
        own = {path: arrays[path] for path in (*in_full, *statistics)}
        for i, (path, (rows, columns)) in enumerate(matrices.items()):
            if path not in own:
                dtype = jnp.promote_types(arrays[path].dtype, jnp.float32)
                noise = jax.random.normal(jax.random.fold_in(key, i), (rows, rank), dtype)
                own[f"{path}/lora_a"] = noise / math.sqrt(rows)
                own[f"{path}/lora_b"] = jnp.zeros((rank, columns), dtype)
        return traverse_util.unflatten_dict(own | {mark: jnp.zeros(())}, sep="/")

    def apply(params: PyTree, x: PyTree, key: Array | None = None) -> Any:
        return model.apply(_merged(weights, params, mark), x, key=key)

    return Model(init, Exchanged(apply))


def merge_low_rank(weights: PyTree, params: PyTree) -> PyTree:
    """`weights` as adapted by the `params` of `low_rank(model, weights)`, such as MAML's solution.

    They are params of `model` itself, and so serve `to_nnx` and `to_equinox` too.
    """
    return _merged(weights, params, _mark(weights, _by_path(params)))


def _merged(weights: PyTree, params: PyTree, mark: str) -> PyTree:
    own = _by_path(params)
    if mark not in own:
        raise InputError(
            "These are not params of low_rank on these weights. Give it the weights that they were "
            'trained on. A learner keeps its model\'s params under "model".'
        )

    def adapted(path: str, frozen: Array) -> Array:
        if f"{path}/lora_a" not in own:
            return own.get(path, frozen)
        return frozen + jnp.dot(own[f"{path}/lora_a"], own[f"{path}/lora_b"]).reshape(frozen.shape)

    return jax.tree.map(adapted, trees.leaf_paths(weights), weights)


def _mark(weights: PyTree, replaced: Collection[str]) -> str:
    """A path that stands for the `weights` in use. Unlike a value, `jit` can check it."""
    used = {path: leaf for path, leaf in _chosen(weights, None).items() if path not in replaced}
    values = {path: np.asarray(leaf, np.float32) for path, leaf in used.items()}
    return f"fixed_collections/base_{checksum(values)}"


def _chosen(weights: PyTree, selector: trees.Selector) -> dict[str, Array]:
    return _by_path(trees.keep(weights, trees.adaptable(weights, selector)))


def _by_path(tree: PyTree) -> dict[str, Array]:
    return dict(zip(jax.tree.leaves(trees.leaf_paths(tree)), jax.tree.leaves(tree), strict=True))


def _squarest(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns, of all cuts between two axes, whose factors are smallest."""
    return min(
        ((math.prod(shape[:i]), math.prod(shape[i:])) for i in range(1, len(shape))), key=sum
    )
