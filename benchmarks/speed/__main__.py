"""Times this library beside its peers, and writes speed.json, speed.md and speed.png.

Run it on an idle machine, through `make bench`, which installs the peers.
"""

import json
import sys
from pathlib import Path

from absl import app, flags

from . import report
from .machine import describe_machine
from .turns import time_workload
from .workloads import WORKLOADS

FLAGS = flags.FLAGS
flags.DEFINE_list("workloads", list(WORKLOADS), "Which to run.")
flags.DEFINE_string("forms", "", "Run only the forms whose names have this pattern.")
flags.DEFINE_string("peer_python", None, "The Python that has the peers. Default: skip them.")
flags.DEFINE_string("data_dir", None, "Programs for RoBERTa, in the rubric layout. Default: drawn.")
flags.DEFINE_float("seconds", 3.0, "How long to time each form, in four turns or more.", 0)
flags.DEFINE_string("workdir", "runs/speed", "Where to write.")


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise app.UsageError(f"Unexpected arguments: {' '.join(argv[1:])}. Use --workloads.")
    if unknown := [name for name in FLAGS.workloads if name not in WORKLOADS]:
        raise app.UsageError(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(WORKLOADS)}.")
    workdir, (platform, machine) = Path(FLAGS.workdir), describe_machine()
    workdir.mkdir(parents=True, exist_ok=True)
    results: report.Results = {}
    failed = []
    for name in FLAGS.workloads:
        try:
            forms = time_workload(
                name,
                peer_python=FLAGS.peer_python and str(Path(FLAGS.peer_python).absolute()),
                seconds=FLAGS.seconds,
                data_dir=FLAGS.data_dir and str(Path(FLAGS.data_dir).absolute()),
                only=FLAGS.forms,
                platform=platform,
            )
        except RuntimeError as error:
            failed.append(f"{name}: {error}")
            continue
        if forms:
            results[name] = forms
            (workdir / "speed.json").write_text(json.dumps({"machine": machine, **results}))
    if results:
        (workdir / "speed.md").write_text(text := f"{machine}\n\n{report.table(results)}", "utf-8")
        report.plot(results, machine, workdir / "speed.png")
        print(f"{text}\nThe JSON, the table and the plot are in {workdir}")
    if failed or not results:
        sys.exit("\n".join(failed) or f"No form's name has {FLAGS.forms!r}")


if __name__ == "__main__":
    app.run(main)
