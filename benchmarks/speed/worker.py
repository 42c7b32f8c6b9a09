"""The process that runs one form. It works only in its turns, which standard input announces."""

import importlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .workloads import WORKLOADS

TURN_SECONDS = 0.25


class Job:
    """What a form is given. It calls `start`, and then `lap` after each piece of work, for ever.

    Attributes:
        workload: The name of the workload's problem.
        folder: Where its case is.
        notes: JSON-able facts for the report.
        wait: Returns once the device has done all that was queued.
    """

    def __init__(self, workload: str, folder: Path) -> None:
        self.workload, self.folder = WORKLOADS[workload].problem or workload, folder
        self._fewest_steps = WORKLOADS[workload].whole_steps
        self.notes: dict[str, Any] = {}
        self.wait: Callable[[], None] = lambda: None
        self._replies = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # What the libraries print must not be taken for a reply.
        self._warm = False
        self.start()

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """The case's file of that name."""
        with np.load(self.folder / f"{name}.npz") as file:
            return dict(file)

    def check(self, **results: np.ndarray) -> None:
        """Notes how far the results are from the case's, relative to its norm."""
        expected = self.arrays("expected")
        errors = [
            np.linalg.norm(results[name] - value) / np.linalg.norm(value)
            for name, value in expected.items()
        ]
        self.notes["error"] = float(np.max(errors))

    def start(self) -> None:
        """Starts the clock. The first lap includes compilation, and is reported apart."""
        self._steps, self._started = 0, time.perf_counter()

    def lap(self, steps: int = 1) -> None:
        """Counts finished steps. At the end of a turn it replies, and waits for the next."""
        self._steps += steps
        if self._steps < self._fewest_steps:
            return
        if self._warm and time.perf_counter() - self._started < TURN_SECONDS:
            return
        self.wait()
        seconds = time.perf_counter() - self._started
        reply = {"seconds": seconds, "steps": self._steps, "peak_bytes": _peak_bytes()}
        print(json.dumps(reply | self.notes), file=self._replies)
        if not sys.stdin.readline():
            sys.exit()
        self._warm = True
        self.start()


def _peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def _put_peer_on_gpu(job: Job) -> None:
    import torch

    torch.set_default_device("cuda")
    torch.set_float32_matmul_precision("high")  # TF32, as is JAX's default.
    torch.backends.cudnn.benchmark = True  # XLA tunes its convolutions too.
    job.wait = torch.cuda.synchronize


def main(workload: str, index: str, folder: str, platform: str) -> None:
    job, form = Job(workload, Path(folder)), WORKLOADS[workload].forms[int(index)]
    if form.is_peer and platform == "gpu":
        _put_peer_on_gpu(job)
    module = importlib.import_module(f".{form.module}", __package__)
    getattr(module, form.function)(job, **form.options)


if __name__ == "__main__":
    main(*sys.argv[1:])
