"""Handing a grader an answer that no other grader has open, with those that are like it."""

import collections
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metalearn.feedback.records.feedback import Thread
from metalearn.feedback.records.gradebooks import (
    DEFERRED,
    NO,
    UNCHECKED,
    YES,
    Gradebook,
    Reason,
    total_points,
)
from metalearn.feedback.records.uploads import TestResult
from metalearn.feedback.store import labels, results, submissions
from metalearn.feedback.store.adjustments import Adjustment, read_adjustment
from metalearn.feedback.store.live import claims, groups
from metalearn.feedback.store.live.claims import Seat
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.live.standing import Standing
from metalearn.feedback.workflow.release import disputes

MAX_ALIKE = 7
"""How many other answers a card shows at most. The rest of a larger group come on later cards."""
MAX_ALIKE_CHARACTERS = 6_000
"""A longer answer comes alone: nobody compares such texts at a glance."""


class Shown(NamedTuple):
    """A submission on a card: its `row` of the gradebook, its text's labels, who else has it."""

    work: submissions.StoredSubmission
    row: int
    labels: list[labels.Label]
    holder: str | None


class Card(NamedTuple):
    """A submission to grade, and the `alike` ones that may be graded with it.

    Attributes:
        unticked: The texts that a grader has said are not to get its labels.
        files: The names of the files that could not be read as text.
        score: As an export would have it now, or NaN while something is deferred.
    """

    own: Shown
    alike: list[Shown]
    unticked: set[int]
    history: list[labels.Label]
    threads: list[Thread]
    tests: tuple[TestResult, ...]
    files: list[str]
    adjustment: Adjustment
    score: float


class Left(NamedTuple):
    """What a queue still has, which it does not hand to this grader."""

    skipped: int
    held: dict[str, list[str]]  # By grader, the ids that they have open.
    untested: int  # How many lack nothing but the verdict of a test.


def read_card(
    question: Standing, submission_id: str, grader: str, alike: Sequence[str] = ()
) -> Card:
    course, book = question.course, question.book
    holders = claims.claims_of_others(course, grader)
    own, *others = (_shown(question, key, holders) for key in (submission_id, *alike))
    adjustment = read_adjustment(course, own.work.key)
    return Card(
        own=own,
        alike=[each for each in others if _comparable(own.work, each.work)],
        unticked=groups.unticked(course, own.work.answer),
        history=labels.label_history(course, question.id, submission_id),
        threads=disputes.threads(course, question.id, submission_id),
        tests=results.submission_results(course, own.work.key),
        files=submissions.original_names(course, own.work.answer),
        adjustment=adjustment,
        score=float(total_points(book.rubric, book.decision[own.row], adjustment.points)),
    )


def score_if_finished(book: Gradebook, card: Card) -> float:
    """The score once each option without a label has its test's verdict, or else a no.

    It is NaN if that leaves an option that has points waiting for its test.
    """
    rubric, row = book.rubric, card.own.row
    chosen = np.where(book.marks[row] == UNCHECKED, book.tied[row], book.marks[row]) == YES
    for group in rubric.exclusive:
        rivals = sorted((i for i in group if chosen[i]), key=lambda i: book.marks[row, i] != YES)
        chosen[rivals[1:]] = False
    decision = np.where(untested(book)[row], book.decision[row], np.where(chosen, YES, NO))
    return float(total_points(rubric, decision, card.adjustment.points))


def untested(book: Gradebook) -> np.ndarray:
    """[n, options] where an option lacks a label, and its test a verdict. It has no default."""
    return book.left_to_model & np.array([bool(o.test) for o in book.rubric.options], bool)


def left_to_tests(question: Standing, row: int) -> np.ndarray:
    """[options] those that finishing a card leaves unlabelled, so that corrected results count.

    An audit or a trial asks for a person's word on every option. So does a verdict that does not
    stand, as when two exclusive options' tests both fail.
    """
    book = question.book
    stands = (book.marks[row] != UNCHECKED) | (book.decision[row] == book.tied[row])
    return (book.tied[row] != UNCHECKED) & stands & ~question.blind[row]


def is_check(book: Gradebook, row: int) -> bool:
    """Whether the answer was drawn at random to check the model."""
    return bool((book.reason[row] == Reason.RANDOM_CHECK).any())


def read_file(course: Course, question_id: str, submission_id: str, name: str) -> bytes:
    """One of a card's `files`, as the student handed it in."""
    with course.reading():
        answer = submissions.read_submission(course, question_id, submission_id).answer
        return submissions.read_original(course, answer, name)


def open_card(
    question: Standing,
    submission_id: str,
    seat: Seat,
    alike: Sequence[str] = (),
    *,
    grouped: bool = False,
    take_over: bool = False,
) -> Card:
    """Reads a card, and claims those of its answers that no other grader has open.

    With `grouped` and none `alike`, it has those that were given its labels, so that a correction
    reaches them too.
    """
    if grouped and not alike:
        alike = _labelled_with(question, submission_id)
    course, ids = question.course, (submission_id, *alike)
    answers = [submissions.read_submission(course, question.id, key).answer for key in ids]
    claims.claim(course, seat, answers, take_over=take_over)
    return read_card(question, submission_id, seat.grader, alike)


