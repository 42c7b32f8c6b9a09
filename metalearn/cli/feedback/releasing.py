"""The subcommands that show students their feedback."""

import click

from metalearn.cli.feedback import flags
from metalearn.errors import InputError
from metalearn.feedback.workflow.release.changes import accept_changes, pending_changes


@click.command()
@flags.course
@flags.question
def release(course: str, question: str | None) -> None:
    """Let students see the present feedback.

    A second release sends out your own changes, and lists them. The model's wait for `changes`,
    unless the question was withdrawn: then they go out too, and are listed.
    """
    # This loads the model's libraries, which `changes` does without.
    from metalearn.feedback.workflow.release.releasing import release_with_changes

    for (key, total, deferred), made in release_with_changes(course, question, None, True):
        print(f"{key}: {total:,} submissions are released, {deferred:,} with unchecked options")
        for change in made:
            print(change)
    if held := len(pending_changes(course, question=question)):
        print(
            f"The model would now change {held:,} of the released submissions, which stay as they "
            "were. `metalearn feedback changes` lists them."
        )


@click.command()
@flags.course
@flags.question
@click.option("--accept", multiple=True, metavar="ID", help="A submission whose change to accept.")
@click.option("--accept_all", is_flag=True, help="Accept every change that is listed.")
def changes(course: str, question: str | None, accept: tuple[str, ...], accept_all: bool) -> None:
    """List what would change in the released feedback, and accept it.

    It shows the model's view as of the last `predict`, `release` or `serve`.
    """
    listed = pending_changes(course, question=question)
    if unknown := set(accept) - {change.submission_id for change in listed}:
        raise InputError(f"No change is listed for {min(unknown)!r}, so none was accepted")
    if accept and not accept_all:
        listed = [change for change in listed if change.submission_id in accept]
        if len({change.question_id for change in listed}) > 1:
            raise InputError("Those ids have changes in several questions. Name one: --question")
    for change in listed:
        print(change)
    if not listed:
        print("Nothing would change.")
    elif accept or accept_all:
        print(f"Accepted. Pages changed: {accept_changes(course, listed):,}")
    else:
        print("Nothing has changed yet. Add --accept_all, or --accept=ID for each submission.")
