#!/usr/bin/env python3
"""The ProtoTransformer talk's ablations: one run for each change to the published model.

    experiments/ablations.py -- --train_dirs=A,B --eval_dirs=A,B

Finished runs are reused, and unfinished ones resume. Flags after `--` go to every run.
"""

import sys
from pathlib import Path

import tabulation
from absl import flags

ROWS = {
    "base": ("The published model", []),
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

FLAGS = flags.FlagValues()
flags.DEFINE_string("base", "feedback_published_cpu.cfg", "A file in experiments/flags.", FLAGS)
flags.DEFINE_list("rows", list(ROWS), "The runs to make.", FLAGS)
flags.DEFINE_string("split", "held-out-exam", "The split to score.", FLAGS)
flags.DEFINE_string("workdir", "runs/ablations", "Where the runs and the table go.", FLAGS)


def main(extra: list[str]) -> None:
    if unknown := set(FLAGS.rows) - set(ROWS):
        sys.exit(f"Error: there is no row {min(unknown)!r}. Choose from: {', '.join(ROWS)}")
    if not FLAGS.rows:
        sys.exit("Error: --rows is empty")
    workdir, ending = Path(FLAGS.workdir).expanduser(), f"/{FLAGS.split}/published/ap"
    shared = [
        *extra,
        "--model=published",
        "--baselines=",
        "--nofigures",
        f"--eval_splits={FLAGS.split}",
    ]
    cells = []
    for name in FLAGS.rows:
        title, changes = ROWS[name]
        arguments = [*shared, *changes]
        metrics = tabulation.metrics_of(
            "prototransformer.py", FLAGS.base, arguments, workdir / name
        )
        if not (keys := [key for key in metrics if key.endswith(ending)]):
            sys.exit(f"Error: none of --eval_dirs has episodes of the split {FLAGS.split!r}")
        each = (
            f"{100 * metrics[k]:.1f} ± {100 * (metrics['intervals'][k] or 0):.1f}" for k in keys
        )
        cells.append([title, *each, f"{100 * sum(metrics[k] for k in keys) / len(keys):.1f}"])
    heading = [f"AP on {FLAGS.split}", *(key.removesuffix(ending) for key in keys), "Mean"]
    table = tabulation.markdown([heading, *cells])
    (workdir / "table.md").write_text(table, encoding="utf-8")
    print(f"\n{workdir / 'table.md'}\n\n{table}")


if __name__ == "__main__":
    tabulation.start(main, FLAGS, __doc__)
