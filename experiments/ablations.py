#!/usr/bin/env python3
"""The ProtoTransformer talk's ablations: runs for each change to a meta-trained transformer.

    experiments/ablations.py --model=matching --seeds=3 -- --train_dirs=A,B --eval_dirs=A,B

Finished runs are reused, and unfinished ones resume. Flags after `--` go to every run.
"""

import sys
from pathlib import Path

import numpy as np
import tabulation
from absl import flags

from metalearn.metrics import estimate

_PUBLISHED = {
    "base": ("Nothing changed", []),
    "untrained": ("No meta-training", ["--steps=0"]),
    "no_augmentation": ("Augmentation: none", ["--cloze=0", "--compile=0", "--mutation=0"]),
    "mutation": ("Augmentation: mutations too", ["--mutation=0.1"]),
    "snake_case": ("Preprocessing: snake case", ["--preprocessing=snake_case"]),
    "rename": ("Preprocessing: renamed variables", ["--preprocessing=rename"]),
    "one_layer": ("Size: one layer", ["--layers=1"]),
    "no_side": ("Side information: none", ["--side=none"]),
    "fast_side": ("Side information: fast mode", ["--side=fast"]),
    "random_weights": ("Pre-training: none", ["--nopretrained"]),
    "ridge": ("Meta-algorithm: ridge head", ["--head=ridge"]),
    "maml": ("Meta-algorithm: MAML on the head", ["--head=maml"]),
}
_SHARED = "base", "untrained", "snake_case", "rename", "one_layer", "no_side", "random_weights"
_MATCHING = {name: _PUBLISHED[name] for name in _SHARED} | {
    "augmentation": (
        "Augmentation: cloze, compile and mutation",
        ["--cloze=0.1", "--compile=0.1", "--mutation=0.1"],
    ),
    "projection": ("Size: no tuned layer", ["--tuned_layers=0"]),
}
ROWS = {"published": _PUBLISHED, "matching": _MATCHING}
BASES = {"published": "feedback_published_cpu.cfg", "matching": "feedback_transformer_cpu.cfg"}

FLAGS = flags.FlagValues()
flags.DEFINE_enum("model", "published", list(ROWS), "Which model to change.", FLAGS)
flags.DEFINE_string(
    "base", BASES["published"], "A file in experiments/flags. Unless given, the model's.", FLAGS
)
flags.DEFINE_list("rows", list(_PUBLISHED), "The changes to make. Unless given, all.", FLAGS)
flags.DEFINE_integer("seeds", 1, "Runs for each row.", 1, flag_values=FLAGS)
flags.DEFINE_string("code_encoder", None, "Adds the row code_pretraining, on this encoder.", FLAGS)
flags.DEFINE_string("split", "held-out-exam", "The split to score.", FLAGS)
flags.DEFINE_string("workdir", "runs/ablations", "Where the runs and the table go.", FLAGS)


def scores(arguments: list[str], workdir: Path) -> dict[str, tuple[float, float]]:
    """Each data set's AP in one run, and its interval over tasks."""
    base = FLAGS.base if FLAGS["base"].present else BASES[FLAGS.model]
    ending = f"/{FLAGS.split}/{FLAGS.model}/ap"
    metrics = tabulation.metrics_of("prototransformer.py", base, arguments, workdir)
    if not (keys := [key for key in metrics if key.endswith(ending)]):
        sys.exit(f"Error: none of --eval_dirs has episodes of the split {FLAGS.split!r}")
    return {k.removesuffix(ending): (metrics[k], metrics["intervals"][k] or 0) for k in keys}


def cells(runs: list[dict[str, tuple[float, float]]]) -> list[str]:
    """Each data set's AP, and their mean. Intervals are over seeds, or with one, over tasks."""
    aps, intervals = 100 * np.array([list(run.values()) for run in runs]).transpose(2, 1, 0)
    if len(runs) < FLAGS.seeds:  # No seed changes it.
        return [f"{ap:.1f}" for ap in (*aps[:, 0], aps.mean())]
    if len(runs) == 1:
        each = zip(aps[:, 0], intervals[:, 0], strict=True)
        return [*(f"{ap:.1f} ± {interval:.1f}" for ap, interval in each), f"{aps.mean():.1f}"]
    return [f"{e.mean:.1f} ± {e.interval:.1f}" for e in map(estimate, [*aps, aps.mean(0)])]


def main(extra: list[str]) -> None:
    rows = dict(ROWS[FLAGS.model])
    if FLAGS.code_encoder:
        rows["code_pretraining"] = "Pre-training: code too", [f"--encoder={FLAGS.code_encoder}"]
    names = FLAGS.rows if FLAGS["rows"].present else list(rows)
    if unknown := set(names) - set(rows):
        sys.exit(f"Error: there is no row {min(unknown)!r}. Choose from: {', '.join(rows)}")
    if not names:
        sys.exit("Error: --rows is empty")
    if FLAGS.seeds > 1 and any(flag.partition("=")[0] == "--seed" for flag in extra):
        sys.exit("Error: with several --seeds, the runs cannot be given a --seed")
    workdir = Path(FLAGS.workdir).expanduser() / ("" if FLAGS.model == "published" else FLAGS.model)
    shared = [*extra, f"--model={FLAGS.model}", "--baselines=", "--nofigures"]
    shared.append(f"--eval_splits={FLAGS.split}")

    def runs_of(name: str) -> list[dict[str, tuple[float, float]]]:
        own = [*shared, *rows[name][1]]
        seeds = range(1, 1 if name == "untrained" else FLAGS.seeds)
        first = scores(own, workdir / name)
        return [first, *(scores([*own, f"--seed={n}"], workdir / f"{name}-{n}") for n in seeds)]

    made, footnote = tabulation.rows_of(names, runs_of)
    if made:
        heading = [f"AP on {FLAGS.split}", *next(iter(made.values()))[0], "Mean"]
        lines = [[rows[name][0], *cells(runs)] for name, runs in made.items()]
        table = tabulation.markdown([heading, *lines]) + (footnote and f"\n{footnote}")
        (workdir / "table.md").write_text(table, encoding="utf-8")
        print(f"\n{workdir / 'table.md'}\n\n{table}")
    tabulation.finish(footnote)


if __name__ == "__main__":
    tabulation.start(main, FLAGS, __doc__)
