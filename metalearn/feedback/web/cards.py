"""What the grading screen shows of one submission."""

import itertools
from typing import Any

import flask
import numpy as np
from flask import g

from metalearn.feedback.gradebook import Gradebook
from metalearn.feedback.labels import label_history
from metalearn.feedback.queues import BLIND_QUEUES, claimed_by, read_queues
from metalearn.feedback.records import NO, OPEN, YES, Reason
from metalearn.feedback.releases import released_at
from metalearn.feedback.students import Dispute, open_disputes
from metalearn.feedback.submissions import read_submission
from metalearn.feedback.web.context import site
from metalearn.feedback.web.home import progress

QUEUES = {
    "label": "What would teach the model most comes first.",
    "review": "The model has left some of these options to you.",
    "disputes": "Students have disagreed with this feedback.",
    "audit": "A random sample. The model's view is hidden, so that it cannot sway you.",
    "trial": "The trial gave these to a person. The model's view is hidden.",
}
_REASONS = {
    Reason.UNCERTAIN: "not sure enough",
    Reason.FEW_LABELS: "too few labels",
    Reason.UNFAMILIAR: "unlike any labelled",
    Reason.CONFLICT: "options conflict",
    Reason.UNREAD: "not read yet",
}
_VALUES = {YES: True, NO: False, OPEN: None}


def waiting(book: Gradebook) -> dict[str, np.ndarray]:
    """`read_queues`. Before there is a rubric, every answer is offered for reading."""
    queues = read_queues(site().course, book)
    if not book.rubric.options:
        queues["label"] = book.distinct(np.arange(len(book.keys)))
    return queues


def blind_rows(book: Gradebook, queues: dict[str, np.ndarray]) -> np.ndarray:
    """[n] whether no page may show the model's view of each row."""
    rows = np.concatenate([queues[name] for name in BLIND_QUEUES])
    return np.isin(book.answers, book.answers[rows])


def disputes_of(question_id: str, submission_id: str) -> list[Dispute]:
    disputes = open_disputes(site().course, question_id)
    return [each for each in disputes if each.submission_id == submission_id]


def card(
    book: Gradebook, row: int | None, queue: str, queues: dict[str, np.ndarray]
) -> dict[str, Any]:
    """The screen's content, as JSON. Its `id` is None if there is no `row` to show."""
    course, rubric, q = site().course, book.rubric, book.rubric.question_id
    done = progress(book)
    result: dict[str, Any] = {
        "id": None,
        "options": [],
        "waiting": {name: len(rows) for name, rows in queues.items()},
        "progress": done._asdict(),
    }
    if row is None:
        return result
    work = read_submission(course, q, book.submission_ids[row])
    blind = queue in BLIND_QUEUES or bool(blind_rows(book, queues)[row])
    history = label_history(course, q, work.submission_id)
    givers = {each.option_id: each.grader for each in history if not each.undone}
    rivals = {i: [j for j in group if j != i] for group in rubric.exclusive for i in group}
    for i, option in enumerate(rubric.options):
        giver = givers.get(option.option_id)
        result["options"].append(
            {
                "id": option.option_id,
                "name": option.name,
                "item": option.item,
                "points": option.points,
                "rivals": [rubric.options[j].option_id for j in rivals.get(i, [])],
                "mark": _VALUES[book.marks[row, i]],
                "by": None if giver == g.grader else giver,
                "model": None if blind else _view(book, row, i),
            }
        )
    disputes, holder = disputes_of(q, work.submission_id), claimed_by(course, work.answer, g.grader)
    names = {option.option_id: option.name for option in rubric.options}
    actions = itertools.groupby(reversed(history), lambda x: (x.grader, x.time, x.undone))

    def part(name: str, *values: Any) -> str:
        return str(flask.get_template_attribute("card.html", name)(*values)).strip()

    return result | {
        "id": work.submission_id,
        "answer": work.answer,
        "blind": blind,
        "base_points": rubric.base_points,
        "disputes": [list(each) for each in disputes],
        "html": {
            "about": part("about", q, work, holder, released_at(course, q) and not blind),
            "work": part("text", work, rubric.language),
            "untaught": "" if blind else part("untaught", q, done),
            "disputes": part("disputes", disputes, names),
            "history": part("history", [(*key, list(group)) for key, group in actions], names),
        },
    }


def _view(book: Gradebook, row: int, column: int) -> dict[str, Any] | None:
    """The model's decision or its reason for deferring, and its probability where that is sound."""
    if book.marks[row, column] != OPEN:
        return None
    chance, reason = float(book.probability[row, column]), Reason(book.reason[row, column])
    guess = np.isnan(chance) or reason == Reason.FEW_LABELS
    words, marks = _REASONS.get(reason, ""), book.marks[:, column]
    if reason == Reason.FEW_LABELS and (marks == YES).any() != (marks == NO).any():
        words = f"needs a labelled {'no' if (marks == YES).any() else 'yes'}"
    return {
        "decision": _VALUES[book.decision[row, column]],
        "probability": None if guess else round(chance, 4),
        "reason": words,
    }
