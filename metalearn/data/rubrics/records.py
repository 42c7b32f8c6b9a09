"""Student work with rubric labels, as records."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class Option(NamedTuple):
    """One thing that a grader may tick. Each is a binary task. `item` is its heading."""

    option_id: str
    name: str
    item: str


class Submission(NamedTuple):
    """One student's answer.

    Attributes:
        labels: The ids of the options that are true of it. The others are false.
        fault_lines: Its faulty lines, counted from 1, where they are known.
        labels_by_grader: Each grader's `labels`, where there were several.
    """

    submission_id: str
    student_id: str
    text: str
    labels: frozenset[str] = frozenset()
    fault_lines: tuple[int, ...] = ()
    labels_by_grader: tuple[frozenset[str], ...] = ()


class Question(NamedTuple):
    """A prompt with its rubric and its answers.

    Attributes:
        language: In lower case. "python", "c", "cpp", "java" and "javascript" are parsed,
            and any other is plain text.
        synthetic: Whether task augmentation made it, so that it has no side information.
    """

    question_id: str
    exam: str
    prompt: str
    language: str
    options: tuple[Option, ...]
    submissions: tuple[Submission, ...]
    synthetic: bool = False


class RubricTask(NamedTuple):
    """An option's support set and queries, as positions [n] in its question's `submissions`."""

    option: Option
    positive: np.ndarray
    negative: np.ndarray
    query: np.ndarray


class RubricEpisode(NamedTuple):
    """A fixed `task` of the question `question_id`, on which every model is scored."""

    episode_id: str
    split: str
    question_id: str
    task: RubricTask


class RubricSet(NamedTuple):
    """A course, or a data set of several.

    Attributes:
        name: The name of its folder.
        questions: By id.
        splits: The question ids of "train", "validation", "held-out-question" and "held-out-exam".
        episodes: The fixed episodes of all but the first.
    """

    name: str
    questions: Mapping[str, Question]
    splits: Mapping[str, tuple[str, ...]]
    episodes: tuple[RubricEpisode, ...]