def is_as_left(
    question: Standing, submission_id: str, grader: str, seen: Mapping[str, Collection[bool]]
) -> bool:
    """Whether no other grader has the answer open, or has given it a label that is not `seen`."""
    shown = _shown(question, submission_id, claims.claims_of_others(question.course, grader))
    new = (each for each in shown.labels if each.value not in seen.get(each.option_id, ()))
    return not shown.holder and all(each.grader == grader for each in new)


def queue_rows(question: Standing, queue: str, *, needed: bool) -> np.ndarray:
    """[m] what a screen goes through. With `needed`, "label" ends where the grader can stop."""
    can_stop = needed and queue == "label" and question.book.rubric.options
    return question.deferred if can_stop else question.queues[queue]


def only_untested(question: Standing, queue: str) -> np.ndarray:
    """[n] the rows that "label" keeps back, since all that they lack is the verdict of a test."""
    book, waiting = question.book, untested(question.book)
    unsettled = book.left_to_model | (book.decision == DEFERRED)
    return waiting.any(1) & (waiting == unsettled).all(1) & (queue == "label")


def next_card(
    question: Standing,
    rows: np.ndarray,
    seat: Seat,
    skip: Collection[str],
    *,
    grouped: bool = False,
) -> Card | None:
    """Opens the first of `rows` [m] that no other grader has open, and that is not in `skip`."""
    book, taken = question.book, claims.claims_of_others(question.course, seat.grader)

    def free(row: int) -> bool:
        return book.submission_ids[row] not in skip and book.answers[row] not in taken

    first = next(filter(free, rows.tolist()), None)
    if first is None:
        leave(question.course, seat)
        return None
    group = [*filter(free, _group(book, rows, first))] if grouped else []
    alike = [book.submission_ids[row] for row in _alike_rows(question, first, group)]
    return open_card(question, book.submission_ids[first], seat, alike, grouped=grouped)


def leave(course: Course, seat: Seat) -> None:
    claims.claim(course, seat, [])


def left_in(
    question: Standing, queue: str, grader: str, skip: Collection[str], *, needed: bool = False
) -> Left:
    book, holders = question.book, claims.claims_of_others(question.course, grader)
    rows, kept_back = queue_rows(question, queue, needed=needed), only_untested(question, queue)
    skipped, held = 0, collections.defaultdict(list)
    for row in rows[~kept_back[rows]].tolist():
        if holder := holders.get(book.answers[row]):
            held[holder].append(book.submission_ids[row])
        elif book.submission_ids[row] in skip:
            skipped += 1
    return Left(skipped, held, int(kept_back[rows].sum()))


def _labelled_with(question: Standing, submission_id: str) -> list[str]:
    """Those that are still alike: a test's new results may have parted them."""
    book, own = question.book, _shown(question, submission_id, {})
    ids = groups.labelled_with(question.course, own.work.answer)[:MAX_ALIKE]
    return [key for key in ids if book.alike[_shown(question, key, {}).row] == book.alike[own.row]]


def _shown(question: Standing, submission_id: str, holders: dict[int, str]) -> Shown:
    work = submissions.read_submission(question.course, question.id, submission_id)
    row = int(np.searchsorted(question.book.keys, work.key))
    given = labels.standing_labels(question.course, work.answer)
    return Shown(work, row, given, holders.get(work.answer))


def _group(book: Gradebook, rows: np.ndarray, row: int) -> list[int]:
    """The other texts of the row's group that wait in `rows` [m], with its verdicts and no label.

    A random check is graded on its own, or else it would say nothing about the model.
    """
    if not book.rubric.options:
        return []
    rows = rows[(book.alike[rows] == book.alike[row]) & (book.answers[rows] != book.answers[row])]
    rows = rows[(book.tied[rows] == book.tied[row]).all(1)]
    unlabelled = rows[(book.marks[rows] == UNCHECKED).all(1)].tolist()
    return [other for other in unlabelled if not is_check(book, other)]


def _alike_rows(question: Standing, first: int, group: list[int]) -> list[int]:
    """Those of `group` to show beside `first`. One that fails other tests is not alike."""
    course, book = question.course, question.book

    def read(row: int) -> tuple[submissions.StoredSubmission, set[str]]:
        work = submissions.read_submission(course, question.id, book.submission_ids[row])
        tests = results.submission_results(course, work.key)
        return work, {test.name for test in tests if test.passed is False}

    (own, own_failures), chosen = read(first), []
    for row in group:
        work, failures = read(row)
        if failures == own_failures and _comparable(own, work):
            chosen.append(row)
        if len(chosen) == MAX_ALIKE:
            break
    return chosen


def _comparable(*works: submissions.StoredSubmission) -> bool:
    return all(0 < len(work.text or "") <= MAX_ALIKE_CHARACTERS for work in works)
