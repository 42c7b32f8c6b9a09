"""The subcommand that grades a sheet, with no course."""

from typing import Any

import click

from metalearn import feedback
from metalearn.cli.feedback import flags
from metalearn.cli.feedback.importing import import_flags
from metalearn.cli.feedback.predicting import MAX_WRONG, summary


@click.command()
@click.argument("sheet")
@click.option("--output", help="Where to write a decision for each submission and option.")
@click.option("--filled", help="Where to write your own sheet, filled in.")
@import_flags
@flags.model
@click.option("--max_wrong", default=0.05, show_default=True, help=MAX_WRONG)
@click.option("--cache_dir", help="Where to keep embeddings, so that another run is quick.")
def grade(sheet: str, output: str | None, filled: str | None, **choices: Any) -> None:
    """Take a half-graded spreadsheet to a fully graded one.

    SHEET is CSV, TSV or xlsx, with `id`, `text` or `code`, and a column for each option or one of
    scores.
    """
    books = feedback.grade(sheet, output, filled=filled, **choices, progress=True)
    print(*map(summary, books), sep="\n")
    if output:
        print(f"The decisions are in {output}")
    if filled:
        print(f"Your sheet is in {filled}. Grade its rows by 'grade next', then grade that file.")
    else:
        print("For your own sheet back, filled in, add --filled=FILE")
