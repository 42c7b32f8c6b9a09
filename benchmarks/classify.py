#!/usr/bin/env python3
"""The accuracy of `metalearn classify` beside its rivals, for docs/researchers/classify.md.

benchmarks/classify.py --celeba=DIR --wbcatt=DIR --scientsbank=DIR
"""

import collections
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from absl import app, flags
from kept_features import cached
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler

from metalearn.classify import FewShotClassifier, ImageFeatures, TextFeatures, label_next
from metalearn.data.images.decoding import decode_square
from metalearn.metrics import estimate

FLAGS = flags.FLAGS
flags.DEFINE_string("celeba", None, "CelebA, in its original layout.")
flags.DEFINE_string("wbcatt", None, "WBCAtt: images.zip, attributes.csv and partition.csv.")
flags.DEFINE_string("scientsbank", None, "SciEntsBank, as in docs/researchers/rubric-data.md.")
flags.DEFINE_integer("draws", 20, "Draws of the examples, for each task.", 2)

HAIR = ["Black_Hair", "Blond_Hair", "Brown_Hair", "Gray_Hair"]
IMAGE_SHOTS, TEXT_SHOTS = 5, 8
ADDED = 5
"""The examples added in each of two further rounds of labelling."""


class Task(NamedTuple):
    """Features `x` [n, width] of the classes `y` [n], and the `texts` that they describe."""

    x: np.ndarray
    y: np.ndarray
    shots: int
    texts: Sequence[str] = ()


def some_of_each(classes: pd.Series, count: int) -> pd.Series:
    return classes.sample(frac=1, random_state=0).groupby(classes).head(count)


def hair(folder: Path) -> Task:
    """100 test faces of each colour, among those that have exactly one."""
    table = pd.read_csv(folder / "list_attr_celeba.txt", sep=r"\s+", skiprows=1)[HAIR] > 0
    split = pd.read_csv(folder / "list_eval_partition.txt", sep=r"\s+", header=None, index_col=0)[1]
    images = folder / "img_align_celeba"
    held = table.index.isin([file.name for file in images.iterdir()])
    table = table[held & (table.sum(axis=1) == 1) & (split[table.index] == 2)]
    y = some_of_each(table.idxmax(axis=1), 100)
    x = cached("hair", lambda: ImageFeatures().transform([images / name for name in y.index]))
    return Task(x, pd.factorize(y)[0], IMAGE_SHOTS)


def nucleus(folder: Path) -> Task:
    """70 test cells of each of the six shapes."""
    table, split = (
        pd.read_csv(folder / f"{n}.csv", index_col=0) for n in ("attributes", "partition")
    )
    shapes = table[split["split"] == "test"].filter(like="nucleus_shape").idxmax(axis=1)
    y, features = some_of_each(shapes, 70), ImageFeatures()
    with zipfile.ZipFile(folder / "images.zip") as files:
        pixels = [decode_square(files.read(f"images/{name}"), features.size) for name in y.index]
    return Task(
        cached("nucleus", lambda: features.transform(pixels)), pd.factorize(y)[0], IMAGE_SHOTS
    )


def answers(folder: Path) -> Iterator[tuple[str, list[Task]]]:
    """The distinct answers to held-out questions, by their grade and by their science module."""
    split = json.loads((folder / "split.json").read_bytes())
    table = pd.read_json(folder / "submissions.jsonl", lines=True).drop_duplicates("text")
    table = table[table["question_id"].isin(split["held-out-exam"] + split["held-out-question"])]
    table = table.reset_index()
    x = cached("answers", lambda: TextFeatures().transform(table["text"]))

    def task(y: pd.Series) -> Task:
        y = y[y.groupby(y).transform("size") >= 2 * TEXT_SHOTS]
        return Task(x[y.index], pd.factorize(y)[0], TEXT_SHOTS, list(table["text"][y.index]))

    tasks = [task(rows["labels"].str[0]) for _, rows in table.groupby("question_id")]
    yield "SciEntsBank, grade", [each for each in tasks if each.y.any()]
    yield "SciEntsBank, module", [task(some_of_each(table["question_id"].str[:2], 60))]


