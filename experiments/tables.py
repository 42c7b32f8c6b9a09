#!/usr/bin/env python3
"""Runs every method, and writes a table of the VMAML paper as Markdown and as a plot.

    experiments/tables.py --table=regression
    experiments/tables.py --table=wbcatt --data_dir=DIR --seeds=1

Finished runs are reused, and unfinished ones resume. Flags after `--` go to every run.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import common
import jax
import tabulation
from absl import flags

from metalearn import METHODS, data, plots, protocols
from metalearn.metrics import Estimate, estimate


class Table(NamedTuple):
    """One table: the runs that fill it, its columns, and the paper's figures for the first two."""

    name: str
    script: str
    flagfile: str
    flags: tuple[str, ...]
    methods: tuple[str, ...]
    columns: dict[str, str]
    paper: dict[str, str]


def image_table(name: str, flagfile: str, *extra: str) -> Table:
    columns = {
        "accuracy": "Accuracy",
        "coverage": "Coverage",
        "mode_accuracy": "Mode accuracy",
        "steering_gain": "Steering gain",
        "nll": "NLL",
        "noise_control_accuracy": "Noise control's accuracy",
    }
    paper = {
        "maml": "0.897 / 1.00",
        "platipus": "0.878 / 1.75",
        "leo": "0.834 / 1.52",
        "versa": "0.874 / 1.04",
        "vmaml_wo": "0.854 / 1.25",
        "vmaml_info_star": "0.862 / 1.37",
        "vmaml_info": "0.842 / 2.34",
    }
    comparable = "conflicting" not in name
    return Table(
        name, "vmaml_celeba.py", flagfile, extra, METHODS, columns, paper if comparable else {}
    )


REGRESSION = Table(
    "regression",
    "vmaml_regression.py",
    "regression_cpu.cfg",
    (),
    tuple(method for method in METHODS if method not in ("versa", "protonet")),
    {
        "precision_error": "Precision error",
        "recall_error": "Recall error",
        "steered_precision_error": "Steered precision error",
        "steered_recall_error": "Steered recall error",
    },
    {
        "maml": "0.627 / 0.956",
        "platipus": "0.751 / 0.244",
        "leo": "0.171 / 0.230",
        "vmaml_wo": "0.184 / 0.249",
        "vmaml_info_star": "0.170 / 0.247",
        "vmaml_info": "0.095 / 0.228",
    },
)
TABLES = {
    "regression": [REGRESSION],
    "wbcatt": [
        image_table("wbcatt_new_images", "wbcatt_cpu.cfg"),
        image_table("wbcatt_new_attributes", "wbcatt_cpu.cfg", "--new_attributes"),
        image_table("wbcatt_conflicting", "wbcatt_conflicting_cpu.cfg"),
    ],
    "celeba": [
        image_table("celeba", "celeba_cpu.cfg"),
        image_table("celeba_conflicting", "celeba_cpu.cfg", "--protocol=conflicting"),
    ],
}

FLAGS = flags.FlagValues()
flags.DEFINE_enum("table", None, list(TABLES), "Which to make.", FLAGS, required=True)
flags.DEFINE_integer("seeds", 3, "Runs of each method.", 1, flag_values=FLAGS)
flags.DEFINE_list("methods", None, "The methods to run. Default: all that apply.", FLAGS)
flags.DEFINE_string("workdir", "runs/tables", "Where the runs and the tables go.", FLAGS)
flags.DEFINE_string("data_dir", None, "The images, for wbcatt and celeba.", FLAGS)
flags.DEFINE_string("eval_tasks", None, "For regression: test tasks. Default: draw them.", FLAGS)


def run(table: Table, method: str, seed: int, extra: list[str]) -> dict[str, Any]:
    workdir = Path(FLAGS.workdir).expanduser() / table.name / f"{method}-{seed}"
    paths = [FLAGS[name].serialize() for name in ("data_dir", "eval_tasks") if FLAGS[name].value]
    arguments = [*table.flags, *paths, *extra, f"--method={method}", f"--seed={seed}"]
    return tabulation.metrics_of(table.script, table.flagfile, arguments, workdir)


def combine(seeds: list[dict[str, Any]], columns: dict[str, str]) -> dict[str, Estimate]:
    """Means, with intervals over the seeds or, if there is one seed, over its test tasks."""
    names = [name for name in columns if all(run.get(name) is not None for run in seeds)]
    if len(seeds) == 1:
        return {name: Estimate(seeds[0][name], seeds[0]["intervals"][name]) for name in names}
    return {name: estimate([run[name] for run in seeds]) for name in names}


def exact_rows(test_tasks: int) -> dict[str, dict[str, Estimate]]:
    if FLAGS.eval_tasks:
        tasks = data.read_regression_tasks(FLAGS.eval_tasks)
    else:
        tasks = data.regression_tasks(test_tasks, seed=common.TEST_SEED)
    learner = protocols.exact_posterior()
    params = learner.init(jax.random.key(0))
    return {
        name: protocols.regression_report(learner, params, tasks, use_labels=use_labels).metrics
        for name, use_labels in (("exact posterior, no label", False), ("exact posterior", True))
    }


def markdown(table: Table, rows: dict[str, dict[str, Estimate]]) -> str:
    cells = [["Method", *table.columns.values()]]
    cells += [[name, *(str(row.get(c, "")) for c in table.columns)] for name, row in rows.items()]
    if table.paper:
        papers = [
            "The paper's first two" + ("" if table is REGRESSION else ", on CelebA"),
            *(table.paper.get(name, "") for name in rows),
        ]
        cells = [[*line, paper] for line, paper in zip(cells, papers, strict=True)]
    return tabulation.markdown(cells)


def main(extra: list[str]) -> None:
    for table in TABLES[FLAGS.table]:
        if unknown := set(FLAGS.methods or ()) - set(table.methods):
            sys.exit(f"Error: {table.name} has no method {', '.join(sorted(unknown))}")
        methods = FLAGS.methods or table.methods
        made = {m: [run(table, m, seed, extra) for seed in range(FLAGS.seeds)] for m in methods}
        rows = {method: combine(each, table.columns) for method, each in made.items()}
        first = made[methods[0]][0]
        if table is REGRESSION:
            rows |= exact_rows(first["test_tasks"])

        over = f"{FLAGS.seeds} seeds" if FLAGS.seeds > 1 else "the test tasks of one seed"
        text = f"{markdown(table, rows)}\n{first['steps']:,} steps. 95% intervals over {over}.\n"
        out = Path(FLAGS.workdir).expanduser() / table.name
        out.with_suffix(".md").write_text(text, encoding="utf-8")
        axes = dict(list(table.columns.items())[:3])
        paper = {name: [float(v) for v in pair.split("/")] for name, pair in table.paper.items()}
        plots.comparison_figure(rows, axes, paper).savefig(out.with_suffix(".png"))
        print(f"\n{out}.md\n\n{text}")


if __name__ == "__main__":
    tabulation.start(main, FLAGS, __doc__)
