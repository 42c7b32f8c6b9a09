"""What the scripts that make tables share: running an experiment once, and Markdown."""

import json
import subprocess
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import chance
import numpy as np
from absl import flags

from metalearn import InputError
from metalearn.cli import prepare_process
from metalearn.errors import as_input_error
from metalearn.metrics import Estimate, estimate

DIVERGED = "diverged.txt"
FINISHED = "finished.txt"
SCORES = "scores.npz"
AT_CHANCE = "† A run was not above chance in validation."

_SCORES_VERSION = 1
_HERE = Path(__file__).parent
_Row = TypeVar("_Row")


def metrics_of(
    script: str,
    flagfile: str,
    arguments: Sequence[str],
    workdir: Path,
    version: str = "",
    shortcuts: Sequence[str] = (),
) -> dict[str, Any]:
    """The metrics of one run, which is repeated only if its flags or `version` have changed.

    `shortcuts` are further flags that only save work, so a finished run without them serves too.

    Raises:
        FloatingPointError: If it diverged. Any other failure, but for being at chance, ends
            the program.
    """
    file, finished, diverged = _HERE / "flags" / flagfile, workdir / FINISHED, workdir / DIVERGED
    whole = file.read_text("utf-8") + "\n".join(arguments) + version
    request = "\n".join([whole, *shortcuts])
    if not (finished.exists() and finished.read_text("utf-8") in (request, whole)):
        print(workdir, flush=True)
        finished.unlink(missing_ok=True)
        diverged.unlink(missing_ok=True)
        start = [sys.executable, str(_HERE / script), f"--flagfile={file}"]
        status = subprocess.run([*start, *arguments, *shortcuts, f"--workdir={workdir}"]).returncode
        if status not in (0, chance.STATUS) and not diverged.exists():
            sys.exit(f"Error: the run in {workdir} failed. The finished runs are kept.")
        finished.write_text(request, "utf-8")
    if diverged.exists():
        raise FloatingPointError(f"the run in {workdir} diverged. To try it again, delete it")
    return json.loads((workdir / "metrics.json").read_text())


def write_scores(workdir: Path, metrics: Mapping[str, Estimate | None]) -> None:
    """Keeps each task's value of the `metrics`, from which a table pairs two runs."""
    arrays: dict[str, Any] = {"version": _SCORES_VERSION}
    for name, each in metrics.items():
        if each is not None and each.values is not None:
            arrays[name] = each.values
            if each.groups is not None:
                arrays[f"{name}.groups"] = np.unique(each.groups, return_inverse=True)[1]
    np.savez_compressed(workdir / SCORES, **arrays)


def read_scores(workdir: Path) -> dict[str, Estimate]:
    """The metrics that `write_scores` kept."""
    damage = ValueError, KeyError, EOFError, zipfile.BadZipFile
    with (
        as_input_error(f"{workdir / SCORES} is damaged. Delete it, and run this again", *damage),
        np.load(workdir / SCORES) as file,
    ):
        arrays = dict(file)
        version = arrays.pop("version")
    if version > _SCORES_VERSION:
        raise InputError(f"{workdir / SCORES} is of a newer format. Upgrade metalearn.")
    names = [name for name in arrays if not name.endswith(".groups")]
    return {name: estimate(arrays[name], arrays.get(f"{name}.groups")) for name in names}


def rows_of(names: Sequence[str], make: Callable[[str], _Row]) -> tuple[dict[str, _Row], str]:
    """What `make` gives for each name, and a footnote on those that are left out, or "".

    A row is left out if any of its runs diverges, since the mean of the others would flatter it.
    """
    rows = {}
    for name in names:
        try:
            rows[name] = make(name)
        except FloatingPointError as error:
            print(f"Leaving out {name}: {error}.", file=sys.stderr, flush=True)
    left = ", ".join(name for name in names if name not in rows)
    return rows, left and f"Left out, since a run diverged: {left}.\n"


def marked(name: str, runs: Sequence[Mapping[str, Any]]) -> str:
    """A row's `name`, with the mark of `AT_CHANCE` if the metrics of any of its `runs` say so."""
    return f"{name} †" if any(run.get("above_chance") is False for run in runs) else name


def finish(footnote: str) -> None:
    """A table that lacks a row is written, and is still a failure."""
    if footnote:
        sys.exit(f"Error: {footnote.strip()}")


def markdown(cells: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its heading."""
    heading, *rows = cells
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))


def start(main: Callable[[list[str]], None], own: flags.FlagValues, usage: str | None) -> None:
    """Parses the `own` flags, and calls `main` with the arguments after `--`."""
    try:
        prepare_process(keep_programs=False)
        main(own(sys.argv)[1:])
    except flags.Error as error:
        sys.exit(f"{usage}\n{own.get_help()}\n\nError: {error}")
    except (OSError, InputError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        sys.exit(130)
