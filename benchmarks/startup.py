"""Times an experiment script from its command to its first step, with empty caches and then warm.

    python benchmarks/startup.py experiments/vmaml_regression.py \\
        --flagfile=experiments/flags/regression_demo.cfg
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

_WARM_RUNS = 3


def seconds_to_first_step(command: list[str], cache: str) -> float:
    """Runs one step in a new work directory, and watches for it in the progress bar."""
    with tempfile.TemporaryDirectory() as workdir:
        started, printed = time.perf_counter(), b""
        with subprocess.Popen(
            [sys.executable, *command, "--steps=1", f"--workdir={workdir}"],
            env=os.environ | {"METALEARN_CACHE": cache, "TQDM_MININTERVAL": "0"},
            stderr=subprocess.PIPE,
        ) as process:
            assert process.stderr is not None
            while b" 1/1 [" not in printed:
                if not (more := os.read(process.stderr.fileno(), 4096)):
                    sys.exit(f"It ended before its first step:\n{printed.decode()}")
                printed += more
            seconds = time.perf_counter() - started
            process.kill()
    return seconds


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        cold, *warm = (seconds_to_first_step(sys.argv[1:], folder) for _ in range(1 + _WARM_RUNS))
    print(f"Empty caches: {cold:.1f} s")
    print(f"Warm: {statistics.median(warm):.1f} s ({min(warm):.1f} to {max(warm):.1f})")
