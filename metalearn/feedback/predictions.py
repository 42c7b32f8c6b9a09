"""Running the model on a course's questions."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metalearn import data
from metalearn import prototransformer as pt
from metalearn.feedback.course import Course, PathLike
from metalearn.feedback.deciding import assess
from metalearn.feedback.gradebook import Gradebook, read_gradebook, store_assessment
from metalearn.feedback.intake import NO_TEXT, TOO_LONG
from metalearn.feedback.records import OPEN
from metalearn.feedback.rubrics import question_ids, touch
from metalearn.prototransformer.encoder import CacheDir
from metalearn.prototransformer.graders import GRADER_FILE

Model = pt.Grader | PathLike | None


class ModelInput(NamedTuple):
    """The n distinct texts of a question that the model can read.

    Attributes:
        question: With those texts as its submissions, and no labels.
        answers: [n] their numbers in the course, in rising order.
        rows: [n] for each, its most fully labelled row of the gradebook.
        copies: [n] how many submissions have each.
    """

    question: data.Question
    answers: np.ndarray
    rows: np.ndarray
    copies: np.ndarray


def load_model(
    course: Course, model: Model = None, *, keep: bool = True, progress: bool = False
) -> pt.Grader:
    """The course's model, or another. A script that predicts many times loads it once.

    Args:
        course: Holds the embedding cache.
        model: A meta-trained model's file or work directory, or a RoBERTa's hub name or folder.
            One that is loaded is returned as it is.
        keep: Whether `model` becomes the course's.
        progress: Whether embedding shows a progress bar.
    """
    if isinstance(model, pt.Grader):
        return model
    name = os.fspath(model or course.setting("model") or pt.KernelSettings.encoder)
    grader = open_model(name, cache_dir=course.cache_dir, progress=progress)
    path = Path(name).expanduser()
    name = str(path.resolve()) if path.exists() else name
    if model and keep and name != course.setting("model"):
        with course.writing():
            course.set_setting("model", name)
            for question_id in question_ids(course):
                touch(course, question_id)
    return grader


def open_model(name: str, *, cache_dir: CacheDir, progress: bool = False) -> pt.Grader:
    """The meta-trained model at the path `name`, or else the kernel model on that encoder."""
    path = Path(name).expanduser()
    if path.is_file() or (path / GRADER_FILE).is_file() or path.suffix == ".msgpack":
        return pt.load_grader(path, cache_dir=cache_dir, progress=progress)
    return pt.new_grader(pt.KernelSettings(encoder=name), cache_dir=cache_dir, progress=progress)


def predict_question(course: Course, question_id: str, model: pt.Grader) -> Gradebook:
    """Fits the question's labels and stores the predictions. A second call reuses its features."""
    book = read_gradebook(course, question_id)
    read, rubric = model_input(course, book), book.rubric
    if len(read.answers):
        marks = book.marks[read.rows]
        said = assess(
            model,
            read.question,
            marks,
            copies=read.copies,
            exclusive=rubric.exclusive,
            target_precision=rubric.target_precision,
        )
        store_assessment(course, rubric, read.answers, marks, said)
    return read_gradebook(course, question_id)


def model_input(course: Course, book: Gradebook) -> ModelInput:
    rubric = book.rubric
    texts = dict(
        course.rows(
            "SELECT answer, text FROM answers WHERE question_id = ? AND note NOT IN (?, ?)",
            *(rubric.question_id, NO_TEXT, TOO_LONG),
        )
    )
    rows = np.argsort((book.marks == OPEN).sum(1), kind="stable")
    rows = rows[np.isin(book.answers[rows], list(texts))]
    answers, firsts, copies = np.unique(book.answers[rows], return_index=True, return_counts=True)
    submissions = tuple(
        data.Submission(book.submission_ids[row], book.student_ids[row], texts[answer])
        for answer, row in zip(answers.tolist(), rows[firsts], strict=True)
    )
    options = tuple(data.Option(o.option_id, o.name, o.item) for o in rubric.options)
    question = data.Question(
        rubric.question_id, "", rubric.prompt, rubric.language or "text", options, submissions
    )
    return ModelInput(question, answers, rows[firsts], copies)
