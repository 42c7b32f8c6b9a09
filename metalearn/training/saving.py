"""A trained model as one versioned file, without pickle."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from metalearn.base import Learner, PyTree
from metalearn.errors import InputError, as_input_error
from metalearn.recipes import Recipe
from metalearn.training import storage
from metalearn.training.inputs import ModelInputs, checking_inputs

_MODEL_FILE = "model.msgpack"
_FORMAT, _VERSION = "metalearn model", 2


class Trained(NamedTuple):
    """A `learner` with the `params` that it learned."""

    learner: Learner
    params: PyTree


def save(
    path: str | os.PathLike[str],
    params: PyTree,
    *,
    recipe: Recipe | None = None,
    inputs: ModelInputs | None = None,
) -> None:
    """Writes `params` to a file with a checksum, atomically.

    Args:
        path: The file, or a directory to hold "model.msgpack": one that exists, or a string that
            ends in a slash.
        params: A tree of numeric arrays.
        recipe: How to build the learner, so that `load` needs only the path.
        inputs: The preprocessing and the label names, which `load_inputs` gives back.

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
            raise InputError(f"Only numeric arrays can be saved, but {name!r} is {leaf.dtype}")
    plain = isinstance(params, dict) and _is_plain(params)
    content = {
        "recipe": None if recipe is None else json.dumps(dataclasses.asdict(recipe)),
        "inputs": json.dumps(dataclasses.asdict(inputs or ModelInputs())),
        "plain": plain,
        "params": params if plain else leaves,
    }
    storage.write_msgpack(file, _FORMAT, _VERSION, content)


def load(
    path: str | os.PathLike[str], learner: Learner | None = None, *, like: PyTree = None
) -> Trained:
    """Reads a file that `save` or `train` wrote.

    A learner that is built from the stored recipe refuses examples of another shape than the
    stored one.

    Args:
        path: The file, or the work directory that holds it.
        learner: Needed if no recipe was stored, and used in its place if one was.
        like: A tree of the params' structure and shapes, such as `learner.init` returns or
            `jax.eval_shape` gives for it. Needed unless the params are plain nested dicts.

    Raises:
        FileNotFoundError: If there is no such file.
        InputError: If the file is damaged, is of a newer format or does not fit `like`, or if
            `learner` or `like` is needed and missing.
    """
    file = storage.file_at(path, _MODEL_FILE)
    content = _read(file)
    params = content["params"]
    if not all(
        isinstance(leaf, np.ndarray) and _is_numeric(leaf) for leaf in jax.tree.leaves(params)
    ):
        raise InputError(f"{file} is damaged: its params are not all numeric arrays")
    if like is not None:
        params = storage.arrange(params, like, f"The params in {file} do not fit `like`:")
    elif not content["plain"]:
        raise InputError(
            f"The params in {file} are not plain nested dicts, so their structure is not stored. "
            "Pass like=learner.init(key, episode)."
        )
    if learner is None:
        learner = checking_inputs(_recipe(file, content).build(), _inputs(file, content))
    return Trained(learner, jax.tree.map(jnp.asarray, params))


def load_inputs(path: str | os.PathLike[str]) -> ModelInputs:
    """The preprocessing and label names of the model that `load` reads. Version 1 has none."""
    file = storage.file_at(path, _MODEL_FILE)
    return _inputs(file, _read(file))


def load_recipe(path: str | os.PathLike[str]) -> Recipe:
    """The recipe of the model that `load` reads. Raises InputError if it has none."""
    file = storage.file_at(path, _MODEL_FILE)
    return _recipe(file, _read(file))


def _read(file: Path) -> dict[str, Any]:
    content = storage.read_msgpack(file, _FORMAT, _VERSION)
    if missing := {"params", "plain", "recipe"} - content.keys():
        raise InputError(f"{file} is damaged: it has no {min(missing)!r}")
    return content


def _inputs(file: Path, content: dict[str, Any]) -> ModelInputs:
    with as_input_error(f"The inputs in {file} are damaged", ValueError, TypeError):
        return ModelInputs(**json.loads(content.get("inputs", "{}")))


def _is_numeric(array: np.ndarray) -> bool:
    return array.dtype == bool or jnp.issubdtype(array.dtype, jnp.number)


def _is_plain(tree: PyTree) -> bool:
    if type(tree) is dict:
        return all(isinstance(key, str) and _is_plain(value) for key, value in tree.items())
    return tree is None or isinstance(tree, np.ndarray)


def _recipe(file: Path, content: dict[str, Any]) -> Recipe:
    if content["recipe"] is None:
        raise InputError(
            f"{file} was saved without a recipe, so pass the learner: load(path, learner)"
        )
    with as_input_error(f"The recipe in {file} is damaged", ValueError):
        fields = json.loads(content["recipe"])
    if unknown := sorted(fields.keys() - {field.name for field in dataclasses.fields(Recipe)}):
        raise InputError(
            f"The recipe in {file} has fields that this metalearn does not know: "
            f"{', '.join(unknown)}. Upgrade metalearn, or pass the learner."
        )
    return Recipe(**fields)
