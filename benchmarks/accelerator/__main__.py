"""Tests, compares, trains and times on whatever device JAX finds, and writes one report.

It needs no network and no data. Each stage has its own process, so that it has the device to itself
and its failure does not stop the others.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from absl import app, flags

from benchmarks.speed import report
from benchmarks.speed.machine import describe_machine
from benchmarks.speed.turns import time_workload

FLAGS = flags.FLAGS
flags.DEFINE_bool("small", False, "A part of each stage, to check the command itself.")
flags.DEFINE_list("stages", None, "Of contract, agreement, training and timing. Default: all.")
flags.DEFINE_string("peer_python", None, "A Python that has PyTorch. Default: this one, if it has.")
flags.DEFINE_string("output", "runs/accelerator.md", "The report.")

_ROOT = Path(__file__).parents[2]
_MOST_TEST_PROCESSES = 8
_SHOWN_CHARACTERS = 3000
_AT_CHANCE = 3
"""The exit status of an experiment that ran to its end, but has not learned."""
_FORMS = r"^(metalearn(, plain Linen)?|PyTorch|.*a loop over tasks|autograd, batched by hand)$"
"""PyTorch's compiled forms take minutes to compile, so they are left to `make bench`."""


def contract(platform: str) -> str:
    # A TPU serves one process at a time.
    processes = 1 if platform == "tpu" else min(os.cpu_count() or 1, _MOST_TEST_PROCESSES)
    tests = "tests/learners/test_contract.py", "-k", "vmaml_info-images" if FLAGS.small else ""
    output = _python(
        *("-m", "pytest", "-q", f"-n={processes}", "--dist=worksteal", *tests),
        JAX_DEFAULT_MATMUL_PRECISION="highest",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",  # A machine's other plugins may refuse to share it.
        PYTEST_PLUGINS="xdist.plugin",
    )
    return f"With products in full float32: {output.splitlines()[-1]}."


def agreement(platform: str) -> str:
    table = _python("-m", f"{__package__}.agreement", "head" if FLAGS.small else "")
    note = "The device is the CPU, so this compares it with itself.\n\n" * (platform == "cpu")
    return f"{note}The distance of each gradient from the CPU's, relative to its norm.\n\n{table}"


def training(platform: str) -> str:
    steps = 1 if FLAGS.small else 10 if platform == "cpu" else 500
    with tempfile.TemporaryDirectory() as folder:
        _python(
            "experiments/vmaml_celeba.py",
            "--flagfile=experiments/flags/celeba_paper.cfg",
            *("--drawn_faces=1000", "--nonew_attributes", f"--steps={steps}"),
            "--feature_steps=0",
            *(
                f"--{split}_tasks={4 if platform == 'cpu' else 50}"
                for split in ("validation", "test")
            ),
            *(["--image_size=16"] if FLAGS.small else []),
            f"--workdir={folder}",
            allowed_status=_AT_CHANCE,
        )
        metrics = json.loads(Path(folder, "metrics.json").read_text())
    return (
        f"At step {steps} of `celeba_paper.cfg` on drawn faces, mode accuracy is "
        f"{metrics['mode_accuracy']:.1%}. Chance is 50%, and so few steps need not beat it."
    )


def timing(platform: str) -> str:
    own = sys.executable if importlib.util.find_spec("torch") else None
    peer = str(Path(FLAGS.peer_python).absolute()) if FLAGS.peer_python else own
    if peer and platform != "cpu" and not (platform == "gpu" and _has_cuda(peer)):
        peer = None
    results = {
        name: time_workload(name, peer_python=peer, seconds=1, only=_FORMS, platform=platform)
        for name in (["adapt"] if FLAGS.small else ["adapt", "sinusoid", "omniglot", "vmaml"])
    }
    note = "PyTorch is not compiled." if peer else "There is no PyTorch for this device."
    return f"{note} Peak memory is the host's.\n\n{report.table(results)}"


def _has_cuda(python: str) -> bool:
    probe = "import torch; raise SystemExit(not torch.cuda.is_available())"
    return subprocess.run([python, "-c", probe], capture_output=True, check=False).returncode == 0


_STAGES: dict[str, Callable[[str], str]] = {
    "The learners' contract": contract,
    "Agreement with the CPU": agreement,
    "Training": training,
    "Speed": timing,
}


def _python(*arguments: str, allowed_status: int = 0, **variables: str) -> str:
    """What Python prints. Raises RuntimeError with the end of that if it fails."""
    # The scripts then find this clone's package, which need not be installed.
    path = os.pathsep.join([str(_ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=_ROOT,
        env=os.environ | variables | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode not in (0, allowed_status):
        raise RuntimeError(done.stdout[-_SHOWN_CHARACTERS:] + done.stderr[-_SHOWN_CHARACTERS:])
    return done.stdout.strip()


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise app.UsageError(f"Unexpected arguments: {' '.join(argv[1:])}")
    if unknown := set(FLAGS.stages or ()) - {stage.__name__ for stage in _STAGES.values()}:
        raise app.UsageError(f"--stages has no {min(unknown)}")
    output, (platform, machine) = Path(FLAGS.output), describe_machine()
    output.parent.mkdir(parents=True, exist_ok=True)
    sections, failed = [f"# {machine}" + " (small form)" * FLAGS.small], []
    print(sections[0])
    for title, stage in _STAGES.items():
        if FLAGS.stages and stage.__name__ not in FLAGS.stages:
            continue
        started = time.perf_counter()
        try:
            text = stage(platform).strip()
        except RuntimeError as error:
            failed.append(title)
            text = "**Failed.**\n\n" + re.sub(r"(?m)^", "    ", str(error).strip())
        sections.append(f"## {title} ({time.perf_counter() - started:.0f} s)\n\n{text}")
        output.write_text("\n\n".join(sections) + "\n", "utf-8")
        print(f"\n{sections[-1]}", flush=True)
    print(f"\nThe report is {output}")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    app.run(main)
