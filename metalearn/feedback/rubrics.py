"""A course's questions and their rubrics."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

from metalearn.feedback.course import Course
from metalearn.feedback.records import RubricOption

MAX_OPTIONS = 1_000


class Rubric(NamedTuple):
    """A question, without its submissions.

    Attributes:
        base_points: A submission's score before the points of its true options.
        target_precision: The share of the model's yes decisions that is to be right.
        revision: Rises with every change that a prediction depends on.
    """

    question_id: str
    prompt: str
    language: str
    base_points: float
    target_precision: float
    revision: int
    options: tuple[RubricOption, ...]

    @property
    def exclusive(self) -> list[list[int]]:
        """Groups of positions in `options`, of which at most one is true."""
        items = collections.defaultdict(list)
        for position, option in enumerate(self.options):
            if option.exclusive:
                items[option.item].append(position)
        return [group for group in items.values() if len(group) > 1]


def question_ids(course: Course) -> list[str]:
    """The ids of the course's questions, in the order in which they were imported."""
    return [key for (key,) in course.rows("SELECT question_id FROM questions ORDER BY rowid")]


def read_rubric(course: Course, question_id: str, /) -> Rubric:
    """A question's prompt, options and target. Raises LookupError if there is no such one."""
    with course.reading():
        found = course.rows(
            """SELECT question_id, prompt, language, base_points, target_precision, revision
            FROM questions WHERE question_id = ?""",
            question_id,
        )
        if not found:
            known = ", ".join(question_ids(course)[:20]) or "none"
            raise LookupError(f"The course has no question {question_id!r}. It has: {known}")
        return Rubric._make((*found[0], stored_options(course, question_id)))


def stored_options(
    course: Course, question_id: str, *, removed: bool = False
) -> tuple[RubricOption, ...]:
    """The options on the rubric, or those that were `removed` from it."""
    rows = course.rows(
        """SELECT option_id, name, item, feedback, points, exclusive FROM options
        WHERE question_id = ? AND (position IS NULL) = ? ORDER BY position, rowid""",
        *(question_id, removed),
    )
    return tuple(RubricOption._make((*row[:-1], bool(row[-1]))) for row in rows)


def edit_rubric(
    course: Course,
    question_id: str,
    /,
    *,
    options: Sequence[RubricOption] | None = None,
    prompt: str | None = None,
    language: str | None = None,
    base_points: float | None = None,
    target_precision: float | None = None,
) -> Rubric:
    """Changes what is given, and keeps every label.

    An option that is left out of `options` is hidden. It returns with its labels if its id does.
    """
    with course.writing() as db:
        old = read_rubric(course, question_id)
        new = Rubric(
            question_id,
            old.prompt if prompt is None else prompt,
            old.language if language is None else language.strip().lower(),
            old.base_points if base_points is None else base_points,
            old.target_precision if target_precision is None else target_precision,
            old.revision,
            old.options if options is None else tuple(options),
        )
        if new == old:
            return old
        _check(new)
        db.execute(
            """UPDATE questions SET prompt = ?, language = ?, base_points = ?, target_precision = ?
            WHERE question_id = ?""",
            (new.prompt, new.language, new.base_points, new.target_precision, question_id),
        )
        db.execute("UPDATE options SET position = NULL WHERE question_id = ?", (question_id,))
        db.executemany(
            "INSERT OR REPLACE INTO options VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [(question_id, *option, position) for position, option in enumerate(new.options)],
        )
        touch(course, question_id)
        return read_rubric(course, question_id)


def touch(course: Course, question_id: str) -> None:
    """Marks the question's predictions as out of date."""
    course.rows("UPDATE questions SET revision = revision + 1 WHERE question_id = ?", question_id)


def check_target(target_precision: float) -> None:
    if not 0.5 <= target_precision <= 1:
        raise ValueError(
            f"The target precision must be from 0.5 to 1, such as 0.9, not {target_precision}"
        )


def _check(rubric: Rubric) -> None:
    check_target(rubric.target_precision)
    if len(rubric.options) > MAX_OPTIONS:
        raise ValueError(
            f"The rubric has {len(rubric.options)} options; the limit is {MAX_OPTIONS}"
        )
    if not all(map(math.isfinite, [rubric.base_points, *(o.points for o in rubric.options)])):
        raise ValueError("Points must be finite numbers")
    seen = set()
    for option in rubric.options:
        if not (option.option_id and option.name.strip()):
            raise ValueError("Every option needs an id and a name")
        if option.option_id in seen:
            raise ValueError(f"Two options have the id {option.option_id!r}")
        seen.add(option.option_id)
