#!/usr/bin/env python3
"""Replays an instructor who follows the tool until nothing is deferred, on sets with known labels.

benchmarks/replay.py --data_dirs=A,B --output=DIR

It reports the share of submissions that she opens and the share that end with a wrong option, from
each way of starting, and how well the tool foresaw them. A folder with a `results.jsonl` (each line
a `submission_id` and Gradescope's `tests`) is replayed with and without it. A question's
`reference_answers` are used. If every submission has exactly one option, they exclude each other
and the first is worth a point. Otherwise each costs a point.
"""

import functools
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from absl import app, flags
from matplotlib.figure import Figure
from scipy import special
from sklearn.feature_extraction.text import TfidfVectorizer
from tqdm import tqdm

from metalearn import InputError, data, feedback, prototransformer as pt
from metalearn.feedback import DEFERRED, UNCHECKED

FLAGS = flags.FLAGS
flags.DEFINE_list(
    "data_dirs", None, "Folders in the layout of docs/researchers/rubric-data.md.", required=True
)
flags.DEFINE_string("split", "held-out-exam", "A set with no split.json is used whole.")
flags.DEFINE_integer("seeds", 3, "How many to average.", 1)
flags.DEFINE_bool("rivals", True, "On the first seed: other promises, rivals and the figure.")
flags.DEFINE_integer("batch", 5, "Labels between refits, or a tenth of those so far if more.", 1)
flags.DEFINE_string("model", pt.KernelSettings.encoder, "A model's file, or an encoder.")
flags.DEFINE_string("cache_dir", None, "For embeddings. Default: the user's cache.")
flags.DEFINE_string("output", "runs/replay", "A folder for replay.json, .md and .png.")

SHARES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85)
"""The shares of the distinct answers at which a curve has a point."""
CURVES = {
    "Model": ("#0072b2", "-"),
    "Model, random order": ("#0072b2", "--"),
    "TF-IDF": ("#d55e00", "-"),
    "Commonest marks, random order": ("#777777", ":"),
}
STOPS = {
    "Promise of 2%": ("Promise of 2%", "^"),
    "Promise of 5%": ("No labels", "o"),
    "Promise of 10%": ("Promise of 10%", "s"),
}
TABLES: dict[str, list[tuple[str, ...]]] = {
    "Opened / wrong / wrong among the decided, %": [
        ("opened",),
        ("wrong",),
        ("decided wrong", "decided"),
    ],
    "Expected wrong / underpaid / expected underpaid, %": [
        ("expected",),
        ("underpaid",),
        ("expected underpaid",),
    ],
    "Runs far over the promise / forecasts that held, %": [
        ("far over", "runs"),
        ("held", "forecasts"),
    ],
}
"""Each figure is a count, as a share of the submissions or of another count."""
OWN = -1
TFIDF_C = 300.0
"""Of 30, 100 and 300, the best for TF-IDF on training and validation questions."""


class Pile(NamedTuple):
    """A question's n distinct texts. `texts` [s] has each submission's, `truth` is [s, options].

    Without a `course`, as with `grade`, the tool knows nothing of how or when a text was opened.
    """

    predictor: feedback.Predictor
    students: np.ndarray
    texts: np.ndarray
    truth: np.ndarray
    exclusive: list[list[int]]
    course: bool = True

    @property
    def answers(self) -> np.ndarray:
        """[n, options] the marks that she gives each text."""
        return self.truth[np.unique(self.texts, return_index=True)[1]]

    @property
    def points(self) -> np.ndarray:
        options = self.truth.shape[1]
        return np.eye(options)[0] if self.exclusive else -np.ones(options)

    def assess(self, turns: np.ndarray, max_wrong: float) -> feedback.Assessment:
        """Once she has opened the texts that have `turns` [n]. Those at `OWN` she chose herself."""
        return feedback.assess(
            self.predictor,
            self.students,
            np.where(turns[:, None] != 0, self.answers, UNCHECKED),
            copies=np.bincount(self.texts),
            exclusive=self.exclusive,
            max_wrong=max_wrong,
            turns=turns.clip(0) * self.course,
            points=self.points,
        )

    def counts(self, turns: np.ndarray, decision: np.ndarray) -> dict[str, int]:
        errors, decided = decision[self.texts] - self.truth, turns[self.texts] == 0
        return {
            "submissions": len(self.texts),
            "opened": int(np.count_nonzero(turns)),
            "wrong": int(errors.any(1).sum()),
            "decided": int(decided.sum()),
            "decided wrong": int(errors[decided].any(1).sum()),
            "underpaid": int((errors[decided] @ self.points < 0).sum()),
        }


