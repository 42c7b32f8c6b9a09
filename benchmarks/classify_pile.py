#!/usr/bin/env python3
"""What the unlabelled pile adds to `metalearn classify`, for docs/researchers/transductive.md.

benchmarks/classify_pile.py --cifar=DIR --intents=DIR
"""

import collections
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from absl import app, flags
from kept_features import cached
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from metalearn import data
from metalearn.classify import FewShotClassifier, ImageFeatures, TextFeatures
from metalearn.classify.labels import as_words
from metalearn.learners.building.pile.inference import untrained
from metalearn.metrics import estimate

FLAGS = flags.FLAGS
flags.DEFINE_string("cifar", None, "CIFAR-100.")
flags.DEFINE_string("intents", None, "A folder of CSV files with the columns part, text and label.")
flags.DEFINE_enum("split", "test", ["validation", "test"], "The classes or texts to classify.")
flags.DEFINE_integer("tasks", 1000, "Of each kind, on CIFAR-FS.", 2)
flags.DEFINE_integer("images", 600, "Of each CIFAR-FS class.", 100, 600)

NONE = -1
PILES = [15] * 5, [90, 3, 3, 2, 2], [90, 10]


class Task(NamedTuple):
    """Examples `x` [n, width] of the classes `y` [n], and a `pile` [m, width] with its `truth`."""

    x: np.ndarray
    y: np.ndarray
    pile: np.ndarray
    truth: np.ndarray
    names: np.ndarray | None = None


def right(task: Task) -> dict[str, np.ndarray]:
    """Whether each way of classifying gets each row of the pile right. No prediction is wrong."""
    ours = FewShotClassifier(none_label=NONE)
    plain = FewShotClassifier(params={"prior": untrained(jax.random.key(0))}, none_label=NONE)
    scale = StandardScaler().fit(np.r_[task.x, task.pile]).transform
    logistic = LogisticRegression(max_iter=1000).fit(scale(task.x), task.y)
    found = {
        "with the pile": ours.fit(task.x, task.y, task.pile, task.names).predict(task.pile),
        "without": ours.fit(task.x, task.y, None, task.names).predict(task.pile),
        "untrained, with the pile": plain.fit(task.x, task.y, task.pile, task.names).predict(
            task.pile
        ),
        "logistic regression": logistic.predict(scale(task.pile)),
    }
    if task.names is not None:
        found["the pile, no names"] = ours.fit(task.x, task.y, task.pile).predict(task.pile)
        found["neither"] = ours.fit(task.x, task.y).predict(task.pile)
    return {name: chosen == task.truth for name, chosen in found.items()}


def report(title: str, figures: dict[str, Sequence[float] | np.ndarray]) -> None:
    print(title)
    for name, values in figures.items():
        print("  {:<28}{:6.1f} ± {:.1f}".format(name, *estimate(100 * np.asarray(values))))
    print(end="", flush=True)


def cifar(folder: Path) -> None:
    """The intervals are over the tasks."""
    images = data.read_benchmark("cifar_fs", folder)
    classes = np.flatnonzero(images.class_split == (1 if FLAGS.split == "validation" else 2))
    rows = np.concatenate([np.flatnonzero(images.labels == c)[: FLAGS.images] for c in classes])
    x = cached(
        f"cifar-{FLAGS.split}-{FLAGS.images}",
        lambda: ImageFeatures().transform(images.images[rows]),
    ).reshape(len(classes), FLAGS.images, -1)
    for sizes in PILES:
        for shots in (1, 5):
            rng, figures = np.random.default_rng(0), collections.defaultdict(list)
            y, truth = np.repeat(range(len(sizes)), shots), np.repeat(range(len(sizes)), sizes)
            for _ in range(FLAGS.tasks):
                drawn = [
                    x[c, rng.choice(FLAGS.images, shots + size, replace=False)]
                    for c, size in zip(rng.permutation(len(x)), sizes, strict=False)
                ]
                examples = np.concatenate([own[:shots] for own in drawn])
                pile = np.concatenate([own[shots:] for own in drawn])
                for name, each in right(Task(examples, y, pile, truth)).items():
                    figures[name].append(each.mean())
            report(f"CIFAR-FS, {shots}-shot, a pile of {sizes}", dict(figures))


def intents(file: Path) -> None:
    """The published five examples of each class. The intervals are over the texts."""
    table, features = pd.read_csv(file), TextFeatures()

    def embedded(texts: Sequence[str]) -> np.ndarray:
        digest = hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]
        return cached(f"{file.stem}-{digest}", lambda: features.transform(texts))

    five, asked, strays = (
        table[table["part"] == part] for part in ("five", FLAGS.split, f"{FLAGS.split}-none")
    )
    classes = pd.Index(np.unique(five["label"]))
    task = Task(
        embedded(list(five["text"])),
        classes.get_indexer(five["label"]),
        embedded(list(asked["text"])),
        classes.get_indexer(asked["label"]),
        embedded(as_words(list(classes)) or []),
    )
    report(f"{file.stem}: {len(classes)} classes, {len(asked):,} texts", dict(right(task)))
    if len(strays):
        mixed = np.r_[task.pile, embedded(list(strays["text"]))]
        is_stray = np.arange(len(mixed)) >= len(asked)
        for name, pile in (("with", mixed), ("without", None)):
            ours = FewShotClassifier(none_label=NONE).fit(task.x, task.y, pile, task.names)
            chosen, _, none = ours.decide(mixed)
            report(
                f"And {len(strays):,} of no class, {name} the pile: "
                f"ROC-AUC {roc_auc_score(is_stray, none):.3f}",
                {
                    "of no class, and left out": chosen[is_stray] == NONE,
                    "of a class, and left out": chosen[~is_stray] == NONE,
                    "of a class, and right": chosen[~is_stray] == task.truth,
                },
            )


def main(argv: list[str]) -> None:
    if not (FLAGS.cifar or FLAGS.intents):
        raise app.UsageError("Give --cifar or --intents")
    if FLAGS.cifar:
        cifar(Path(FLAGS.cifar).expanduser())
    for file in sorted(Path(FLAGS.intents).expanduser().glob("*.csv")) if FLAGS.intents else ():
        intents(file)


if __name__ == "__main__":
    app.run(main)
