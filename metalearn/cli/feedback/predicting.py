"""The subcommands that fit the model."""

from typing import Any

import click

from metalearn import feedback
from metalearn.cli.feedback import flags
from metalearn.feedback import DEFERRED, NO, YES

MAX_WRONG = "The share of submissions that may end with any wrong option."


@click.command()
@flags.course
@flags.question
@flags.model
@click.option("--max_wrong", type=float, help=f"{MAX_WRONG} It starts at 0.05.")
def predict(course: str, **choices: Any) -> None:
    """Decide what no person has labelled, and defer the riskiest answers."""
    print(*map(summary, feedback.predict(course, **choices, progress=True)), sep="\n")


@click.command()
@click.argument("courses", nargs=-1, required=True)
@flags.output
@flags.model
@click.option("--steps", default=1000, show_default=True)
def train(courses: tuple[str, ...], output: str, model: str | None, steps: int) -> None:
    """Meta-train a model on finished courses."""
    feedback.train(courses, output, model=model, steps=steps, progress=True)
    print(f"Use the model with --model={output}")


def summary(book: feedback.Gradebook) -> str:
    lines = [f"{book.rubric.question_id}\n{'yes':>8}{'no':>8}{'deferred':>10}  option"]
    for option, said, marks in zip(book.rubric.options, book.decision.T, book.marks.T, strict=True):
        yes, no, deferred = ((said == each).sum() for each in (YES, NO, DEFERRED))
        labels = f"labelled {(marks == YES).sum()} yes, {(marks == NO).sum()} no"
        if deferred and (marks == YES).any() and not (marks == NO).any():
            labels += "; the model says yes only to an option that you have also marked no"
        lines.append(f"{yes:8}{no:8}{deferred:10}  {option.name} ({labels})")
    left = int((book.decision == DEFERRED).any(1).sum())
    lines.append(f"{left:,} of {len(book.keys):,} submissions have a deferred option.")
    if released := int(book.waiting.sum()) - left:
        lines.append(f"The released grades miss the promise, so {released:,} more wait for you.")
    if book.cannot_help:
        lines.append(
            "The model cannot help with this question so far: it is unsure of nearly every answer. "
            "Expect to grade the rest yourself."
        )
    elif left or released:
        lines.append(
            f"Expect to open {book.forecasts[book.rubric.max_wrong]}. The model learns from each "
            "that you grade, so run this again after every few, until nothing is deferred."
        )
    if book.expected_wrong:
        wrong = f"Of those that the model decided, expect {book.expected_wrong:.1f} to be wrong"
        underpaid = f", and {book.expected_underpaid:.1f} of them to get too few points"
        lines.append(f"{wrong}{underpaid * any(option.points for option in book.rubric.options)}.")
    return "\n".join(lines)
