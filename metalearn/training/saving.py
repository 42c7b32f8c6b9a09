"""A trained model as one versioned file, without pickle."""

import dataclasses
import json
import os
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization

from metalearn.base import Learner, PyTree
from metalearn.recipes import Recipe
from metalearn.training import storage

_MODEL_FILE = "model.msgpack"
_FORMAT, _VERSION = "metalearn model", 1


class Trained(NamedTuple):
    """A `learner` with the `params` that it learned."""

    learner: Learner
    params: PyTree


def save(path: str | os.PathLike[str], params: PyTree, *, recipe: Recipe | None = None) -> None:
    """Writes `params` to a file, atomically.

    Args:
        path: The file, or a directory to hold "model.msgpack": one that exists, or a string that
            ends in a slash.
        params: A tree of numeric arrays.
        recipe: How to build the learner, so that `load` needs only the path.

    Raises:
        OSError: If the file cannot be written. An earlier one stays as it was.
    """
    if isinstance(params, Trained):
        raise TypeError("save takes the params alone: save(path, trained.params)")
    file = storage.file_at(path, _MODEL_FILE)
    params = jax.tree.map(np.asarray, params)
    leaves = storage.named_leaves(params)
    for name, leaf in leaves.items():
        if not _is_numeric(leaf):
            raise ValueError(f"Only numeric arrays can be saved, but {name!r} is {leaf.dtype}")
    plain = isinstance(params, dict) and _is_plain(params)
    content = {
        "format": _FORMAT,
        "version": _VERSION,
        "recipe": None if recipe is None else json.dumps(dataclasses.asdict(recipe)),
        "plain": plain,
        "params": params if plain else leaves,
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    storage.write_atomically(file, serialization.msgpack_serialize(content))


def load(
    path: str | os.PathLike[str], learner: Learner | None = None, *, like: PyTree = None
) -> Trained:
    """Reads a file that `save` or `train` wrote.

    Args:
        path: The file, or the work directory that holds it.
        learner: Needed if no recipe was stored, and used in its place if one was.
        like: A tree of the params' structure and shapes, such as `learner.init` returns or
            `jax.eval_shape` gives for it. Needed unless the params are plain nested dicts.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If the file is damaged, is of a newer format or does not fit `like`, or if
            `learner` or `like` is needed and missing.
    """
    file = storage.file_at(path, _MODEL_FILE)
    content = storage.read_msgpack(file, _FORMAT, _VERSION)
    if missing := {"params", "plain", "recipe"} - content.keys():
        raise ValueError(f"{file} is damaged: it has no {min(missing)!r}")

    params = content["params"]
    if not all(
        isinstance(leaf, np.ndarray) and _is_numeric(leaf) for leaf in jax.tree.leaves(params)
    ):
        raise ValueError(f"{file} is damaged: its params are not all numeric arrays")
    if like is not None:
        params = storage.arrange(params, like, f"The params in {file} do not fit `like`:")
    elif not content["plain"]:
        raise ValueError(
            f"The params in {file} are not plain nested dicts, so their structure is not stored. "
            "Pass like=learner.init(key, episode)."
        )
    if learner is None:
        learner = _build(file, content["recipe"])
    return Trained(learner, jax.tree.map(jnp.asarray, params))


def _is_numeric(array: np.ndarray) -> bool:
    return array.dtype == bool or jnp.issubdtype(array.dtype, jnp.number)


def _is_plain(tree: PyTree) -> bool:
    if type(tree) is dict:
        return all(isinstance(key, str) and _is_plain(value) for key, value in tree.items())
    return tree is None or isinstance(tree, np.ndarray)


def _build(file: Path, recipe: str | None) -> Learner:
    if recipe is None:
        raise ValueError(
            f"{file} was saved without a recipe, so pass the learner: load(path, learner)"
        )
    fields = json.loads(recipe)
    if unknown := sorted(fields.keys() - {field.name for field in dataclasses.fields(Recipe)}):
        raise ValueError(
            f"The recipe in {file} has fields that this metalearn does not know: "
            f"{', '.join(unknown)}. Upgrade metalearn, or pass the learner."
        )
    return Recipe(**fields).build()
