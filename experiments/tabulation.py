"""What the scripts that make tables share: running an experiment once, and Markdown."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from metalearn import InputError
from metalearn._io.console import escape_unprintable

_HERE = Path(__file__).parent


def metrics_of(
    script: str, flagfile: str, arguments: Sequence[str], workdir: Path, version: str = ""
) -> dict[str, Any]:
    """The metrics of one run, which is repeated only if its flags or `version` have changed."""
    file, finished = _HERE / "flags" / flagfile, workdir / "finished.txt"
    request = file.read_text("utf-8") + "\n".join(arguments) + version
    if not (finished.exists() and finished.read_text("utf-8") == request):
        print(workdir, flush=True)
        finished.unlink(missing_ok=True)
        start = [sys.executable, str(_HERE / script), f"--flagfile={file}"]
        if subprocess.run([*start, *arguments, f"--workdir={workdir}"]).returncode:
            sys.exit(f"Error: the run in {workdir} failed. The finished runs are kept.")
        finished.write_text(request, "utf-8")
    return json.loads((workdir / "metrics.json").read_text())


def markdown(cells: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its heading."""
    heading, *rows = cells
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))


def start(main: Callable[[list[str]], None], own: flags.FlagValues, usage: str | None) -> None:
    """Parses the `own` flags, and calls `main` with the arguments after `--`."""
    escape_unprintable()
    try:
        main(own(sys.argv)[1:])
    except flags.Error as error:
        sys.exit(f"{usage}\n{own.get_help()}\n\nError: {error}")
    except (OSError, InputError) as error:
        sys.exit(f"Error: {error}")
