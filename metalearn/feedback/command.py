"""The `metalearn feedback` command."""

import argparse
import csv
import shlex
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from metalearn.feedback import steps
from metalearn.feedback.course import Course
from metalearn.feedback.demo import fill_demo
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.overview import tallies
from metalearn.feedback.records import OPEN
from metalearn.feedback.rubrics import question_ids
from metalearn.feedback.web.server import serve

_ARGUMENTS: dict[str, dict[str, Any]] = {
    "sheet": {"help": "CSV, TSV or xlsx: `id`, `text` or `code`, and a column for each option"},
    "course": {"help": "the course's folder"},
    "courses": {"nargs": "+", "metavar": "course", "help": "finished courses' folders"},
    "path": {"help": "a sheet, a folder or zip of files, or another tool's export"},
    "--output": {"required": True, "help": "where to write"},
    "--question": {"help": "the question's id"},
    "--prompt": {"help": "what the students were asked"},
    "--options": {
        "type": lambda text: next(csv.reader([text], skipinitialspace=True)),
        "help": "the columns that are rubric options, with commas (default: those with marks)",
    },
    "--language": {"help": "python, c, or any other for prose (default: guessed)"},
    "--encoding": {"help": "that of a CSV file (default: UTF-8)"},
    "--model": {"help": "what `train` wrote, or a RoBERTa's hub name or folder"},
    "--target_precision": {
        "type": float,
        "help": "the share of yes decisions that is to be right; at most the rest of the true "
        "options is decided no (default: 0.9)",
    },
    "--cache_dir": {"help": "where to keep embeddings, so that another run is quick"},
    "--format": {"choices": steps.EXPORT_FORMATS, "help": "default: csv"},
    "--base_url": {"help": "where students reach the server, such as a proxy's address"},
    "--host": {"help": "the address to listen on (default: this computer only)"},
    "--port": {"type": int, "help": "default: 8765; 0 takes any that is free"},
    "--steps": {"type": int, "help": "default: 1000"},
}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command. Bad input ends with a message, not a traceback."""
    arguments = vars(_parser().parse_args(argv))
    try:
        arguments.pop("run")(**arguments)
    except (ValueError, LookupError, OSError, ImportError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _grade(**arguments: Any) -> None:
    """Take a half-graded spreadsheet to a fully graded one."""
    for book in steps.grade(**arguments, progress=True):
        print(_summary(book))
    print(f"The decisions are in {arguments['output']}")


def _demo(**arguments: Any) -> None:
    """Open a generated course in the browser. Nothing is kept."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Course(Path(folder, "demo"), create=True) as course,
    ):
        fill_demo(course)
        serve(course, open_browser=True, **arguments)


def _import(**arguments: Any) -> None:
    """Add submissions or marks to a course, which is made if need be. It is safe to repeat."""
    print(*steps.import_work(**arguments), sep="\n")
    print(f"To grade: metalearn feedback serve {shlex.quote(arguments['course'])}")


def _predict(**arguments: Any) -> None:
    """Decide or defer every option that no person has labelled."""
    print(*map(_summary, steps.predict(**arguments, progress=True)), sep="\n")


def _release(**arguments: Any) -> None:
    """Let students see the present feedback, through their links or files."""
    for key, total, deferred in steps.release(**arguments, progress=True):
        print(f"{key}: {total:,} submissions are released, {deferred:,} with unchecked options")


def _export(course: str, **arguments: Any) -> None:
    """Write the decisions, Gradescope's results, or the students' links or pages."""
    with Course(course) as opened:
        steps.export(opened, **arguments)
        for book in (read_gradebook(opened, key) for key in question_ids(opened)):
            if not book.current and (book.marks == OPEN).any():
                name = book.rubric.question_id
                print(f"{name} has changed since its last prediction. Run `predict` to catch up.")
    print(f"Written to {arguments['output']}")


def _serve(**arguments: Any) -> None:
    """Start the web app, for graders and students."""
    serve(**arguments)


def _train(**arguments: Any) -> None:
    """Meta-train a model on finished courses."""
    steps.train(**arguments, progress=True)
    print(f"Use the model with --model={arguments['output']}")


def _parser() -> argparse.ArgumentParser:
    reading = "--question --prompt --options --language --encoding"
    commands: dict[Callable[..., None], str] = {
        _grade: f"sheet --output {reading} --model --target_precision --cache_dir",
        _demo: "--model --port",
        _import: f"course path {reading}",
        _predict: "course --question --model --target_precision",
        _serve: "course --port --host --base_url --model",
        _release: "course --question",
        _export: "course --output --format --base_url",
        _train: "courses --output --model --steps",
    }
    parser = argparse.ArgumentParser(prog="metalearn")
    about = "Feedback on student work, from a few graded examples."
    feedback = parser.add_subparsers(required=True).add_parser(
        "feedback", help=about, description=about
    )
    group = feedback.add_subparsers(required=True)
    for run, names in commands.items():
        command = group.add_parser(
            run.__name__.lstrip("_"),
            help=run.__doc__,
            description=run.__doc__,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        command.set_defaults(run=run)
        for name in names.split():
            command.add_argument(name, **_ARGUMENTS[name])
    return parser


def _summary(book: Gradebook) -> str:
    lines = [f"{book.rubric.question_id}\n{'yes':>8}{'no':>8}{'deferred':>10}  option"]
    for option, tally in zip(book.rubric.options, tallies(book), strict=True):
        labels = f"labelled {tally.labelled_yes} yes, {tally.labelled_no} no"
        lines.append(f"{tally.yes:8}{tally.no:8}{tally.deferred:10}  {option.name} ({labels})")
    left = int((book.decision == OPEN).any(1).sum())
    return "\n".join(
        [*lines, f"{left:,} of {len(book.keys):,} submissions have a deferred option."]
    )
