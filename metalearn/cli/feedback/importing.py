"""The subcommands that bring work into a course, and that put right an import."""

import gc
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import click

from metalearn import feedback
from metalearn.cli.feedback import flags
from metalearn.feedback.workflow.intake.reports import SHOWN
from metalearn.feedback.workflow.intake.settings import amounts, names, pairs

_encoding = click.option("--encoding", default="utf-8-sig", help="A CSV file's. Default: UTF-8.")
_dry_run = click.option("--dry_run", is_flag=True, help="Only list what would change.")
_force = click.option("--force", is_flag=True, help="Also if that deletes people's work.")
_columns = click.option("--columns", type=pairs, help="COLUMN=OPTION, =new or =none, with commas.")
_same_students = click.option(
    "--same_students", is_flag=True, help="Take a clashing name or email as a correction."
)
_ids = click.option("--ids", help="Whether ids like 1, 2, 3 are of 'students', or only of 'rows'.")


def import_flags(command: Callable) -> Callable:
    for flag in (
        _encoding,
        click.option(
            "--language", help="python, c, cpp, java, javascript or text. Default: guessed."
        ),
        click.option(
            "--graded", help="The rows in which a blank is no: 150, all, marked, a column, or none."
        ),
        click.option("--comment_column", help="The column of comments for the students."),
        click.option(
            "--points", type=amounts, help="What each verdict or letter is worth: A=4,B=3."
        ),
        click.option("--score_column", help="The column of scores, verdicts or letters."),
        click.option(
            "--text_column", help="The column of answers, or none. Default: text or code."
        ),
        click.option("--id_column", help="The column of ids. Default: id."),
        click.option("--options", type=names, help="The rubric's columns, with commas."),
        click.option("--prompt", help="What the students were asked."),
    ):
        command = flag(command)
    return flags.question(command)


@click.command("import")
@flags.course
@click.argument("path")
@import_flags
@click.option("--files", type=names, default="", help="Which of a student's files count: '*.py'.")
@click.option("--starter", help="The file, folder or zip that was handed out, to set aside.")
@_columns
@_ids
@_same_students
@click.option("--revert", is_flag=True, help="Let the file's text replace a later one.")
@_dry_run
def import_work(course: str, path: str, **choices: Any) -> None:
    """Add submissions or marks to a course. It is safe to repeat.

    COURSE is a folder, made if need be. PATH is a sheet, folder, zip or another tool's export.
    """
    gc.set_threshold(1_000_000)  # An import makes many records, and frees none until it ends.
    _report(feedback.import_work(course, path, **choices), choices["dry_run"])
    if not choices["dry_run"]:
        print(f"To take it back: metalearn feedback undo-import {shlex.quote(course)}")
        print(f"To grade: metalearn feedback serve {shlex.quote(course)}")


@click.command()
@flags.course
@click.argument("path")
@click.option("--question", required=True, help="The question's id.")
@click.option("--tests", type=names, help="A sheet's columns that are tests, or such as 'test_*'.")
@click.option("--rerun", is_flag=True, help="Take results that an earlier text had too.")
@_encoding
@_dry_run
def results(course: str, path: str, **choices: Any) -> None:
    """Add an autograder's results, as evidence. No code is run.

    PATH has results.json, JUnit XML or check50's JSON for each submission, or is Gradescope's
    export, or a sheet of numbers.
    """
    _report([feedback.import_results(course, path, **choices)], choices["dry_run"])


@click.command()
@flags.course
@click.argument("path")
@_encoding
@_ids
@_same_students
@_dry_run
def roster(course: str, path: str, **choices: Any) -> None:
    """Add a list of the class: your own sheet, or the gradebook that your LMS exports."""
    _report([feedback.import_roster(course, path, **choices)], choices["dry_run"])


@click.command("undo-import")
@flags.course
@_force
def undo_import(course: str, force: bool) -> None:
    """Take back the last import of work, results or a roster."""
    print(f"The {feedback.undo_import(course, force=force)} is undone.")


@click.command()
@flags.course
@click.argument("question")
@click.argument("new_id")
def rename(course: str, question: str, new_id: str) -> None:
    """Give a question another id."""
    feedback.rename_question(course, question, new_id)
    print(f"{question} is now {new_id}.")


@click.command()
@flags.course
@click.argument("question")
@click.argument("into")
@_columns
@_dry_run
def merge(course: str, question: str, into: str, **choices: Any) -> None:
    """Move QUESTION's submissions, with their labels, INTO another question, and delete it."""
    _report([feedback.merge_questions(course, question, into, **choices)], choices["dry_run"])


@click.command()
@flags.course
@click.argument("question")
@_force
def delete(course: str, question: str, force: bool) -> None:
    """Delete a question with its submissions. It cannot be undone."""
    feedback.delete_question(course, question, force=force)
    print(f"{question} is deleted.")


@click.command("merge-students")
@flags.course
@click.argument("student")
@click.argument("into")
def merge_students(course: str, student: str, into: str) -> None:
    """Make two records of one person one. STUDENT and INTO are their ids."""
    feedback.merge_students(course, student, into)
    print(f"{student} is now {into}.")


def _report(
    reports: Sequence["feedback.Imported | feedback.ImportedResults"], dry_run: bool
) -> None:
    print(*(report.describe(None if dry_run else SHOWN) for report in reports), sep="\n")
    if dry_run:
        print("This was a dry run. Nothing has changed.")
