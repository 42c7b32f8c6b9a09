"""`metalearn feedback`. A flag has the name of the argument that it is passed to."""

import importlib
from collections.abc import Iterator

import click

_PARTS = "importing", "predicting", "grading", "serving", "releasing", "exporting"


class _Feedback(click.Group):
    """It loads the parts in turn, so that an import does not wait for the model's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(str(command.name) for command in _commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return next((command for command in _commands() if command.name == cmd_name), None)


def _commands() -> Iterator[click.Command]:
    for part in _PARTS:
        defined = vars(importlib.import_module(f"{__name__}.{part}")).values()
        yield from (each for each in defined if isinstance(each, click.Command))


group = _Feedback("feedback", help="Feedback on student work, from a few graded examples.")
