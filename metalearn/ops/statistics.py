"""Running statistics, which a learner's loss reports and the training step stores."""

import jax

from metalearn.base import Info, PyTree
from metalearn.errors import InputError

_COLLECTION = "batch_stats"


def statistics_info(statistics: PyTree) -> Info:
    """A model's new "batch_stats" as entries of a flat `info`, for `with_statistics`."""
    leaves = jax.tree.leaves_with_path({_COLLECTION: statistics})
    return {_name(path): leaf for path, leaf in leaves}


def with_statistics(params: PyTree, info: Info) -> tuple[PyTree, Info]:
    """`params` with the running statistics that a loss's `info` reports, and the rest of `info`.

    `meta_step` and `train` call it. A training loop of your own must too, after each update, with
    the mean `info` of its tasks, if the learner is a `batch_norm(..., "running")`.

    >>> with_statistics({"model": {"batch_stats": {"mean": 0}}}, {"batch_stats/mean": 3, "nll": 1})
    ({'model': {'batch_stats': {'mean': 3}}}, {'nll': 1})
    """
    new = {name: value for name, value in info.items() if name.startswith(f"{_COLLECTION}/")}
    stored = []

    def store(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
        if (name := "".join(_name(path).rpartition(f"{_COLLECTION}/")[1:])) not in new:
            return leaf
        stored.append(name)
        return new[name]

    params = jax.tree.map_with_path(store, params) if new else params
    if sorted(stored) != sorted(new):
        raise InputError("Running statistics need params that hold their model exactly once")
    return params, {name: value for name, value in info.items() if name not in new}


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
