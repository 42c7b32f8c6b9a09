"""Finished courses as meta-training data for the next term."""

from collections.abc import Sequence

import numpy as np
import optax

from metalearn import data
from metalearn import prototransformer as pt
from metalearn.feedback.course import Course, PathLike
from metalearn.feedback.gradebook import read_gradebook
from metalearn.feedback.predictions import model_input
from metalearn.feedback.records import OPEN, YES
from metalearn.feedback.rubrics import question_ids
from metalearn.training import train


def labelled_questions(course: Course) -> list[data.Question]:
    """Each question with the answers that a person checked for every option that has any label.

    The model's own decisions are never training data.
    """
    questions = []
    for question_id in question_ids(course):
        book = read_gradebook(course, question_id)
        read = model_input(course, book)
        used = np.flatnonzero((book.marks != OPEN).any(0))
        options = tuple(read.question.options[i] for i in used)
        submissions = tuple(
            submission._replace(
                labels=frozenset(options[i].option_id for i in np.flatnonzero(marks == YES))
            )
            for submission, marks in zip(
                read.question.submissions, book.marks[np.ix_(read.rows, used)], strict=True
            )
            if (marks != OPEN).all()
        )
        if options and submissions:
            questions.append(read.question._replace(options=options, submissions=submissions))
    return questions


def meta_train(
    courses: Sequence[Course],
    model: pt.Grader,
    output: PathLike,
    *,
    steps: int,
    progress: bool,
) -> None:
    """Goes on from `model`, and saves the result."""
    if not isinstance(model.model, pt.KernelModel):
        raise ValueError("Train the published model with experiments/prototransformer.py")
    questions = [question for course in courses for question in labelled_questions(course)]
    if not questions:
        raise ValueError("These courses have no answer that a person has fully labelled")
    questions = [pt.preprocess(question, model.preprocessing) for question in questions]
    rate = optax.linear_schedule(1e-4, 1e-2, 100)
    _, params = train(
        model.model.learner,
        model.model.episodes([*questions, *pt.augment(questions)], shots=(4, 10)),
        optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=0.1)),
        steps=steps,
        batch_size=16,
        chunk_size=1,
        average=True,
        params=model.params,
        progress=progress,
    )
    pt.save_grader(output, model._replace(params=params))
