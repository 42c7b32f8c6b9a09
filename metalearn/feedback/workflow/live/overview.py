"""The class at a glance: how common each option is, and a map of the answers."""

from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from metalearn import prototransformer as pt
from metalearn.errors import InputError
from metalearn.feedback.records.gradebooks import DEFERRED, NO, UNCHECKED, YES, total_points
from metalearn.feedback.store.gradebook import read_gradebook
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.live.search import having
from metalearn.feedback.workflow.live.standing import Standing
from metalearn.feedback.workflow.models import model_input


class Tally(NamedTuple):
    """One option's submissions by decision, and the share that is `expected` to have it."""

    yes: int
    deferred: int
    no: int
    labelled_yes: int
    expected: float | None


def tallies(question: Standing) -> list[Tally]:
    """One for each option. Submissions that wait to be graded blind are left out."""
    book, shown = question.book, ~question.blind
    yes, deferred, no = (having(question, decision) for decision in (YES, DEFERRED, NO))
    counted = yes, deferred, no, yes & (book.marks == YES)
    columns = [each.sum(0).tolist() for each in counted]
    columns.append([*map(_expected_share, book.marks[shown].T, book.probability[shown].T)])
    return [*map(Tally, *columns)]


def _expected_share(marks: np.ndarray, probability: np.ndarray) -> float | None:
    """From one option's [n] marks and probabilities, if the model knows enough."""
    known = probability[~np.isnan(probability)]
    taught = (marks == YES).any() and (marks == NO).any() and len(known) > len(marks) / 2
    return float(known.mean()) if taught else None


def map_points(course: Course, question_id: str, model: pt.Detector | None) -> np.ndarray:
    """[n, 2] each submission's first two principal components, or NaN if it cannot be read."""
    if not model:
        raise InputError("The map needs the model, which is not loaded")
    book = read_gradebook(course, question_id)
    read, points = model_input(course, book), np.full((len(book.answers), 2), np.nan)
    if len(read.answers) > 2 and book.rubric.options:
        plane = PCA(2, random_state=0).fit_transform(model.points(read.question))
        known = np.isin(book.answers, read.answers)
        points[known] = plane[np.searchsorted(read.answers, book.answers[known])]
    return points


def expected_grades(question: Standing) -> np.ndarray:
    """[n] expected scores, or numbers of remarks if no option has points. NaN where unknown."""
    book = question.book
    points = np.array([option.points for option in book.rubric.options])
    guesses = book.probability if (book.marks != UNCHECKED).any() else np.nan
    chances = np.where(book.decision == DEFERRED, guesses, 0).astype(float)
    decided = book.decision == YES
    if points.any():  # What the deferred options are expected to cost counts as an adjustment.
        grades = total_points(book.rubric, decided.astype(int), book.adjustments + chances @ points)
    else:
        grades = (decided + chances).sum(1)
    return np.where(question.blind, np.nan, grades)
