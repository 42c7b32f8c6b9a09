"""Finished courses as meta-training data for the next term."""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import optax

from metalearn import data, prototransformer as pt, training
from metalearn._io.atomic import write_atomically
from metalearn.base import PyTree
from metalearn.errors import InputError
from metalearn.feedback.records.gradebooks import UNCHECKED, YES
from metalearn.feedback.store import gradebook, rubrics
from metalearn.feedback.workflow import Course, PathLike, models, opened
from metalearn.feedback.workflow.outputs import output_file

_DECAY = 0.1


def train(
    courses: Sequence[Course | PathLike],
    output: PathLike,
    *,
    model: PathLike | None = None,
    steps: int = 1000,
    progress: bool = False,
) -> None:
    """Meta-trains on the human labels of finished courses, and writes a model for `predict`.

    Args:
        courses: They are not changed, except that the first keeps the embeddings.
        output: The model's file. It holds no student's text, and a new one is its owner's alone.
        model: What to start from, as in `predict`. By default, the first course's.
        steps: Updates, of 16 tasks each.
        progress: Whether to show progress bars.
    """
    if not courses or steps < 1:
        raise InputError("Training needs at least one course and one step")
    output = output_file(output)
    with contextlib.ExitStack() as stack:
        finished = [stack.enter_context(opened(course)) for course in courses]
        start = models.load_model(finished[0], model, keep=False, progress=progress)
        questions = [question for course in finished for question in labelled_questions(course)]
    if not isinstance(start.model, pt.KernelModel):
        raise InputError(
            "Only the kernel model is trained here. For others, use experiments/prototransformer.py"
        )
    if not questions:
        raise InputError("These courses have no answer that a person has fully labelled")
    questions = [pt.preprocess(question, start.preprocessing) for question in questions]
    _, params = training.train(
        start.model.learner,
        start.model.episodes([*questions, *pt.augment(questions)], shots=(4, 10), joint=True),
        _optimizer(start.params),
        steps=steps,
        batch_size=16,
        chunk_size=1,
        average=True,
        params=start.params,
        progress=progress,
    )
    with tempfile.TemporaryDirectory() as folder:
        pt.save_detector(file := Path(folder, "model"), start._replace(params=params))
        write_atomically(output, file.read_bytes(), private=True)


def _optimizer(start: PyTree) -> optax.GradientTransformation:
    """AdamW, which decays towards `start`, so that what these courses do not teach is kept."""

    def decay(updates: PyTree, params: PyTree) -> PyTree:
        return jax.tree.map(lambda u, p, s: u + _DECAY * (p - s), updates, params, anchor)

    anchor = jax.device_get(start)
    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.scale_by_adam(),
        optax.stateless(decay),
        optax.scale_by_learning_rate(optax.linear_schedule(1e-4, 1e-2, 100)),
    )


def labelled_questions(course: Course) -> list[data.Question]:
    """Each question with the answers that a person checked for every option that has any label.

    A tied test's verdict stands in for a label. The model's own decisions are never training data.
    """
    questions = []
    for question_id in rubrics.question_ids(course):
        book = gradebook.read_gradebook(course, question_id)
        read, used = models.model_input(course, book), (book.marks != UNCHECKED).any(0)
        options = tuple(read.question.options[i] for i in np.flatnonzero(used))
        said = np.where(book.marks == UNCHECKED, book.tied, book.marks)
        ids = np.array([option.option_id for option in options], object)
        submissions = tuple(
            each._replace(labels=frozenset(ids[marks[used] == YES]))
            for each, marks in zip(read.question.submissions, said[read.rows], strict=True)
            if (marks[used] != UNCHECKED).all()
        )
        if options and submissions:
            questions.append(read.question._replace(options=options, submissions=submissions))
    return questions
