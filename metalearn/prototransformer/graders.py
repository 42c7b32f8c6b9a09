"""Either model with what it learned, and the file that holds it."""

import dataclasses
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization

from metalearn.base import PyTree
from metalearn.data.rubrics import Question, RubricTask
from metalearn.prototransformer.encoder import CacheDir
from metalearn.prototransformer.kernel_model import KernelModel, KernelSettings
from metalearn.prototransformer.preprocessing import check_mode, preprocess
from metalearn.prototransformer.published import ProtoTransformer, PublishedSettings
from metalearn.training import storage

GRADER_FILE = "grader.msgpack"
_FORMAT, _VERSION = "metalearn grader", 1
_SETTINGS = {"kernel": KernelSettings, "published": PublishedSettings}
_PARTS = {"model": str, "settings": str, "preprocessing": str, "params": dict}


class Grader(NamedTuple):
    """A `model` with its `params`, and the `preprocessing` that it was trained with."""

    model: KernelModel | ProtoTransformer
    params: PyTree
    preprocessing: str = "none"

    def score(self, question: Question, tasks: Sequence[RubricTask]) -> list[np.ndarray]:
        """For each task, the probability [queries] that its option is true. No label is read."""
        return self.model.score(self.params, _preprocessed(question, self.preprocessing), tasks)

    def highlight(self, question: Question, task: RubricTask) -> list[np.ndarray]:
        """For each query, a score [lines] for each of `text.split("\\n")`."""
        return self.model.highlight(self.params, _preprocessed(question, self.preprocessing), task)

    def points(self, question: Question) -> np.ndarray:
        """[submissions, features]: the embeddings that a map of the question draws."""
        question = _preprocessed(question, self.preprocessing)
        if isinstance(self.model, KernelModel):
            return self.model.points(question)
        texts = [submission.text for submission in question.submissions]
        return self.model.features(self.params, question, question.options[0], texts)


def new_grader(
    settings: KernelSettings | PublishedSettings | None = None,
    *,
    preprocessing: str = "none",
    cache_dir: CacheDir = None,
    progress: bool = False,
) -> Grader:
    """A grader with no meta-training. By default it is the kernel model.

    Args:
        settings: Which model, on which encoder.
        preprocessing: One of `PREPROCESSING_MODES`.
        cache_dir: Where to keep the frozen encoder's embeddings.
        progress: Whether the kernel model shows a progress bar while it embeds.
    """
    check_mode(preprocessing)
    model: KernelModel | ProtoTransformer
    if isinstance(settings, PublishedSettings):
        model = ProtoTransformer(settings, cache_dir=cache_dir)
    else:
        model = KernelModel(settings or KernelSettings(), cache_dir=cache_dir, progress=progress)
    return Grader(model, model.initial_params(), preprocessing)


def save_grader(path: str | os.PathLike[str], grader: Grader) -> None:
    """Writes a file, or "grader.msgpack" in a directory, atomically.

    As in `metalearn.save`, a directory is one that exists, or a string that ends in a slash. The
    file holds the encoder's name or folder, and not its frozen weights.
    """
    settings = grader.model.settings
    fields = dataclasses.asdict(settings)
    for name in ("encoder", "sentence_encoder"):
        if fields.get(name) and (folder := Path(fields[name]).expanduser()).is_dir():
            fields[name] = str(folder.resolve())
    content = {
        "format": _FORMAT,
        "version": _VERSION,
        "model": next(name for name, kind in _SETTINGS.items() if isinstance(settings, kind)),
        "settings": json.dumps(fields),
        "preprocessing": grader.preprocessing,
        "params": storage.named_leaves(jax.tree.map(np.asarray, grader.params)),
    }
    file = storage.file_at(path, GRADER_FILE)
    file.parent.mkdir(parents=True, exist_ok=True)
    storage.write_atomically(file, serialization.msgpack_serialize(content))


def load_grader(
    path: str | os.PathLike[str],
    *,
    encoder: str | os.PathLike[str] | None = None,
    cache_dir: CacheDir = None,
    progress: bool = False,
) -> Grader:
    """Reads what `save_grader` wrote.

    Args:
        path: The file, or the work directory that holds it.
        encoder: Where the encoder is now, if it has moved.
        cache_dir: As in `new_grader`.
        progress: As in `new_grader`.

    Raises:
        FileNotFoundError: If there is no such file, or its encoder's folder has moved.
        ValueError: If it is damaged, of a newer format, or does not fit the encoder.
    """
    file = storage.file_at(path, GRADER_FILE)
    content = storage.read_msgpack(file, _FORMAT, _VERSION)
    try:
        _check_parts(content)
        settings = _stored_settings(content["model"], content["settings"])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is damaged, or is from a newer metalearn: {error}") from None
    if encoder:
        settings = dataclasses.replace(settings, encoder=os.fspath(encoder))
    try:
        grader = new_grader(
            settings, preprocessing=content["preprocessing"], cache_dir=cache_dir, progress=progress
        )
    except (FileNotFoundError, ValueError) as error:
        kind = ValueError if isinstance(error, ValueError) else FileNotFoundError
        raise kind(f"Cannot build the grader in {file}: {error}") from error
    problem = f"The params in {file} do not fit the encoder {settings.encoder}:"
    params = storage.arrange(content["params"], grader.params, problem)
    return grader._replace(params=jax.tree.map(jnp.asarray, params))


def _check_parts(content: dict[str, Any]) -> None:
    for name, kind in _PARTS.items():
        if not isinstance(content.get(name), kind):
            raise ValueError(f"it has no {name}")
    for name, leaf in content["params"].items():
        real = isinstance(leaf, np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)
        if not (isinstance(name, str) and real and np.isfinite(leaf).all()):
            raise ValueError(f"the param {name!r} is not an array of finite numbers")


def _stored_settings(model: str, text: str) -> KernelSettings | PublishedSettings:
    if model not in _SETTINGS:
        raise ValueError(f"unknown model {model!r}")
    if not isinstance(stated := json.loads(text), dict):
        raise ValueError("its settings are not a JSON object")
    kinds = get_type_hints(_SETTINGS[model])
    for name, value in stated.items():
        kind = kinds.get(name, ())
        if not isinstance(value, int | float if kind in (bool, float) else kind):
            raise ValueError(f"unknown setting {name}={value!r}")
    return _SETTINGS[model](**stated)


def _preprocessed(question: Question, mode: str) -> Question:
    return question if mode == "none" else _latest_preprocessed(question, mode)


_latest_preprocessed = functools.lru_cache(maxsize=1)(preprocess)
