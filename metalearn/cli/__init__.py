"""The `metalearn` command. A subcommand is imported, and needs its extra, only when it is used."""

import gc
import importlib.util
import io
import os
import sys
from typing import Any

import click

from metalearn._extras import import_extra
from metalearn.errors import InputError

__all__ = ["prepare_process"]

_SUMMARIES = {
    "classify": "Classify your images or texts, from a few labelled examples.",
    "feedback": "Feedback on student work, from a few graded examples.",
}


def prepare_process(*, keep_programs: bool = True) -> None:
    """Sets up the process of a command or a script. Call it once, before anything is compiled.

    Standard output then escapes what its encoding lacks, and does not raise: redirected output
    has the locale's encoding, such as cp1252 or ASCII. On a GPU, JAX takes memory as it needs it,
    not three quarters of the card at once, unless `$XLA_PYTHON_CLIENT_PREALLOCATE` is set.

    Args:
        keep_programs: Whether JAX keeps what it compiles in the cache, for later runs. That is
            left to JAX if `$JAX_COMPILATION_CACHE_DIR` is set. Pass False on several hosts,
            which need a cache on a disk that they share.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    gc.set_threshold(100_000)  # Importing and tracing otherwise spend seconds in collections.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if keep_programs:
        importlib.import_module("metalearn._io.cache").keep_compiled_programs()


class _Command(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "classify":
            return importlib.import_module("metalearn.cli.classify").command
        if cmd_name == "feedback":
            if not importlib.util.find_spec("flask"):  # Only `serve` needs it loaded.
                import_extra("feedback", "flask")
            return import_extra("feedback", "metalearn.cli.feedback").group
        return None

    def invoke(self, ctx: click.Context) -> Any:
        """Bad input, a refused file or port, or a missing library gets a line. A bug is raised."""
        try:
            return super().invoke(ctx)
        except (InputError, OSError, ImportError) as error:
            sys.exit(f"Error: {error}")
        except KeyboardInterrupt:
            sys.exit(130)


main = _Command(context_settings={"help_option_names": ["-h", "--help"]})
