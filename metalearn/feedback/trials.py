"""The blind trial: a random share of the answers gets human feedback, and students judge both."""

import collections
import functools
import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from metalearn.feedback.course import Course
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.records import OPEN
from metalearn.feedback.rubrics import read_rubric, touch
from metalearn.feedback.shares import Share, share
from metalearn.metrics import Estimate, estimate

SOURCES = "human", "model"

_ENDED = "ended trial of "
"""With a question's id, the setting that keeps what `_heard` gave when its trial ended."""


class Verdict(NamedTuple):
    """What some students made of one source's feedback.

    Attributes:
        agreement: The mean share of a submission's remarks that were agreed with. Its cases are
            submissions, since one student's responses are not independent.
        rating: Out of five, or None if nobody gave one.
    """

    agreement: Share
    rating: Estimate | None


class TrialReport(NamedTuple):
    """Verdicts by source: of `everyone`, and of the `groups` by a column's value.

    Attributes:
        blind: Whether they come from a trial. If not, students knew the source, and people
            graded other kinds of answer than the model did, so the sources do not compare fairly.
        difference: The model's agreement minus the humans', with its 95% interval, or None.
    """

    blind: bool
    everyone: dict[str, Verdict]
    groups: dict[str, dict[str, Verdict]]
    difference: tuple[float, float, float] | None


def start_trial(
    course: Course, question_id: str, /, human_share: float, *, seed: int | None = None
) -> int:
    """Assigns the unlabelled answers to a person or the model. Returns how many a person gets."""
    if not 0 < human_share < 1:
        raise ValueError(f"The human share must be between 0 and 1, not {human_share}")
    with course.writing() as db:
        book = read_gradebook(course, question_id)
        if trial_arms(course, book) or trial_ended(course, question_id):
            raise ValueError(f"{question_id!r} has a trial already")
        if course.rows(
            "SELECT 1 FROM releases JOIN submissions USING (submission) WHERE question_id = ?",
            question_id,
        ):
            raise ValueError(f"{question_id!r} is released, so a trial could not be blind")
        rows = np.flatnonzero((book.marks == OPEN).all(1))
        answers = np.random.default_rng(seed).permutation(np.unique(book.answers[rows]))
        if len(answers) < 2:
            raise ValueError("A trial needs at least two answers that nobody has labelled")
        size = min(max(round(human_share * len(answers)), 1), len(answers) - 1)
        arms = np.where(np.isin(book.answers[rows], answers[:size]), *SOURCES)
        values = zip(book.keys[rows].tolist(), arms.tolist(), strict=True)
        db.executemany("INSERT INTO trials VALUES (?, ?)", values)
    return size


def end_trial(course: Course, question_id: str, /) -> None:
    """Closes the report, and lets the next release show students their scores and sources.

    A trial that no student has answered is cancelled, and leaves no report.
    """
    with course.writing() as db:
        if not trial_arms(course, read_gradebook(course, question_id)):
            raise ValueError(f"{question_id!r} has no trial under way")
        responses, ratings = heard = _heard(course, question_id)
        if responses[0] or ratings[0]:
            course.set_setting(_ENDED + question_id, json.dumps(heard))
        else:
            db.execute(
                """DELETE FROM trials
                WHERE submission IN (SELECT submission FROM submissions WHERE question_id = ?)""",
                (question_id,),
            )
        touch(course, question_id)


def trial_ended(course: Course, question_id: str) -> bool:
    return bool(course.rows("SELECT 1 FROM settings WHERE name = ?", _ENDED + question_id))


def trial_arms(course: Course, book: Gradebook) -> dict[int, str]:
    """Each row of the gradebook that is in a trial under way, with its source."""
    if trial_ended(course, book.rubric.question_id):
        return {}
    keys, arms = course.columns(
        2,
        "SELECT submission, arm FROM trials JOIN submissions USING (submission) "
        "WHERE question_id = ?",
        book.rubric.question_id,
    )
    return dict(zip(np.searchsorted(book.keys, keys).tolist(), arms, strict=True))


def human_rows(course: Course, book: Gradebook) -> np.ndarray:
    """[m] the rows of the gradebook that a trial gave to a person."""
    return np.array([row for row, arm in trial_arms(course, book).items() if arm == "human"], int)


def group_columns(course: Course) -> list[str]:
    """The columns by which a report can be split."""
    query = "SELECT DISTINCT key FROM students, json_each(students.groups) ORDER BY key"
    return [key for (key,) in course.rows(query)]


def trial_report(course: Course, question_id: str, /, *, by: str | None = None) -> TrialReport:
    """Compares the sources, and again within each value of the students' column `by`.

    In a trial, a remark counts if its source is the one that its answer was assigned.
    """
    if by is not None and by not in (known := group_columns(course)):
        raise LookupError(f"The students have no column {by!r}. They have: {known}")
    with course.reading():
        read_rubric(course, question_id)
        columns = course.columns(
            4,
            """SELECT submission, arm, groups, json_extract(content, '$.source')
            FROM submissions JOIN students USING (student_id) LEFT JOIN trials USING (submission)
                LEFT JOIN releases USING (submission)
            WHERE question_id = ?""",
            question_id,
        )
        kept = course.setting(_ENDED + question_id)
        responses, given = json.loads(kept) if kept else _heard(course, question_id)
    rated = dict(zip(*given, strict=True))
    submissions, blind = [*zip(*columns, strict=True)], any(columns[1])
    agreed = {(key, source): value for key, source, value in zip(*responses, strict=True)}

    def verdicts(rows: Iterable[tuple]) -> dict[str, Verdict]:
        shares: dict[str, list[float]] = {source: [] for source in SOURCES}
        ratings: dict[str, list[int]] = {source: [] for source in SOURCES}
        for key, arm, _, whole in rows:
            for source in SOURCES:
                if (key, source) in agreed and (source == arm or not blind):
                    shares[source].append(agreed[key, source])
                if key in rated and source == (arm if blind else whole):
                    ratings[source].append(rated[key])
        return {
            s: Verdict(share(sum(shares[s]), len(shares[s])), estimate(r) if r else None)
            for s, r in ratings.items()
        }

    groups, parsed = collections.defaultdict(list), functools.cache(json.loads)
    for row in submissions if by else ():
        groups[parsed(row[2]).get(by, "")].append(row)
    everyone = verdicts(submissions)
    difference = _difference(everyone["model"].agreement, everyone["human"].agreement)
    return TrialReport(
        blind, everyone, {g: verdicts(groups[g]) for g in sorted(groups)}, difference
    )


def _heard(course: Course, question_id: str) -> tuple[list[list], list[list]]:
    """The columns of (submission, source, agreement), and those of (submission, rating)."""
    responses = course.columns(
        3,
        """SELECT submission, source, avg(agrees) FROM responses WHERE response IN (
            SELECT max(response) FROM responses JOIN submissions USING (submission)
            WHERE question_id = ? GROUP BY submission, option_id, source)
        GROUP BY submission, source""",
        question_id,
    )
    query = """SELECT submission, rating FROM ratings JOIN submissions USING (submission)
        WHERE question_id = ?"""
    return responses, course.columns(2, query, question_id)


def _difference(a: Share, b: Share) -> tuple[float, float, float] | None:
    """a - b with Newcombe's interval."""
    if not (a.cases and b.cases):
        return None
    below, above = np.hypot(
        [a.value - a.low, a.high - a.value], [b.high - b.value, b.value - b.low]
    )
    return a.value - b.value, float(a.value - b.value - below), float(a.value - b.value + above)
