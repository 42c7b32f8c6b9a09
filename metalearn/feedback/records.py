"""What passes between the importers, the course and the model."""

import enum
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

YES, NO, OPEN = 1, 0, -1
"""Entries of the int8 arrays. `OPEN` is "not checked" in marks, and "deferred" in decisions."""


class RubricOption(NamedTuple):
    """One thing that a grader may tick.

    Attributes:
        option_id: Never changes, so labels outlast any edit of the rest.
        item: The heading that it stands under.
        feedback: What the student reads. If it is empty, `name`.
        points: Added to the question's `base_points` when it is true. A deduction is negative.
        exclusive: Of an item's exclusive options, at most one is true.
    """

    option_id: str
    name: str
    item: str = ""
    feedback: str = ""
    points: float = 0.0
    exclusive: bool = False


class Work(NamedTuple):
    """One submission as a file brought it.

    Attributes:
        text: None if the file has only its marks, as Gradescope's evaluations do.
        student_id: If it is empty, the one that the course knows, or else `submission_id`.
        marks: By option id. An option that is missing was not checked.
        groups: The student's other columns, such as a section, by name.
        notes: What the instructor should know, such as "several files".
    """

    submission_id: str
    text: str | None
    student_id: str = ""
    name: str = ""
    email: str = ""
    marks: Mapping[str, bool] = MappingProxyType({})
    groups: Mapping[str, str] = MappingProxyType({})
    notes: tuple[str, ...] = ()


class Upload(NamedTuple):
    """One question's part of an imported file or folder.

    Attributes:
        language: "python", "c", another name in lower case, or empty if there is no text to tell.
        base_points: The score before any option's points, where the file gives it.
        notes: Sentences on what was taken and what was left out.
    """

    question_id: str
    work: tuple[Work, ...]
    options: tuple[RubricOption, ...] = ()
    prompt: str = ""
    language: str = ""
    base_points: float | None = None
    notes: tuple[str, ...] = ()


class Reason(enum.IntEnum):
    """Why an option of an answer is deferred. The numbers are stored."""

    NONE = 0
    UNCERTAIN = 1
    FEW_LABELS = 2
    UNFAMILIAR = 3
    CONFLICT = 4
    UNREAD = 5
    """The model has not seen the answer or the option, or the answer is too long for it."""


class Assessment(NamedTuple):
    """The model's view of n distinct answers.

    Attributes:
        probability: [n, options] float32, at the real prevalence. 0 or 1 where there is a mark.
        decision: [n, options] int8: `YES`, `NO` or `OPEN`. It equals the mark where there is one.
        reason: [n, options] int8, a `Reason`.
        order: [m] the answers that lack a mark, the most useful to label first.
        workload: For a few target precisions, how many answers would have a deferred option.
    """

    probability: np.ndarray
    decision: np.ndarray
    reason: np.ndarray
    order: np.ndarray
    workload: Mapping[float, int]
