#!/usr/bin/env python3
"""How often `find_passages` highlights something, and how often that is the right place.

benchmarks/passages.py --code_dir=CPACK_FAULTS --prose_dir=SCIENTSBANK

Every label is known, as in a class that is fully graded. Each option is also asked about with its
labels shuffled among the submissions, where no passage is right.
"""

import collections
from collections.abc import Iterator

import numpy as np
from absl import app, flags

from metalearn import data, metrics, prototransformer as pt
from metalearn.prototransformer.kernel.features import incidence
from metalearn.prototransformer.kernel.highlights import judge_lines

FLAGS = flags.FLAGS
flags.DEFINE_string("code_dir", None, "A set of programs with `fault_lines`.")
flags.DEFINE_string("prose_dir", None, "A set of short answers, with a split.")
flags.DEFINE_string("split", "held-out-question", "The questions of --prose_dir that are used.")

Case = tuple[data.Question, np.ndarray]
"""A question whose `fault_lines` are the right places, and its labels [submissions, options]."""


def labels_of(question: data.Question) -> np.ndarray:
    ids = [option.option_id for option in question.options]
    return np.array([[i in each.labels for i in ids] for each in question.submissions])


def padded_answers(question: data.Question, rng: np.random.Generator) -> Iterator[Case]:
    """For each option, every answer on a line among two other answers that lack the option."""
    texts = [" ".join(each.text.split()) for each in question.submissions]
    for y in labels_of(question).T:
        if y.sum() < 5 or (~y).sum() < 15:
            continue
        work = []
        for each, text in zip(question.submissions, texts, strict=True):
            lines = [texts[row] for row in rng.choice(np.flatnonzero(~y), 2)]
            lines.insert(place := int(rng.integers(3)), text)
            work.append(each._replace(text="\n".join(lines), fault_lines=(place + 1,)))
        yield question._replace(submissions=tuple(work)), y[:, None]


def lines_by_rule(question: data.Question, y: np.ndarray, rival: bool) -> dict[str, dict]:
    """For each rule, the lines from 1 that it shows for each true (submission, option)."""
    texts = [each.text for each in question.submissions]
    rules = {
        "find_passages": {
            (row, column): [texts[row].count("\n", 0, start) + 1 for start, _ in spans]
            for (row, column), spans in pt.find_passages(question, y, y).items()
        }
    }
    if rival:
        best = rules["Always the best lines"] = {}
        for each in judge_lines(question, incidence(texts, question.language), 1.0 * y, y):
            for column, scores in zip(each.columns.tolist(), each.scores, strict=True):
                top = np.argsort(-scores, kind="stable")[:3]
                best[each.row, column] = top[scores[top] >= scores.max() - np.log(2)] + 1
    return rules


def report(name: str, cases: list[Case], rng: np.random.Generator, *, rival: bool) -> None:
    found: dict[str, dict[str, list[bool]]] = {}
    for question, y in cases:
        both = np.c_[y, rng.permutation(y)]
        for rule, shown in lines_by_rule(question, both, rival).items():
            counts = found.setdefault(rule, collections.defaultdict(list))
            for (row, column), lines in shown.items():
                if column >= y.shape[1]:
                    counts["shuffled"].append(len(lines) > 0)
                elif truth := question.submissions[row].fault_lines:
                    hit = bool(np.isin(lines, truth).any())
                    counts["shown"].append(len(lines) > 0)
                    counts["right"] += [hit] if len(lines) else []
                    counts["misleading"].append(len(lines) > 0 and not hit)
    for rule, counts in found.items():
        columns = ("shown", "right", "misleading", "shuffled")
        cells = (metrics.estimate(100.0 * np.array(counts[column])) for column in columns)
        row = " | ".join(f"{cell.mean:.0f} ± {cell.interval:.0f}%" for cell in cells)
        print(f"| {name} | {rule} | {len(counts['shown']):,} | {row} |")


def main(argv: list[str]) -> None:
    print("| Work | Rule | Remarks | Highlighted | Right, of those | Misleading | If shuffled |")
    print("| --- " * 7 + "|")
    if FLAGS.code_dir:
        questions = [*data.read_rubric_set(FLAGS.code_dir).questions.values()]
        cases = [(question, labels_of(question)) for question in questions if question.options]
        report("Programs", cases, np.random.default_rng(0), rival=True)
    if FLAGS.prose_dir:
        answers, rng = data.read_rubric_set(FLAGS.prose_dir), np.random.default_rng(0)
        questions = [answers.questions[key] for key in answers.splits[FLAGS.split]]
        cases = [case for question in questions for case in padded_answers(question, rng)]
        report("Prose", cases, rng, rival=False)


if __name__ == "__main__":
    app.run(main)
