#!/usr/bin/env python3
"""Replays an instructor who labels a question's answers, and scores what the tool says of the rest.

benchmarks/replay.py --data_dirs=A,B --labels=100,30 --output=DIR

A seed sets half of each question's students aside before any labelling. Their answers are never
offered, and every method is scored on them at every count of labels, with a set's options pooled.
"""

import functools
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import platformdirs
from absl import app, flags
from matplotlib.figure import Figure
from scipy import special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score
from tqdm import tqdm

from metalearn import data, metrics
from metalearn import prototransformer as pt
from metalearn.feedback.deciding import assess
from metalearn.feedback.deciding.scorers import Margins, Scorer, Similarity, grader_scorer
from metalearn.feedback.predictions import open_model
from metalearn.feedback.records import NO, OPEN, YES, Assessment

FLAGS = flags.FLAGS
flags.DEFINE_list("data_dirs", None, "Folders in the layout of docs/rubric-data.md.", required=True)
flags.DEFINE_list("labels", ["100"], "The most answers to label: one number, or one a folder.")
flags.DEFINE_string("split", "held-out-exam", "A set with no split.json is used whole.")
flags.DEFINE_integer("seeds", 5, "How many to average.", 1)
flags.DEFINE_integer("batch", 5, "Guided labels between refits.", 1)
flags.DEFINE_float("target_precision", 0.9, "As in `metalearn feedback`.", 0, 1)
flags.DEFINE_string("model", pt.KernelSettings.encoder, "A model's file, or an encoder.")
flags.DEFINE_string("cache_dir", None, "For embeddings. Default: the user's cache.")
flags.DEFINE_string("output", "runs/replay", "A folder for replay.json, .md and .png.")

STOPS = (10, 20, 30, 40, 60, 80)
"""The counts of labels that are scored, besides the last."""
METHODS = {
    "Model, guided": ("model", True),
    "Model, random": ("model", False),
    "TF-IDF, guided": ("tfidf", True),
    "TF-IDF, random": ("tfidf", False),
}
COLUMNS = {
    "precision": "Right among `yes`",
    "missed": "True decided `no`",
    "recall": "True decided `yes`",
    "decided": "Options decided",
    "workload": "Answers left",
    "ap": "AP",
    "brier": "Brier",
    "calibration_error": "Calibration error",
}
TFIDF_C = 300.0
"""Of 30, 100 and 300, the best for TF-IDF on training and validation questions."""

Curves = Mapping[str, Mapping[int, Mapping[str, metrics.Estimate]]]
"""By method, then count of labels, then figure."""