def draw(y: np.ndarray, sizes: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """A mask [n] with `sizes[c]` examples of each class."""
    rows = [rng.choice(np.flatnonzero(y == c), n, replace=False) for c, n in enumerate(sizes)]
    return np.isin(np.arange(len(y)), np.concatenate(rows))


def ours(task: Task, known: np.ndarray) -> FewShotClassifier:
    return FewShotClassifier().fit(task.x[known], task.y[known], task.x[~known])


def scores(task: Task, rng: np.random.Generator) -> dict[str, float]:
    """The figures of one draw. Accuracies are means over the classes, unless over items."""
    x, y, classes = task.x, task.y, task.y.max() + 1
    standard, known = StandardScaler().fit_transform(x), draw(y, [task.shots] * classes, rng)

    def logistic(features: np.ndarray, known: np.ndarray, **options: object) -> np.ndarray:
        model = LogisticRegression(max_iter=1000, **options).fit(features[known], y[known])
        return model.predict(features[~known])

    def accuracy(predicted: np.ndarray, known: np.ndarray) -> float:
        return balanced_accuracy_score(y[~known], predicted)

    classifier, found = ours(task, known), {"chance": 1 / classes}
    rivals = {"ours": classifier.predict(x[~known]), "logistic": logistic(standard, known)}
    for name, predicted in rivals.items():
        found[name] = accuracy(predicted, known)
        found[f"over items: {name}"] = np.mean(predicted == y[~known])
    found["ours - logistic"] = found["ours"] - found["logistic"]
    if task.texts:
        counts = TfidfVectorizer().fit_transform(task.texts)
        found["TF-IDF"] = accuracy(logistic(counts, known, C=10), known)
        found["ours - TF-IDF"] = found["ours"] - found["TF-IDF"]

    left_out = classifier.leave_one_out()
    assert left_out is not None
    found["leave-one-out"] = left_out.right / left_out.total
    found["its interval holds"] = left_out.low <= found["ours"] <= left_out.high
    found["mean probability"] = classifier.predict_proba(x[~known]).max(1).mean()

    uneven = draw(y, rng.permutation(np.resize([3, 12], classes)).tolist(), rng)
    found["3 or 12 a class: ours"] = accuracy(ours(task, uneven).predict(x[~uneven]), uneven)
    balanced = logistic(standard, uneven, class_weight="balanced")
    found["3 or 12 a class: logistic"] = accuracy(balanced, uneven)

    suggested, random = known.copy(), known.copy()
    random[rng.choice(np.flatnonzero(~known), 2 * ADDED, replace=False)] = True
    for _ in range(2):
        rest = np.flatnonzero(~suggested)
        suggested[rest[label_next(classifier.predict_proba(x[rest]), ADDED)]] = True
        classifier = ours(task, suggested)
    # On the whole pile, with the labelled ones right, since the two leave different rests.
    whole = [
        balanced_accuracy_score(y, np.where(mask, y, fitted.predict(x)))
        for mask, fitted in ((suggested, classifier), (random, ours(task, random)))
    ]
    return found | {"10 suggested - 10 random": whole[0] - whole[1]}


def report(name: str, tasks: list[Task]) -> None:
    """Intervals are over the draws of one task, or else over the tasks."""
    figures, rng = collections.defaultdict(list), np.random.default_rng(0)
    for task in tasks:
        for _ in range(FLAGS.draws):
            for key, value in scores(task, rng).items():
                figures[key].append(100 * value)
    groups = np.repeat(np.arange(len(tasks)), FLAGS.draws) if len(tasks) > 1 else None
    print(f"{name}: {len(tasks)} task(s), {sum(len(task.y) for task in tasks)} items")
    for key, values in figures.items():
        print("  {:<28}{:6.1f} ± {:.1f}".format(key, *estimate(values, groups)), flush=True)


def main(argv: list[str]) -> None:
    if not (FLAGS.celeba or FLAGS.wbcatt or FLAGS.scientsbank):
        raise app.UsageError("Give --celeba, --wbcatt or --scientsbank")
    if FLAGS.celeba:
        report("CelebA, hair colour", [hair(Path(FLAGS.celeba).expanduser())])
    if FLAGS.wbcatt:
        report("WBCAtt, nucleus shape", [nucleus(Path(FLAGS.wbcatt).expanduser())])
    for name, tasks in answers(Path(FLAGS.scientsbank).expanduser()) if FLAGS.scientsbank else ():
        report(name, tasks)


if __name__ == "__main__":
    app.run(main)
