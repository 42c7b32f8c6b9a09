#!/usr/bin/env python3
"""What the encoder adds to the kernel model on programs, as the instructor's tool fits it.

benchmarks/embed_programs.py --data_dirs=REFACTORY,CPACK_TESTS

On each validation question, the work of some students is labelled, and the rest is predicted.
"""

import numpy as np
from absl import app, flags
from scipy import special

from metalearn import data, metrics, prototransformer as pt

FLAGS = flags.FLAGS
flags.DEFINE_list("data_dirs", None, "Sets of programs, each with a split.", required=True)
flags.DEFINE_list("labels", ["30", "100"], "Numbers of labelled submissions.")
flags.DEFINE_integer("draws", 8, "Of the labelled students, for each question and number.", 1)
flags.DEFINE_string("cache_dir", data.cache_root().as_posix(), "For the embeddings.")

COLUMNS = "Log loss", "Answers with a wrong option"


def compare(question: data.Question, detectors: list[pt.Detector]) -> tuple[list, list]:
    """For each fit, the `COLUMNS` [2 detectors, 2], and how far apart the probabilities are."""
    ids, work = [option.option_id for option in question.options], question.submissions
    y = np.array([[i in each.labels for i in ids] for each in work], np.int8)
    students = np.unique([each.student_id for each in work], return_inverse=True)[1]
    models = [each.model.joint_model(each.params, question) for each in detectors]
    rng, scores, gaps = np.random.default_rng(0), [], []
    for labels in np.repeat([*map(int, FLAGS.labels)], FLAGS.draws):
        known, rest = np.split(np.argsort(rng.random(len(work))[students], kind="stable"), [labels])
        odds = np.array([model.fit(known, y[known])[0](rest) for model in models if model])
        right = odds * (2 * y[None, rest] - 1)
        scores.append(np.c_[np.logaddexp(0, -right).mean((1, 2)), (right <= 0).any(2).mean(1)])
        gaps.append(abs(np.subtract(*special.expit(odds))).ravel())
    return scores, gaps


def main(argv: list[str]) -> None:
    detectors: list[pt.Detector] = [
        pt.new_detector(pt.KernelSettings(embed_programs=embeds), cache_dir=FLAGS.cache_dir)
        for embeds in (True, False)
    ]
    sets = map(data.read_rubric_set, FLAGS.data_dirs)
    results = [compare(s.questions[key], detectors) for s in sets for key in s.splits["validation"]]
    scores = np.array([fit for fits, _ in results for fit in fits])
    gaps = np.concatenate([fit for _, fits in results for fit in fits])
    print(f"{len(results)} questions, {len(scores)} fits\n")
    print("| | With the encoder | Without | Difference |\n" + "| --- " * 4 + "|")
    for name, (embedded, plain) in zip(COLUMNS, scores.T, strict=True):
        change = metrics.estimate(plain - embedded)
        row = f"{embedded.mean():.4f} | {plain.mean():.4f} | {change.mean:+.4f}"
        print(f"| {name} | {row} ± {change.interval:.4f} |")
    print(f"\nProbabilities differ by {gaps.mean():.4f}, and 99% by {np.quantile(gaps, 0.99):.4f}")


if __name__ == "__main__":
    app.run(main)
