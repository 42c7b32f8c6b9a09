"""A fitted classifier as one versioned file, without pickle."""

import os
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pydantic

from metalearn.base import PyTree
from metalearn.classify.features import ImageFeatures, TextFeatures
from metalearn.errors import InputError, validating
from metalearn.training.file_format import read_msgpack, write_msgpack

_FORMAT, _VERSION = "metalearn classifier", 1
_KINDS: dict[str, Any] = {"texts": TextFeatures, "images": ImageFeatures}
_PROBES = {
    "texts": "The parcel arrived two days late, and I was charged twice.",
    "images": np.uint8(np.arange(64 * 64 * 3).reshape(64, 64, 3) // 7),
}

Transformer = TextFeatures | ImageFeatures
Class = str | bool | int | float


class Task(NamedTuple):
    """All that decides the default classifier.

    Attributes:
        x: The examples [n, features].
        y: Their classes [n] from 0, or bool [n, labels].
        names: [classes or 0, features], further examples from the classes' names.
        pile: [m, features].
        prior: The meta-trained numbers.
    """

    x: np.ndarray
    y: np.ndarray
    names: np.ndarray
    pile: np.ndarray
    prior: PyTree


class _Features(pydantic.BaseModel, arbitrary_types_allowed=True):
    """A transformer's settings, and its output for one fixed input."""

    kind: Literal["texts", "images"]
    settings: dict[Literal["encoder", "prefix", "backbone", "image_size"], str | int | None]
    probe: np.ndarray


class Stored(pydantic.BaseModel, arbitrary_types_allowed=True):
    """A file's content. `columns` are the features' names, if they came as a data frame."""

    task: Task
    classes: list[Class]
    none_label: Class | None
    columns: list[str] | None
    features: _Features | None

    def transformer(self, source: object) -> Transformer | None:
        """The one that made the features, if it still gives the same."""
        if self.features is None:
            return None
        kind, then = self.features.kind, self.features.probe
        features = _KINDS[kind](**self.features.settings)
        now = features.transform([_PROBES[kind]])[0]
        if now.shape != then.shape or np.linalg.norm(now - then) > 0.05 * np.linalg.norm(then):
            raise InputError(f"{features} has changed since {source} was saved. Fit it again")
        return features


def write(
    path: str | os.PathLike[str], task: Task, features: Transformer | None, **rest: Any
) -> None:
    """Writes a `Stored`, for its owner alone, since features give away what they describe."""
    content = {"task": task._asdict(), "features": features and _described(features), **rest}
    write_msgpack(Path(path).expanduser(), _FORMAT, _VERSION, content, private=True)


def read(path: str | os.PathLike[str]) -> Stored:
    with validating(f"{path} is damaged"):
        return Stored.model_validate(read_msgpack(Path(path).expanduser(), _FORMAT, _VERSION))


def _described(features: Transformer) -> dict[str, Any]:
    settings: dict[str, Any]
    if isinstance(features, TextFeatures):
        kind, settings = "texts", {"encoder": _name(features.encoder), "prefix": features.prefix}
    elif isinstance(features, ImageFeatures):
        kind = "images"
        settings = {"backbone": _name(features.backbone), "image_size": features.size}
    else:
        raise InputError(f"features must be TextFeatures or ImageFeatures, not {features}")
    probe: Any = _PROBES[kind]
    return {"kind": kind, "settings": settings, "probe": features.transform([probe])[0]}


def _name(network: str | os.PathLike[str]) -> str:
    """A folder's full path, so that it is found from anywhere, or else the hub's name."""
    folder = Path(network).expanduser()
    return str(folder.resolve()) if folder.is_dir() else os.fspath(network)
