"""The subcommands that write files."""

from typing import Any, get_args

import click

from metalearn import feedback
from metalearn.cli.feedback import flags
from metalearn.feedback.exporters import FORMATS
from metalearn.feedback.exporters.contents import Scale


@click.command()
@flags.course
@flags.output
@click.option("--format", type=click.Choice(list(FORMATS)), default="csv", show_default=True)
@click.option("--template", help="The gradebook or worksheet that you downloaded from your LMS.")
@click.option("--question", multiple=True, help="A question's id. Repeat it for several.")
@click.option("--column", help="The template's column. Default: the one titled as the question.")
@click.option("--encoding", help="The template's, if you saved it in another, such as cp1252.")
@click.option(
    "--scale",
    type=click.Choice(get_args(Scale)),
    help="What to do with scores whose column has another maximum.",
)
@click.option(
    "--overwrite_comments",
    is_flag=True,
    help="Send remarks to Moodle even where that erases its comments' links and recordings.",
)
@flags.base_url
def export(course: str, output: str, **settings: Any) -> None:
    """Write a gradebook, the files that an LMS loads, decisions, links or students' pages."""
    exported = feedback.export(course, output, progress=True, **settings)
    for warning in exported.warnings:
        print(f"Warning: {warning}")
    print(exported.summary)
    print(f"Written to {output}")
