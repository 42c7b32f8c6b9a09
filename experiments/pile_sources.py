"""The labelled features from which `classify_prior.py` draws its tasks. All are training splits."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from metalearn import data
from metalearn.classify import ImageFeatures, TextFeatures
from metalearn.data.images.decoding import decode_square

Cached = Callable[[str, Callable[[], np.ndarray]], np.ndarray]


class Source(NamedTuple):
    """Features `x` [n, width] of the classes `y` [n], and `strangers` [s, width] of none of them.

    Attributes:
        separate: Whether a class that a task leaves out is like none of the others, as a kind of
            thing is and a grade is not.
    """

    x: np.ndarray
    y: np.ndarray
    strangers: np.ndarray
    separate: bool


def image_sources(
    cifar: Path, omniglot: Path, wbcatt: Path, cached: Cached
) -> dict[str, list[Source]]:
    features = ImageFeatures()

    def some(name: str, images: data.ClassSet, classes: int, each: int) -> tuple[np.ndarray, ...]:
        labels = np.random.default_rng(0).permutation(np.flatnonzero(images.class_split == 0))
        rows = np.concatenate([np.flatnonzero(images.labels == c)[:each] for c in labels[:classes]])
        return cached(name, lambda: features.transform(images.images[rows])), images.labels[rows]

    things, kinds = some("cifar", data.read_benchmark("cifar_fs", cifar), 64, 70)
    drawings, characters = some("omniglot", data.read_class_set(omniglot, image_size=28), 64, 20)

    table, split = (
        pd.read_csv(wbcatt / f"{n}.csv", index_col=0) for n in ("attributes", "partition")
    )
    table = table[split["split"] == "train"].sample(1500, random_state=0)
    with zipfile.ZipFile(wbcatt / "images.zip") as files:
        pixels = (decode_square(files.read(f"images/{n}"), features.size) for n in table.index)
        cells = cached("wbcatt", lambda: features.transform(pixels))
    columns = [table[name] for name in table] + [
        table.filter(like="nucleus_shape").idxmax(axis=1)
    ] * 8
    types = pd.factorize(split["cell_type"][table.index])[0]
    return {
        "CIFAR's classes": [Source(things, kinds, np.r_[drawings, cells], True)],
        "Omniglot's characters": [Source(drawings, characters, things, True)],
        "WBCAtt's types": [Source(cells, types, things, False)],
        "WBCAtt's attributes": [Source(cells, pd.factorize(y)[0], things, False) for y in columns],
    }


def text_sources(scientsbank: Path, cached: Cached) -> dict[str, list[Source]]:
    table = pd.read_json(scientsbank / "submissions.jsonl", lines=True).drop_duplicates("text")
    training = json.loads((scientsbank / "split.json").read_bytes())["train"]
    table = table[table["question_id"].isin(training)]
    questions, modules, grades = (
        pd.factorize(column)[0]
        for column in (table["question_id"], table["question_id"].str[:2], table["labels"].str[0])
    )
    x = cached("scientsbank", lambda: TextFeatures().transform(table["text"]))
    by_grade = [
        Source(x[own], grades[own], x[modules != modules[own][0]][::20], False)
        for own in questions == np.unique(questions)[:, None]
    ]
    return {
        "SciEntsBank's questions": [Source(x, questions, x[:0], True)],
        "SciEntsBank's modules": [Source(x, modules, x[:0], True)],
        "SciEntsBank's grades": by_grade,
    }


def blob_sources(count: int = 200) -> dict[str, list[Source]]:
    """Gaussian classes of 2 to 128 features, for tables of numbers, which no network has made."""
    rng, sources = np.random.default_rng(0), []
    for _ in range(count):
        width, y = int(2 ** rng.uniform(1, 7)), np.arange(1200) % 6
        is_tight = rng.random() < 0.3  # As are forms or screenshots, which are nearly copies.
        apart = np.exp(rng.uniform(1.8, 6) if is_tight else rng.uniform(-0.5, 1.8)) / width**0.35
        mixing = np.eye(width) + rng.normal(size=(width, width)) * rng.uniform(0, 1) / width**0.5
        x = (apart * rng.normal(size=(6, width))[y] + rng.normal(size=(len(y), width))) @ mixing
        strangers = rng.normal(size=(100, width)) * x.std(0) * 4
        sources.append(Source(x.astype(np.float32), y, strangers.astype(np.float32), False))
    return {"Gaussians": sources}
