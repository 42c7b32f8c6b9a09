"""The course's page: how far each question is, what to do next, and importing."""

import csv
import itertools
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import flask
from flask import request
from flask.typing import ResponseReturnValue

from metalearn.feedback import steps
from metalearn.feedback.audits import audit_rows
from metalearn.feedback.gradebook import Gradebook
from metalearn.feedback.queues import read_queues
from metalearn.feedback.records import NO, OPEN, YES
from metalearn.feedback.releases import changed_since_release, released_at
from metalearn.feedback.rubrics import question_ids
from metalearn.feedback.submissions import noted_submissions
from metalearn.feedback.web.context import page, site, typed
from metalearn.feedback.web.rendering import counted, link

routes = flask.Blueprint("home", __name__)

_PATIENCE = 30


class Progress(NamedTuple):
    """Submissions that a `person` graded in full, that the `model` completed, and the rest.

    Attributes:
        decided: The model's share of the options that have no label, or None if there are none.
        untaught: Options that are deferred everywhere for want of a yes or a no, once it is clear
            that they are rare.
    """

    person: int
    model: int
    deferred: int
    decided: float | None = None
    untaught: tuple[str, ...] = ()


def progress(book: Gradebook) -> Progress:
    if not book.rubric.options:
        return Progress(0, 0, len(book.keys))
    person, decided = (int((x != OPEN).all(1).sum()) for x in (book.marks, book.decision))
    left = book.decision[book.marks == OPEN]
    yes, no = ((book.marks == mark).sum(0) for mark in (YES, NO))
    stuck = (yes * no == 0) & (yes + no >= _PATIENCE) & (book.decision == OPEN).any(0)
    return Progress(
        *(person, decided - person, len(book.keys) - decided),
        float((left != OPEN).mean()) if len(left) else None,
        tuple(option.name for option in itertools.compress(book.rubric.options, stuck)),
    )


@routes.get("/")
def home(**outcome: Any) -> str:
    course, questions = site().course, []
    for question_id in question_ids(course):
        book, released = site().book(question_id), released_at(course, question_id)
        if not book.current:
            site().worker.refit(question_id, urgent=False)
        noted = noted_submissions(course, question_id)
        questions.append((book, progress(book), released, _next_step(book, released), noted))
    return page("home.html", questions=questions, **outcome)


@routes.post("/")
def upload_work() -> ResponseReturnValue:
    file = request.files.get("file")
    if not file or not file.filename:
        return home(problem="Choose a file to import."), 400
    names = "question", "prompt", "language", "encoding", "options"
    given: dict[str, Any] = {n: v for n in names if (v := typed(request.form.get(n, "")))}
    if "options" in given:
        given["options"] = next(csv.reader(given["options"].splitlines(), skipinitialspace=True))
    # The name may become the question's id, so it is kept as far as that is safe.
    name = re.sub(r"[^\w .()+-]", "_", re.split(r"[/\\]", file.filename)[-1])[-60:].strip(". ")
    with tempfile.TemporaryDirectory() as folder:
        file.save(path := Path(folder) / (name or "upload"))
        try:
            imported = steps.import_work(site().course, path, **given)
        except (ValueError, LookupError, OSError) as error:
            problem = str(error).replace(str(path), path.name)
            return home(problem=f"Nothing was imported. {problem}"), 400
        return home(imported=[str(each).replace(str(path), path.name) for each in imported])


def _next_step(book: Gradebook, released: str | None) -> tuple[str, str]:
    """Its words, and its address."""
    course, q, done = site().course, book.rubric.question_id, progress(book)
    left = {name: len(rows) for name, rows in read_queues(course, book).items()}
    if not book.rubric.options:
        return "Write the rubric", link("rubric", q=q)
    for queue, words in [
        ("disputes", f"Answer {counted(left['disputes'], 'student')}"),
        ("trial", f"Grade {left['trial']:,} for the trial"),
        ("audit", f"Grade {left['audit']:,} for the audit"),
    ]:
        if left[queue]:
            return words, link("grade", q=q, queue=queue)
    if released and changed_since_release(course, book.rubric):
        return "Release the changes", link("release", q=q)
    if done.deferred > done.model and left["label"]:
        return "Keep labelling" if done.person else "Start labelling", link("grade", q=q)
    if done.model and not released and not len(audit_rows(course, book)):
        return "Audit the model", link("audit", q=q)
    if left["review"]:
        return f"Review {left['review']:,} deferred", link("grade", q=q, queue="review")
    if released:
        return "See what students think", link("trial", q=q)
    return "Release the feedback", link("release", q=q)
