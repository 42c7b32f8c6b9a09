"""What every model of student work offers, and the check of a task that it is given."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jax.tree_util import Partial

from metalearn.base import Learner, PyTree
from metalearn.data.rubrics import Question, RubricTask
from metalearn.errors import InputError
from metalearn.text.encoder import CacheDir

_MAX_SUPPORT = 4096


class Evidence(NamedTuple):
    """What is known of a question's n submissions besides their texts.

    Attributes:
        failed: [n, tests] 1 where an autograder's test fails, 0 where it passes, and else NaN.
        scores: [n, tests] each test's number, or NaN.
        outputs: For each submission, what each test printed.
        references: Reference answers or solutions.
    """

    failed: np.ndarray
    scores: np.ndarray
    outputs: Sequence[Sequence[str]]
    references: Sequence[str] = ()


class JointModel(Protocol):
    """A model that fits all the options of one question at once. It knows answers by position."""

    def fit(self, support: np.ndarray, marks: np.ndarray) -> tuple[Callable, Callable]:
        """From answers [m] and their marks [m, options] of 1, 0 or -1 for unknown, two functions:
        the log-odds [q, options] of any answers [q], and the `similarity` that the marks suggest.
        """

    def similarity(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """A kernel [a, b] between answers [a] and [b], with ones on its diagonal."""


class FeedbackModel(Protocol):
    """A model of student work: one of those here, a baseline or your own.

    What it learned is passed in as `params`, and it reads no label but through a task's support.
    A subclass defines `score`, `highlight` and `map_points`, and may inherit the rest.

    Attributes:
        quick_to_train: Whether meta-training leaves the encoder alone, and so suits a laptop.
    """

    quick_to_train: bool = False

    def initial_params(self) -> PyTree:
        """The params for use without meta-training."""
        return {}

    def score(
        self, params: PyTree, question: Question, tasks: Sequence[RubricTask]
    ) -> list[np.ndarray]:
        """For each task, the probability [queries] that its option is true."""

    def highlight(self, params: PyTree, question: Question, task: RubricTask) -> list[np.ndarray]:
        """For each query, a score [lines] for each of `text.split("\\n")`."""

    def map_points(self, params: PyTree, question: Question) -> np.ndarray:
        """[submissions, features]: where each lies among the question's, for a map."""

    def joint_model(
        self, params: PyTree, question: Question, evidence: Evidence | None = None
    ) -> JointModel | None:
        """The model of all the question's options at once, if it can fit them so."""
        return None

    def embeds(self, language: str) -> bool:
        """Whether it reads this language with an encoder, so that `read_ahead` saves time later."""
        return True

    def read_ahead(self, texts: Sequence[str], cache_dir: CacheDir) -> None:
        """Does, and keeps in `cache_dir`, whatever slow work on `texts` depends on no task."""
        return None


class TrainableModel(FeedbackModel, Protocol):
    """One that is built from `settings`, and that `metalearn.train` takes as a `learner`."""

    settings: Any
    learner: Learner

    def episodes(
        self,
        questions: Sequence[Question],
        *,
        shots: int | tuple[int, int] = 10,
        queries: int = 10,
        count: int = 0,
    ) -> Partial:
        """The sampler for `metalearn.train`, which will draw `count` episodes from it."""


def checked(question: Question, task: RubricTask) -> RubricTask:
    """`task` with integer arrays, or an InputError that names what is wrong with it."""
    name, size = f"The task for {task.option.option_id!r}", len(question.submissions)
    parts = []
    for field in ("positive", "negative", "query"):
        rows = np.asarray(getattr(task, field))
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise InputError(
                f"{name} needs positions [n] as `{field}`, not {rows.dtype}{list(rows.shape)}. "
                "np.flatnonzero turns a mask into positions."
            )
        if len(outside := rows[(rows < 0) | (rows >= size)]):
            raise InputError(f"{name} has position {outside[0]}, but there are {size} submissions")
        parts.append(rows.astype(int))
    if not len(parts[0]) + len(parts[1]):
        raise InputError(f"{name} has no support")
    if len(both := np.intersect1d(parts[0], parts[1])):
        raise InputError(f"{name} has position {both[0]} as both positive and negative")
    return RubricTask(task.option, *parts)


def checked_tasks(
    question: Question, tasks: Sequence[RubricTask], *, limited: bool = True
) -> list[RubricTask]:
    """Each task `checked`. A head that inverts a matrix of its support's size is `limited`."""
    tasks = [checked(question, task) for task in tasks]
    size = max((len(task.positive) + len(task.negative) for task in tasks), default=0)
    if limited and size > _MAX_SUPPORT:
        raise InputError(f"A task has {size:,} support examples, and the limit is {_MAX_SUPPORT:,}")
    return tasks


def padded(rows: Any, least: int) -> np.ndarray:
    """`rows` and then zeros, to `least` times a power of two, so that code is seldom compiled."""
    rows = np.asarray(rows)
    missing = rounded(len(rows), least) - len(rows)
    return np.pad(rows, [(0, missing)] + [(0, 0)] * (rows.ndim - 1))


def rounded(size: int, least: int) -> int:
    """The length that `padded` gives."""
    return max(least, 1 << max(size - 1, 0).bit_length())
