"""Times `metalearn feedback import` on generated programs, start-up included."""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from absl import app, flags

_COUNT = flags.DEFINE_integer("submissions", 10_000, "How many, all with different texts.")
_FUNCTIONS = flags.DEFINE_integer("functions", 1, "How many each program has, of six lines each.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "How many times to run each import.")

PROGRAM = """\
def search(x, seq):
    # The place of x in seq, attempt {n}.
    for i in range(len(seq)):
        if x <= seq[i] + {n}:
            return i
    return len(seq)
"""


def write_inputs(folder: Path) -> list[Path]:
    """A fully marked sheet with names and emails, and a download from Canvas."""
    sheet, archive = folder / "sheet.csv", folder / "canvas.zip"
    with sheet.open("w", newline="") as file, zipfile.ZipFile(archive, "w") as files:
        writer = csv.writer(file)
        writer.writerow(["id", "name", "email", "code", "slow", "wrong", "unclear"])
        for n in range(_COUNT.value):
            code = PROGRAM.format(n=n) * _FUNCTIONS.value
            marks = (int(n % k == 0) for k in (2, 3, 5))
            writer.writerow([f"s{n}", f"Student N{n}", f"s{n}@example.edu", code, *marks])
            files.writestr(f"n{n}student_{n + 1000}_{n + 500_000}_search.py", code)
    return [sheet, archive]


def measure(course: Path, path: Path) -> tuple[float, float]:
    """The command's seconds of CPU, and its peak memory in MB."""
    command = [sys.executable, "-m", "metalearn", "feedback", "import", str(course), str(path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"The import of {path.name} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path in write_inputs(Path(folder)):
            courses = [Path(folder, f"{path.stem}{n}") for n in range(_REPEATS.value)]
            for what in ("first import", "the same again"):
                seconds, memory = zip(*(measure(course, path) for course in courses), strict=True)
                spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
                median = statistics.median(seconds)
                print(f"{path.name}, {what}: {median:.2f} s ({spread}), {max(memory):.0f} MB")


if __name__ == "__main__":
    app.run(main)
