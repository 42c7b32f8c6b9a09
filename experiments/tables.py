#!/usr/bin/env python3
"""Runs methods over seeds and settings, and writes their table as Markdown, LaTeX and a plot.

    experiments/tables.py --table=regression
    experiments/tables.py --table=experiments/flags/cifar_fs_cpu.cfg --data_dir=DIR --versus=MAML \\
        --row="MAML: maml inner_lr=[0.01,0.1]" --row="ANIL: maml adapted=head"

Validation chooses among the values in brackets. Finished runs are reused, and unfinished ones
resume. Flags after `--` go to every run that reads them.
"""

from pathlib import Path
from typing import NamedTuple

import common
import jax
import plugins
import table_kinds
import table_plan
import table_text
import tabulation
from absl import flags
from table_kinds import Table
from table_plan import Column, Row
from table_runs import Runner
from table_text import Made

from metalearn import InputError, data, plots, protocols
from metalearn.errors import as_input_error
from metalearn.metrics import Estimate

FLAGS = flags.FlagValues()
_NAMES = " or ".join(table_kinds.TABLES)
flags.DEFINE_string("table", None, f"A flag file, or {_NAMES}.", FLAGS, required=True)
flags.DEFINE_enum(
    "script",
    None,
    table_kinds.SCRIPTS,
    "A flag file's script. Default: vmaml_celeba.py, unless the file's name starts with "
    "'regression', 'omniglot', 'few_shot' or a benchmark's name.",
    FLAGS,
)
flags.DEFINE_list("methods", None, "A row for each. Default: all that apply, if no --row.", FLAGS)
flags.DEFINE_multi_string("row", [], "TITLE: METHOD FLAG=VALUE FLAG=[A,B] ...", FLAGS)
flags.DEFINE_multi_string("column", [], "TITLE: FLAG=VALUE ..., with runs of its own.", FLAGS)
flags.DEFINE_multi_string("sweep", [], "FLAG=[A,B] ..., for each row that reads the flag.", FLAGS)
flags.DEFINE_string("versus", None, "The title of the row to take paired differences to.", FLAGS)
flags.DEFINE_list("metrics", None, "Those to show. Default: the script's main ones.", FLAGS)
flags.DEFINE_integer("seeds", 3, "Runs of each row.", 1, flag_values=FLAGS)
flags.DEFINE_integer("tuning_seeds", 1, "Runs of each setting that is tried.", 1, flag_values=FLAGS)
flags.DEFINE_string("workdir", "runs/tables", "Where the runs and the tables go.", FLAGS)
flags.DEFINE_string("data_dir", None, "The images, for a script that needs them.", FLAGS)
flags.DEFINE_string("eval_tasks", None, "For regression: test tasks. Default: draw them.", FLAGS)
plugins.define_flag(FLAGS)


class Shown(NamedTuple):
    """A `metric` of the runs of one of the --column flags."""

    heading: str
    column: int
    metric: str


def read_rows(table: Table) -> list[Row]:
    names = FLAGS.methods or ([] if FLAGS.row else table.default_methods)
    rows = [*(Row(name, name, {}) for name in names), *map(table_plan.parse_row, FLAGS.row)]
    if FLAGS.versus and FLAGS.versus not in (titles := [row.title for row in rows]):
        raise InputError(
            f"--versus={FLAGS.versus} is no row's title. They are: {', '.join(titles)}"
        )
    return rows


def runner(table: Table) -> Runner:
    workdir = Path(FLAGS.workdir).expanduser()
    paths = [FLAGS[name].serialize() for name in ("data_dir", "eval_tasks") if FLAGS[name].value]
    paths += [f"--plugin={file}" for file in FLAGS.plugin]
    if table.task == "classification":
        paths.append(f"--features_dir={workdir / 'features'}")
    folder = workdir / table.name
    return Runner(table, folder, paths, FLAGS.plugin, FLAGS.seeds, FLAGS.tuning_seeds)