def tfidf_predictor(question: data.Question) -> feedback.Predictor:
    """The TF-IDF baseline, solved for all options at once, since a replay refits it often."""
    counter = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 3), sublinear_tf=True)
    rows = counter.fit_transform([submission.text for submission in question.submissions])
    gram = (rows @ rows.T).toarray()

    def similarity(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return gram[np.ix_(a, b)]

    def fit(support: np.ndarray, marks: np.ndarray) -> tuple[Callable, Callable]:
        # The constant is an intercept with a wide prior, which stays finite with only one class.
        kernel = TFIDF_C * similarity(support, support) + 100
        columns, column_of = np.unique(marks.T, axis=0, return_inverse=True)
        weights = _logistic_weights(kernel, columns)[column_of].T
        return lambda rows: (TFIDF_C * similarity(rows, support) + 100) @ weights, similarity

    return feedback.Predictor(fit, similarity)


def _logistic_weights(kernel: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Dual weights [options, m] for `kernel` [m, m] and `marks` [options, m], by Newton's steps."""
    weights, moving = np.zeros(marks.shape), np.ones(len(marks), bool)
    for _ in range(30):
        given, margins = marks[moving] != UNCHECKED, weights[moving] @ kernel
        p = special.expit(margins)
        curvature = given * p * (1 - p)
        system = curvature[:, :, None] * kernel + np.eye(len(kernel))
        goal = curvature * margins + given * (marks[moving] - p)
        weights[moving] = np.linalg.solve(system, goal[:, :, None])[:, :, 0]
        moving[moving] = abs(weights[moving] @ kernel - margins).max(1) > 0.05
        if not moving.any():
            break
    return weights


def remembering(predictor: feedback.Predictor) -> feedback.Predictor:
    """Every refit repeats the fits of the model's record, so a replay keeps the latest."""
    fits: dict[bytes, tuple] = {}

    def fit(support: np.ndarray, marks: np.ndarray) -> tuple:
        key = support.tobytes() + marks.tobytes()
        fits[key] = fits.pop(key) if key in fits else predictor.fit(support, marks)
        if len(fits) > 32:
            del fits[next(iter(fits))]
        return fits[key]

    return predictor._replace(fit=fit)


def open_next(turns: np.ndarray, rows: np.ndarray) -> None:
    turns[rows] = turns.max(initial=0) + 1 + np.arange(len(rows))


def finish(
    pile: Pile, max_wrong: float = 0.05, turns: np.ndarray | None = None
) -> dict[str, float]:
    """She follows the order from `turns` [n], which this fills in, until nothing is deferred."""
    turns, seen = np.zeros(len(pile.students), int) if turns is None else turns, []
    while waiting := ((view := pile.assess(turns, max_wrong)).decision == DEFERRED).any(1).sum():
        seen.append((done := np.count_nonzero(turns), view.forecasts[max_wrong]))
        open_next(turns, view.order[: min(waiting, max(FLAGS.batch, done // 10))])
    counts = pile.counts(turns, view.decision)
    held = [ahead.low <= counts["opened"] - done <= ahead.high for done, ahead in seen]
    wrong, underpaid = view.risk[pile.texts].sum(0).tolist() if len(view.risk) else (0, 0)
    return counts | {
        "expected": wrong,
        "expected underpaid": underpaid,
        "runs": 1,
        "far over": int(counts["wrong"] > round(1.4 * max_wrong * len(pile.texts), 6)),
        "forecasts": len(held),
        "held": int(sum(held)),
    }


def starts(pile: Pile, rows: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The texts that she might grade before she asks the tool. `rows` [n] is the sheet's order."""
    n, marks = len(rows), pile.answers
    _, kind, counts = np.unique(marks, axis=0, return_inverse=True, return_counts=True)
    right, fold = np.zeros(n, bool), rng.permutation(n) % 2
    for half in (0, 1):
        guess = pile.assess(OWN * (fold != half), 1).decision
        right |= (guess == marks).all(1) & (fold == half)
    return {
        "A random half": rng.permutation(n)[: n // 2],
        "The first third of the rows": rows[: n // 3],
        "The third with the commonest marks": np.argsort(-counts[kind], kind="stable")[: n // 3],
        "A third that the model gets right": np.argsort(~right, kind="stable")[: n // 3],
    }


def curve(pile: Pile, order: np.ndarray | None, *, learns: bool = True) -> Iterator[dict[str, int]]:
    """What would be wrong if she stopped at each of `SHARES`, in the tool's order or in `order`."""
    turns = np.zeros(len(pile.students), int)
    queue = pile.assess(turns, max_wrong=1).order if order is None else order
    for share in SHARES:
        rest = queue[turns[queue] == 0]
        open_next(turns, rest[: max(round(share * len(turns)), 1) - turns.max()])
        if learns:
            view = pile.assess(turns, max_wrong=1)
            queue = view.order if order is None else order
            yield pile.counts(turns, view.decision)
        else:
            sets, counts = np.unique(pile.answers[turns > 0], axis=0, return_counts=True)
            yield pile.counts(turns, np.where(turns[:, None], pile.answers, sets[counts.argmax()]))


def spoiled(pile: Pile, rng: np.random.Generator) -> list[Pile]:
    """With a tenth of the answers changed, by one option or one exclusive choice, and shuffled."""
    marks, (n, options) = pile.answers, pile.answers.shape
    single = np.eye(options, dtype=np.int8)
    if pile.exclusive:
        changed = single[(marks.argmax(1) + rng.integers(1, max(options, 2), n)) % options]
    else:
        changed = marks ^ single[rng.integers(options, size=n)]
    truths = np.where(rng.random((n, 1)) < 0.1, changed, marks), rng.permutation(marks)
    return [pile._replace(truth=truth[pile.texts]) for truth in truths]


def replay_question(
    question: data.Question, detector: pt.Detector, references: list, tests: Mapping, seed: int
) -> Iterator[dict[str, Any]]:
    """A row of counts for each run."""
    rng = np.random.default_rng([seed, len(question.submissions)])
    places = rng.permutation(len(question.submissions))
    work = [question.submissions[i] for i in places]
    texts, _ = pd.factorize(np.array([each.text for each in work], object))
    truth = np.array([[o.option_id in s.labels for o in question.options] for s in work], np.int8)
    work = [work[i] for i in np.unique(texts, return_index=True)[1]]
    question, evidence = question._replace(submissions=tuple(work)), None
    if references or tests:
        own = [tests.get(each.submission_id, []) for each in work]
        failed = pd.DataFrame([[t["status"] != "passed" for t in row] for row in own], dtype=float)
        outputs = [[test.get("output", "") for test in row] for row in own]
        evidence = pt.Evidence(failed.to_numpy(), failed.to_numpy() * np.nan, outputs, references)
    exclusive = [[*range(truth.shape[1])]] if (truth.sum(1) == 1).all() else []
    predictor = remembering(feedback.model_predictor(detector, question, evidence))
    pile = Pile(predictor, np.array([each.student_id for each in work]), texts, truth, exclusive)
    changed, shuffled = spoiled(pile, rng)

    yield {"run": "No labels", **finish(pile, 0.05, turns := np.zeros(len(work), int))}
    yield {"run": "Then tightened to 2%", **finish(pile, 0.02, turns)}
    for name, rows in starts(pile, pd.unique(texts[places.argsort()]), rng).items():
        first = OWN * np.isin(np.arange(len(work)), rows)
        yield {"run": name, **finish(pile, 0.05, first.copy())}
    sheets = pile._replace(course=False)
    yield {"run": "The same, from sheet to sheet", **finish(sheets, 0.05, first)}
    yield {"run": "No labels, from sheet to sheet", **finish(sheets)}
    yield {"run": "A tenth of the answers changed", **finish(changed)}
    if seed or not FLAGS.rivals:
        return

    rival = pile._replace(predictor=remembering(tfidf_predictor(question)))
    order = rng.permutation(len(work))
    for share in (0.02, 0.1):
        yield {"run": f"Promise of {share:.0%}", **finish(pile, share)}
    for name, other in {"TF-IDF for the model": rival, "Labels shuffled": shuffled}.items():
        yield {"run": name, **finish(other)}
    curves = (
        curve(pile, None),
        curve(pile, order),
        curve(rival, None),
        curve(pile, order, learns=False),
    )
    for name, points in zip(CURVES, curves, strict=True):
        yield from ({"curve": name, "point": i, **point} for i, point in enumerate(points))


def json_lines(path: Path) -> list[dict]:
    lines = path.read_text("utf-8-sig").split("\n") if path.exists() else []
    return [json.loads(line) for line in lines if line.strip()]


def replay_set(folder: Path, detector: pt.Detector) -> Iterator[dict[str, Any]]:
    course = data.read_rubric_set(folder)
    keys = course.splits.get(FLAGS.split, ()) if course.splits else course.questions
    questions = [q for key in keys if (q := course.questions[key]).options and q.submissions]
    if not questions:
        raise InputError(f"{folder} has no {FLAGS.split} question with a rubric and answers")
    lines = json_lines(folder / "questions.jsonl")
    references = {line["question_id"]: line.get("reference_answers", []) for line in lines}
    variants: dict[str, dict] = {course.name: {}}
    if lines := json_lines(folder / "results.jsonl"):
        variants[f"{course.name} with results"] = {x["submission_id"]: x["tests"] for x in lines}
    for name, tests in variants.items():
        for question in tqdm(questions, name, unit="question"):
            for seed in range(FLAGS.seeds):
                rows = replay_question(
                    question, detector, references[question.question_id], tests, seed
                )
                yield from (
                    {"set": name, "question": question.question_id, "seed": seed, **row}
                    for row in rows
                )


def percent(rows: pd.DataFrame, by: list[str], part: str, whole: str = "submissions") -> pd.Series:
    totals = rows.groupby(by, sort=False)[[part, whole]].sum()
    return 100 * totals[part] / totals[whole]


def tables(rows: pd.DataFrame) -> Iterator[str]:
    """In Markdown, with a column a set."""
    for title, shares in TABLES.items():
        parts = (percent(rows, ["run", "set"], *share).map("{:.1f}".format) for share in shares)
        runs = functools.reduce(lambda a, b: a + " / " + b, parts).unstack(sort=False)
        lines = [[title, *runs], ["---"] * (1 + runs.shape[1]), *runs.itertuples()]
        yield "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figure(rows: pd.DataFrame) -> Figure:
    """A panel a set: the share opened against the share wrong, and where the tool stops."""
    sets = rows.groupby("set", sort=False)
    drawn = Figure(figsize=(max(3.1 * len(sets), 9), 4), layout="constrained")
    axes = drawn.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for axis, (name, own) in zip(axes, sets, strict=True):
        x, y = (percent(own, ["curve", "point"], part) for part in ("opened", "wrong"))
        for curve_name, (colour, style) in CURVES.items():
            axis.plot(x[curve_name], y[curve_name], style, color=colour, label=curve_name)
        x, y = (percent(own, ["run"], part) for part in ("opened", "wrong"))
        for label, (run, marker) in STOPS.items():
            axis.plot(x[run], y[run], marker, color="black", ms=6, mfc="white", label=label)
        axis.set(title=name, xlabel="Submissions opened, %", xlim=(0, 100), ylim=(0, 40))
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(color="#e5e5e5")
    axes[0].set_ylabel("Submissions with a wrong option, %")
    legend = axes[0].get_legend_handles_labels()
    drawn.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    return drawn


def main(argv: list[str]) -> None:
    cache = FLAGS.cache_dir or data.cache_root()
    try:
        detector = feedback.open_model(FLAGS.model, cache_dir=cache)
        (output := Path(FLAGS.output).expanduser()).mkdir(parents=True, exist_ok=True)
        folders = [Path(folder).expanduser() for folder in FLAGS.data_dirs]
        results = [row for folder in folders for row in replay_set(folder, detector)]
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    (output / "replay.json").write_text(json.dumps(results))
    rows = pd.DataFrame(results)
    print(text := "\n".join(tables(rows)))
    (output / "replay.md").write_text(text, "utf-8")
    if FLAGS.rivals:
        figure(rows[rows["seed"] == 0]).savefig(output / "replay.png", dpi=100)


if __name__ == "__main__":
    app.run(main)
