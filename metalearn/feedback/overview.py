"""The class at a glance: how common each option is, and a map of the answers."""

from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from metalearn import prototransformer as pt
from metalearn.feedback.course import Course
from metalearn.feedback.gradebook import Gradebook
from metalearn.feedback.predictions import model_input
from metalearn.feedback.records import NO, OPEN, YES


class Tally(NamedTuple):
    """One option's submissions by decision, and how many are `expected` to have it, if known."""

    yes: int
    no: int
    deferred: int
    labelled_yes: int
    labelled_no: int
    expected: float | None


def tallies(book: Gradebook) -> list[Tally]:
    """One for each of the rubric's options."""

    def one(decision: np.ndarray, marks: np.ndarray, probability: np.ndarray) -> Tally:
        known = probability[~np.isnan(probability)]
        taught = (marks == YES).any() and (marks == NO).any() and len(known) > len(marks) / 2
        counts = [int((decision == value).sum()) for value in (YES, NO, OPEN)]
        counts += [int((marks == value).sum()) for value in (YES, NO)]
        return Tally._make((*counts, float(known.mean() * len(marks)) if taught else None))

    return [*map(one, book.decision.T, book.marks.T, book.probability.T)]


def map_points(course: Course, book: Gradebook, model: pt.Grader) -> np.ndarray:
    """[n, 2] each submission's first two principal components, or NaN if it cannot be read."""
    read, points = model_input(course, book), np.full((len(book.answers), 2), np.nan)
    if len(read.answers) > 2 and book.rubric.options:
        plane = PCA(2, random_state=0).fit_transform(model.points(read.question))
        known = np.isin(book.answers, read.answers)
        points[known] = plane[np.searchsorted(read.answers, book.answers[known])]
    return points
