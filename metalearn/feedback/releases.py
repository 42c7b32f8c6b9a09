"""The step that turns the present decisions into what students see."""

import json
from typing import NamedTuple

import numpy as np

from metalearn import data
from metalearn import prototransformer as pt
from metalearn.feedback.course import Course, now
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.predictions import model_input, predict_question
from metalearn.feedback.records import NO, OPEN, YES
from metalearn.feedback.rubrics import Rubric
from metalearn.feedback.trials import human_rows, trial_arms

_LINES, _LEAST_SCORE, _EXAMPLES = 3, 0.5, 256


class Released(NamedTuple):
    """How many `submissions` were released, and how many of those have a `deferred` option."""

    question_id: str
    submissions: int
    deferred: int


def check_releasable(course: Course, book: Gradebook) -> None:
    """Raises ValueError if the rubric is empty, or a trial's human answers are not all graded."""
    name, rows = repr(book.rubric.question_id), human_rows(course, book)
    if not book.rubric.options:
        raise ValueError(f"The rubric of {name} has no options, so there is no feedback")
    if left := len(book.distinct(rows[(book.marks[rows] == OPEN).any(1)])):
        raise ValueError(f"The trial still has {left:,} answers to {name} for a person to grade")


def release_question(course: Course, question_id: str, model: pt.Grader | None) -> Released:
    """Shows each student the present feedback, in place of any earlier.

    Args:
        course: The course.
        question_id: The question.
        model: Brings the predictions up to date, and finds the lines behind each remark. With
            None, the stored predictions are used and no line is highlighted.
    """
    book = read_gradebook(course, question_id)
    check_releasable(course, book)
    if model and not book.current:
        book = predict_question(course, question_id, model)
    lines = _lines(course, book, model) if model else {}
    blind, scores, time = bool(trial_arms(course, book)), book.scores, now()

    def content(row: int) -> str:
        options, checked = book.rubric.options, book.marks[row] != OPEN
        remarks = [
            {
                "option_id": options[i].option_id,
                "item": options[i].item,
                "text": options[i].feedback or options[i].name,
                "points": options[i].points,
                "lines": lines.get((book.answers[row], i), []),
                "source": "human" if checked[i] else "model",
            }
            for i in np.flatnonzero(book.decision[row] == YES).tolist()
        ]
        return json.dumps(
            {
                "remarks": remarks,
                "pending": [options[i].name for i in np.flatnonzero(book.decision[row] == OPEN)],
                "score": None if np.isnan(scores[row]) else scores[row],
                "base_points": book.rubric.base_points,
                "has_points": any(option.points for option in options),
                "source": "human" if checked.all() else "model",
                "blind": blind,
            }
        )

    keys = enumerate(zip(book.keys.tolist(), book.answers.tolist(), strict=True))
    values = [(key, answer, time, content(row)) for row, (key, answer) in keys]
    with course.writing() as db:
        db.executemany("INSERT OR REPLACE INTO releases VALUES (?, ?, ?, ?)", values)
        course.set_setting(f"released revision of {question_id}", str(book.rubric.revision))
    return Released(question_id, len(values), int((book.decision == OPEN).any(1).sum()))


def withdraw_question(course: Course, question_id: str) -> None:
    """Hides a question's feedback again. The students' responses are kept."""
    with course.writing() as db:
        db.execute(
            """DELETE FROM releases
            WHERE submission IN (SELECT submission FROM submissions WHERE question_id = ?)""",
            (question_id,),
        )


def released_at(course: Course, question_id: str) -> str | None:
    """The time of the question's release, if it is released."""
    query = "SELECT time FROM releases JOIN submissions USING (submission) WHERE question_id = ?"
    return next((time for (time,) in course.rows(query + " LIMIT 1", question_id)), None)


def changed_since_release(course: Course, rubric: Rubric) -> bool:
    """Whether a label, an edit or an import has come after the question's latest release."""
    released = course.setting(f"released revision of {rubric.question_id}")
    return bool(released) and int(released) < rubric.revision


def _lines(course: Course, book: Gradebook, model: pt.Grader) -> dict[tuple[int, int], list[int]]:
    """By answer and column, the lines, from 1, that speak most for a true option."""
    read, lines = model_input(course, book), {}
    marks, rng = book.marks[read.rows], np.random.default_rng(0)
    for column, option in enumerate(read.question.options):
        positive, negative = (
            rng.permutation(np.flatnonzero(marks[:, column] == mark))[:_EXAMPLES]
            for mark in (YES, NO)
        )
        true = np.isin(read.answers, book.answers[book.decision[:, column] == YES])
        if not (len(positive) and len(negative)):
            continue
        task = data.RubricTask(option, positive, negative, np.flatnonzero(true))
        for answer, scores in zip(
            read.answers[true], model.highlight(read.question, task), strict=True
        ):
            best = np.argsort(-scores, kind="stable")[:_LINES]
            best = best[(scores[best] > 0) & (scores[best] >= _LEAST_SCORE * scores.max())]
            lines[answer, column] = sorted((best + 1).tolist())
    return lines