def tfidf_scorer(question: data.Question) -> Scorer:
    """`pt.tfidf_scores`' model, solved for all options at once, since a replay refits it often."""
    counter = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 3), sublinear_tf=True)
    rows = counter.fit_transform([submission.text for submission in question.submissions])
    gram = (rows @ rows.T).toarray()

    def similarity(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return gram[np.ix_(a, b)]

    def fit(support: np.ndarray, marks: np.ndarray) -> tuple[Margins, Similarity]:
        # The constant is an intercept with a wide prior, which stays finite with only one class.
        kernel = TFIDF_C * similarity(support, support) + 100
        columns, column_of = np.unique(marks.T, axis=0, return_inverse=True)
        weights = _logistic_weights(kernel, columns)[column_of].T
        return lambda rows: (TFIDF_C * similarity(rows, support) + 100) @ weights, similarity

    return Scorer(fit, similarity)


def _logistic_weights(kernel: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Dual weights [options, m] for `kernel` [m, m] and `marks` [options, m], by Newton's steps."""
    weights, moving = np.zeros(marks.shape), np.ones(len(marks), bool)
    for _ in range(30):
        given, margins = marks[moving] != OPEN, weights[moving] @ kernel
        p = special.expit(margins)
        curvature = given * p * (1 - p)
        system = curvature[:, :, None] * kernel + np.eye(len(kernel))
        goal = curvature * margins + given * (marks[moving] - p)
        weights[moving] = np.linalg.solve(system, goal[:, :, None])[:, :, 0]
        moving[moving] = abs(weights[moving] @ kernel - margins).max(1) > 0.05
        if not moving.any():
            break
    return weights


def true_marks(question: data.Question) -> np.ndarray:
    """Int8 [n, options]."""
    marks = [[o.option_id in s.labels for o in question.options] for s in question.submissions]
    return np.array(marks, np.int8)


def scored_half(question: data.Question, rng: np.random.Generator) -> np.ndarray:
    """[n] bool: the submissions of a random half of the students."""
    students, owners = np.unique([s.student_id for s in question.submissions], return_inverse=True)
    return rng.permutation(len(students))[owners] < len(students) // 2


def replay(
    scorer: Scorer,
    question: data.Question,
    pool: np.ndarray,
    stops: Sequence[int],
    *,
    batch: int | None,
    target: float,
) -> Iterator[Assessment]:
    """The assessment at each of the rising `stops`, or once all of `pool` [m] is labelled.

    Labels follow the tool's order, refitted after every `batch`. If that is None, the pool's order.
    """
    truth, spent = true_marks(question), 0
    marks, offered = np.full_like(truth, OPEN), np.isin(np.arange(len(truth)), pool)
    refit = functools.partial(assess, scorer, question, target_precision=target, offered=offered)
    said = refit(marks)
    for stop in stops:
        while left := min(stop, len(pool)) - spent:
            rows = said.order[: min(batch, left)] if batch else pool[spent:stop]
            marks[rows] = truth[rows]
            said, spent = refit(marks), spent + len(rows)
        yield said


def pooled_scores(runs: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> dict[str, float]:
    """For each question's true marks, probabilities and decisions, all [scored, options].

    "base_brier" is that of a forecast that knows each option's prevalence in the scored answers.
    """
    truth, p, decision = (np.concatenate(part, axis=None) for part in zip(*runs, strict=True))
    base = np.concatenate([np.tile(marks.mean(0), len(marks)) for marks, _, _ in runs])

    def share(flags: np.ndarray) -> float:
        return float(flags.mean()) if len(flags) else np.nan

    return {
        "precision": share(truth[decision == YES]),
        "missed": share(decision[truth == YES] == NO),
        "recall": share(decision[truth == YES] == YES),
        "decided": share(decision != OPEN),
        "workload": share(np.concatenate([(made == OPEN).any(1) for _, _, made in runs])),
        "ap": float(average_precision_score(truth, p)),
        **metrics.calibration_scores(truth, p),
        "base_brier": metrics.calibration_scores(truth, base)["brier"],
        "prevalence": share(truth),
    }


def replay_set(name: str, questions: Sequence[data.Question], grader: pt.Grader, most: int) -> dict:
    """Each seed's figures, by method and count of labels, and the labels really spent."""
    stops = [stop for stop in STOPS if stop < most] + [most]
    runs: dict[tuple[str, int, int], list] = {}
    pools = []
    for number, question in enumerate(tqdm(questions, name, unit="question")):
        scorers = {"model": grader_scorer(grader, question), "tfidf": tfidf_scorer(question)}
        for seed in range(FLAGS.seeds):
            rng = np.random.default_rng([seed, number])
            scored = scored_half(question, rng)
            pool, truth = rng.permutation(np.flatnonzero(~scored)), true_marks(question)[scored]
            pools.append(len(pool))
            for method, (model, guided) in METHODS.items():
                batch, target = FLAGS.batch if guided else None, FLAGS.target_precision
                steps = replay(scorers[model], question, pool, stops, batch=batch, target=target)
                for stop, said in zip(stops, steps, strict=True):
                    run = truth, said.probability[scored], said.decision[scored]
                    runs.setdefault((method, stop, seed), []).append(run)
    seeds = range(FLAGS.seeds)
    return {
        "questions": len(questions),
        "mean_labels": {stop: float(np.minimum(pools, stop).mean()) for stop in stops},
        "seeds": {
            method: {stop: [pooled_scores(runs[method, stop, s]) for s in seeds] for stop in stops}
            for method in METHODS
        },
    }


def averaged(result: Mapping) -> Curves:
    """Over the seeds. A seed with no `yes` decision has no precision, and is left out of that."""

    def mean(values: list[float]) -> metrics.Estimate:
        return metrics.estimate([value for value in values if not np.isnan(value)] or [np.nan])

    return {
        method: {
            stop: {key: mean([seed[key] for seed in seeds]) for key in seeds[0]}
            for stop, seeds in curve.items()
        }
        for method, curve in result["seeds"].items()
    }


def table(name: str, result: Mapping) -> str:
    """In Markdown: each method at the last count of labels, and the guided model on the way."""
    curves, most = averaged(result), max(result["mean_labels"])
    last = curves["Model, guided"][most]
    lines = [
        f"{name}: {result['questions']} questions, prevalence {last['prevalence']}, "
        f"base rate's Brier score {last['base_brier']}\n",
        f"| Method | Labels | {' | '.join(COLUMNS.values())} |",
        "| --- " * (2 + len(COLUMNS)) + "|",
    ]
    for method, curve in curves.items():
        for stop in curve if method == "Model, guided" else [most]:
            cells = " | ".join(str(curve[stop][key]) for key in COLUMNS)
            lines.append(f"| {method} | {result['mean_labels'][stop]:.0f} | {cells} |")
    return "\n".join(lines) + "\n"


def figure(results: Mapping[str, Mapping]) -> Figure:
    """A column for each set, with labels spent against quality and the remaining work."""
    rows = {
        "ap": "Average precision",
        "decided": "Share of options decided",
        "workload": "Share of answers left to review",
    }
    drawn = Figure(figsize=(max(3.6 * len(results), 7), 8), layout="constrained")
    grid = drawn.subplots(len(rows), len(results), sharex="col", squeeze=False)
    for axes, (name, result) in zip(grid.T, results.items(), strict=True):
        spent = list(result["mean_labels"].values())
        for method, curve in averaged(result).items():
            model, guided = METHODS[method]
            colour = "#0072b2" if model == "model" else "#d55e00"
            for axis, key in zip(axes, rows, strict=True):
                mean, half = np.array([point[key] for point in curve.values()]).T
                axis.plot(spent, mean, "o-" if guided else "x--", color=colour, ms=4, label=method)
                axis.fill_between(spent, mean - half, mean + half, color=colour, alpha=0.1, lw=0)
                axis.spines[["top", "right"]].set_visible(False)
                axis.grid(color="#e5e5e5")
        for axis in axes[1:]:
            axis.set_ylim(0, 1.02)
        axes[0].set_title(name)
        axes[-1].set_xlabel("Answers labelled, mean a question")
    for axis, title in zip(grid[:, 0], rows.values(), strict=True):
        axis.set_ylabel(title)
    legend = grid[0, 0].get_legend_handles_labels()
    drawn.legend(*legend, loc="outside lower center", ncols=len(METHODS), frameon=False)
    return drawn


def chosen_questions(folder: str) -> tuple[str, list[data.Question]]:
    course = data.read_rubric_set(folder)
    keys = course.splits.get(FLAGS.split, ()) if course.splits else course.questions
    questions = [course.questions[key] for key in keys]
    questions = [
        q for q in questions if q.options and len({s.student_id for s in q.submissions}) > 1
    ]
    if not questions:
        raise ValueError(f"{folder} has no {FLAGS.split} question with a rubric and two students")
    return course.name, questions


def main(argv: list[str]) -> None:
    labels = FLAGS.labels * len(FLAGS.data_dirs) if len(FLAGS.labels) == 1 else FLAGS.labels
    if len(labels) != len(FLAGS.data_dirs) or not all(n.isdecimal() and int(n) for n in labels):
        raise app.UsageError("--labels needs a positive number, or one for each of --data_dirs")
    root = os.environ.get("METALEARN_CACHE") or platformdirs.user_cache_dir("metalearn")
    cache = FLAGS.cache_dir or Path(root) / "embeddings"
    try:
        sets = [chosen_questions(folder) for folder in FLAGS.data_dirs]
        grader = open_model(FLAGS.model, cache_dir=cache)
        (output := Path(FLAGS.output).expanduser()).mkdir(parents=True, exist_ok=True)
        results = {
            name: replay_set(name, questions, grader, int(most))
            for (name, questions), most in zip(sets, labels, strict=True)
        }
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
    settings = {key: FLAGS[key].value for key in ("split", "batch", "target_precision", "model")}
    text = json.dumps({**settings, "sets": results}, indent=1).replace(": NaN", ": null")
    (output / "replay.json").write_text(text)
    print(tables := "\n".join(table(name, result) for name, result in results.items()))
    (output / "replay.md").write_text(tables, "utf-8")
    figure(results).savefig(output / "replay.png", dpi=100)


if __name__ == "__main__":
    app.run(main)
