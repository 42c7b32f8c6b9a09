"""Times a workload's forms in turns, so that a drift in the machine's speed affects all alike."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from .workloads import WORKLOADS

_ROOT = Path(__file__).parents[2]
_FEWEST_TURNS = 4
_PAUSE_SECONDS = 0.03
"""Threads spin for a while after their work, and would slow the next form's turn."""

_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}
"""Makes glibc keep freed memory. PyTorch otherwise faults in every large tensor afresh."""

_ROUNDED_PRODUCTS = 5e-2
"""The least tolerance on an accelerator, where both sides multiply in TF32 or bfloat16."""


def time_workload(
    name: str,
    *,
    peer_python: str | None,
    seconds: float,
    data_dir: str | None = None,
    only: str = "",
    platform: str = "cpu",
) -> dict[str, dict[str, Any]]:
    """The figures of each form whose name has the pattern `only`, timed for about `seconds`.

    Without `peer_python`, the peers are left out. They run on the GPU if that is JAX's `platform`.

    Raises:
        RuntimeError: If a form fails, or its results are not those of the workload's case.
    """
    workload = WORKLOADS[name]
    tolerance = max(workload.tolerance, 0 if platform == "cpu" else _ROUNDED_PRODUCTS)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if workload.case:
            command = [sys.executable, "-m", f"{__package__}.cases", name, folder, data_dir or ""]
            if subprocess.run(command, cwd=_ROOT, check=False).returncode:
                raise RuntimeError("Its inputs could not be made")
        workers, replies = {}, {}
        for index, form in enumerate(workload.forms):
            python = peer_python if form.is_peer else sys.executable
            if python is None or not re.search(only, form.name):
                continue
            print(f"{workload.title}: {form.name}", file=sys.stderr)
            # Empty caches, so that the compile times are those of a first run.
            environment = os.environ | {
                "JAX_ENABLE_COMPILATION_CACHE": "0",
                "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
                "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor-{index}",
            }
            workers[form.name] = stack.enter_context(
                subprocess.Popen(
                    [python, "-m", f"{__package__}.worker", name, str(index), folder, platform],
                    cwd=_ROOT,
                    env=environment | _ALLOCATOR if form.is_peer else environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            first = _reply(workers[form.name], form.name)
            if not first.get("error", 0) <= tolerance:
                raise RuntimeError(f"{form.name} differs from the case by {first['error']:.1e}")
            replies[form.name] = [first]
        if workload.whole_steps:
            return {form: _single(first) for form, (first,) in replies.items()}
        while due := [form for form, past in replies.items() if _is_due(past[1:], seconds)]:
            for label in due:
                time.sleep(_PAUSE_SECONDS)
                print(file=workers[label].stdin, flush=True)
                replies[label].append(_reply(workers[label], label))
    return {form: _summary(past) for form, past in replies.items()}


def _reply(worker: subprocess.Popen[str], form: str) -> dict[str, Any]:
    assert worker.stdout is not None
    if not (line := worker.stdout.readline()):
        raise RuntimeError(f"{form} failed with status {worker.wait()}")
    return json.loads(line)


def _is_due(turns: list[dict[str, Any]], seconds: float) -> bool:
    return len(turns) < _FEWEST_TURNS or sum(turn["seconds"] for turn in turns) < seconds


def _single(reply: dict[str, Any]) -> dict[str, Any]:
    return reply | dict.fromkeys(("median_s", "q1_s", "q3_s"), reply["seconds"]) | {"flops": 0}


def _summary(replies: list[dict[str, Any]]) -> dict[str, Any]:
    first, *turns = replies
    times = [turn["seconds"] / turn["steps"] for turn in turns]
    low, median, high = np.percentile(times, [25, 50, 75])
    notes = {name: value for name, value in turns[-1].items() if name not in ("seconds", "steps")}
    return notes | {
        "median_s": median,
        "q1_s": low,
        "q3_s": high,
        "compile_s": max(first["seconds"] - median * first["steps"], 0),
        "turns_s": times,
    }