def shown(table: Table, columns: list[Column], made: Made) -> list[Shown]:
    found = []
    for i, column in enumerate(columns):
        runs = (cells[i].runs[0].metrics for cells in made.values())
        measured = dict.fromkeys(name for run in runs for name in run["intervals"])
        titles = table.titles(measured)
        asked = [column.metric] if column.metric else FLAGS.metrics
        if unknown := [name for name in asked or () if name not in measured]:
            raise InputError(
                f"There is no metric {unknown[0]!r}. The runs are kept, and have: "
                + ", ".join(measured)
            )
        for name in (names := asked or titles):
            own = "" if column.title and len(names) == 1 else titles.get(name, name)
            parts = column.title, own, "%" * table.in_percent(name)
            found.append(Shown(", ".join(filter(None, parts)), i, name))
    return found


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


def write(table: Table, rows: list[Row], columns: list[Column], made: Made, footnote: str) -> None:
    """Writes the table, the settings that were tried, and a plot."""
    each, versus = shown(table, columns, made), FLAGS.versus if FLAGS.versus in made else None
    means = {
        title: {s.heading: cells[s.column].mean(s.metric) for s in each}
        for title, cells in made.items()
    }
    # The paper's figures and the exact posterior belong with the methods as they come.
    is_standard = not (FLAGS.row or FLAGS.column or FLAGS.metrics)
    if is_standard and table.task == "regression":
        test_tasks = next(iter(made.values()))[0].runs[0].metrics["test_tasks"]
        for title, metrics in exact_rows(test_tasks).items():
            means[title] = {s.heading: metrics.get(s.metric) for s in each}
    names = {
        title: tabulation.marked(title, [r.metrics for c in made.get(title, ()) for r in c.runs])
        for title in means
    }

    cells = [("Method", names)]
    for heading, column, metric in each:
        percent = table.in_percent(metric)
        texts = {t: table_text.number(means[t][heading], percent=percent) for t in means}
        cells.append((heading, texts))
        if versus:
            others = (t for t in made if t != versus)
            gaps = {t: made[t][column].less(made[versus][column], metric) for t in others}
            texts = {t: table_text.number(gaps[t], percent=percent, signed=True) for t in gaps}
            cells.append((f"vs {versus}", texts))
    cells += table_text.budgets(made).items()
    paper = table.paper if is_standard else {}
    if paper:
        source = "" if table.task == "regression" else ", on CelebA"
        cells.append((f"The paper's first two{source}", paper))
    if any(row.published for row in rows):
        cells.append(("Published", {row.title: row.published for row in rows}))
    sheet = table_text.Sheet(
        [[heading, *(texts.get(title, "") for title in means)] for heading, texts in cells],
        f"{table_text.caption(made, versus, FLAGS.tuning_seeds)}\n{footnote}".strip(),
    )

    out = Path(FLAGS.workdir).expanduser() / table.name
    Path(f"{out}.md").write_text(sheet.markdown(), "utf-8")
    Path(f"{out}.tex").write_text(sheet.latex(table.name), "utf-8")
    Path(f"{out}-sweep.md").unlink(missing_ok=True)
    if sweep := table_text.sweep(made, [column.title for column in columns]):
        Path(f"{out}-sweep.md").write_text(sweep.markdown(), "utf-8")
    plots.comparison_figure(
        {names[t].replace("$", r"\$"): {h: e for h, e in means[t].items() if e} for t in means},
        {s.heading: s.heading.removesuffix(", %").replace("$", r"\$") for s in each[:3]},
        {names.get(t, t): list(map(float, pair.split("/"))) for t, pair in paper.items()},
    ).savefig(f"{out}.png")
    print(f"\n{out}.md, .tex and .png\n\n{sheet.markdown()}")


def main(extra: list[str]) -> None:
    jax.config.update("jax_platforms", "cpu")  # An accelerator's memory is for the runs.
    plugins.load(FLAGS.plugin)
    columns = list(map(table_plan.parse_column, FLAGS.column)) or [Column("", {})]
    with as_input_error("--sweep", InputError):
        sweep = table_plan.parse_choices(" ".join(FLAGS.sweep))
    tables = [(table, read_rows(table)) for table in table_kinds.chosen(FLAGS.table, FLAGS.script)]
    plans = [table_plan.plan(table, rows, columns, sweep, extra) for table, rows in tables]

    footnotes = []
    for (table, rows), planned in zip(tables, plans, strict=True):
        made, footnote = runner(table).rows(planned)
        if made:
            write(table, rows, columns, made, footnote)
        footnotes.append(footnote)
    tabulation.finish("".join(footnotes))


if __name__ == "__main__":
    tabulation.start(main, FLAGS, __doc__)
