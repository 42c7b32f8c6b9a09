"""How the present state differs from what students were shown, and accepting those differences.

A person's own changes reach students at the next release. The model's changes of mind about a
released score reach nobody, and no export, until a person accepts them, or withdraws the question
and releases it afresh.
"""

import collections
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.records.feedback import Release, named
from metalearn.feedback.records.gradebooks import DEFERRED, NO, YES, Gradebook
from metalearn.feedback.store import releases
from metalearn.feedback.store.gradebook import model_gradebook, read_gradebook
from metalearn.feedback.workflow import Course, PathLike, opened
from metalearn.feedback.workflow.checks import trials
from metalearn.feedback.workflow.release.corrections import is_under
from metalearn.feedback.workflow.release.snapshots import Snapshots
from metalearn.feedback.workflow.rubrics import chosen_questions

MODEL = "model"
_OWN_WORDS = "adjustment", "comment"  # The parts of a page that a person writes for one student.


class Change(NamedTuple):
    """What a student's page would show that it does not now.

    Attributes:
        cause: "model" if a refit or an autograder has changed its mind, which only
            `accept_changes` lets through, unless the question is withdrawn. The others go out with
            the next release: a "label" on this answer, an "adjustment" or comment, a new or
            replaced "submission", a "rubric" edit, or an "unfinished" score.
        before: The score on the page, or None if it has none.
        after: The score that it would have.
        added: The names of the options that would become true.
        removed: The names of those that would no longer be.
        name: The student's, if the course has it.
    """

    question_id: str
    submission_id: str
    student_id: str
    cause: str
    before: float | None
    after: float | None
    added: tuple[str, ...]
    removed: tuple[str, ...]
    name: str = ""

    @property
    def student(self) -> str:
        """The name with the submission's id."""
        return named(self.name, self.submission_id)

    def __str__(self) -> str:
        before, after = ("no score" if x is None else f"{x:g}" for x in (self.before, self.after))
        remarks = [f"+ {name}" for name in self.added] + [f"- {name}" for name in self.removed]
        what = "; ".join([f"{before} -> {after}", *remarks])
        return f"{self.question_id}, {self.student}: {what} ({self.cause})"


def pending_changes(course: Course | PathLike, *, question: str | None = None) -> list[Change]:
    """Lists what would change for the students of a released question, or of all.

    It uses the stored predictions, so call `predict` first for the model's view of new labels. A
    submission that both a person and the model would change is listed for each. For a withdrawn
    question, it lists what releasing it would change from the pages that its students last saw.
    """
    with opened(course) as course, course.reading():
        books = (read_gradebook(course, key) for key in chosen_questions(course, question))
        return [change for book in books for change in _changes(course, book)]


def accept_changes(course: Course | PathLike, changes: Iterable[Change]) -> int:
    """Shows students these of the `pending_changes`, and no others. Returns how many pages changed.

    Raises:
        InputError: If one is no longer pending as it was listed. Then none is accepted.
    """
    by_question = collections.defaultdict(list)
    for change in changes:
        by_question[change.question_id].append(change)
    with opened(course) as course, course.writing():
        course.check_whole()
        return sum(_accept(course, key, own) for key, own in by_question.items())


def check_releasable(course: Course, book: Gradebook) -> None:
    name = repr(book.rubric.question_id)
    if not book.rubric.options:
        raise InputError(f"The rubric of {name} has no options, so there is no feedback")
    if left := len(trials.waiting_rows(course, book)):
        raise InputError(f"The trial still has {left:,} answers to {name} for a person to grade")


def next_changes(pages: Snapshots) -> list[Change]:
    """What a release would change from the pages that students see, or saw until a withdrawal."""
    course, book = pages.course, pages.book
    hidden = {r.key: r for r in releases.withdrawn_releases(course, book.rubric.question_id)}
    last = [hidden.get(key) for key in book.keys.tolist()] if hidden else pages.shown
    return _listed(pages, last, range(len(last))) if any(last) else []


def own_changes(course: Course, book: Gradebook) -> list[Change]:
    """What the next release would change because of a person."""
    return [change for change in next_changes(Snapshots(course, book)) if change.cause != MODEL]


def model_changes(course: Course, book: Gradebook) -> list[Change]:
    """What the model now decides otherwise than it did at the release."""
    if not releases.released_at(course, book.rubric.question_id):
        return [change for change in next_changes(Snapshots(course, book)) if change.cause == MODEL]
    with course.reading():
        kept, proposed = _kept_and_proposed(course, book.rubric.question_id)
        pages = Snapshots(course, proposed)
        rows = np.flatnonzero((kept.decision != proposed.decision).any(1)).tolist()
        return [change._replace(cause=MODEL) for change in _listed(pages, pages.shown, rows)]


def doubts(course: Course, book: Gradebook) -> list[str]:
    """The ids of the released submissions that the model would now defer, the riskiest first."""
    with course.reading():
        view = model_gradebook(course, book.rubric.question_id)
        kept = releases.keep_released(course, view).decision
    doubted = (view.decision == DEFERRED).any(1) & (kept != DEFERRED).all(1)
    return [view.submission_ids[row] for row in view.order[doubted[view.order]]]


def students(course: Course, book: Gradebook) -> dict[str, str]:
    """By each submission's id, what a list calls it."""
    names = releases.student_names(course, book.rubric.question_id)
    pairs = zip(book.submission_ids, book.student_ids, strict=True)
    return {key: named(names.get(student_id, ""), key) for key, student_id in pairs}


def _changes(course: Course, book: Gradebook) -> list[Change]:
    return own_changes(course, book) + model_changes(course, book)


def _accept(course: Course, question_id: str, changes: list[Change]) -> int:
    kept, proposed = _kept_and_proposed(course, question_id)
    if not releases.released_at(course, question_id):
        raise ConflictError(f"{question_id!r} is withdrawn. Releasing it shows all of its changes.")
    check_releasable(course, kept)
    pending = set(_changes(course, kept))
    if stale := [change.submission_id for change in changes if change not in pending]:
        raise ConflictError(
            f"The change to {stale[0]!r} is no longer as it was listed, so none was accepted. "
            "List the changes again."
        )
    row_of = {key: row for row, key in enumerate(kept.submission_ids)}
    revised = [row_of[change.submission_id] for change in changes if change.cause == MODEL]
    decision = kept.decision.copy()
    decision[revised] = proposed.decision[revised]
    rows = sorted({row_of[change.submission_id] for change in changes})
    pages = Snapshots(course, kept._replace(decision=decision))
    own = {row_of[change.submission_id] for change in changes if change.cause != MODEL}
    shown = (pages.shown[row] for row in rows if row not in own)
    if not all(is_under(kept.rubric, page.content) for page in shown if page):
        raise InputError(
            f"The rubric of {question_id!r} has an edit that these students have not been shown. "
            "Release again, and then accept the changes."
        )
    pages.publish(rows)
    return len(rows)


def _kept_and_proposed(course: Course, question_id: str) -> tuple[Gradebook, Gradebook]:
    """The gradebook, and what it would be with every decision that the model now makes."""
    view = model_gradebook(course, question_id)
    kept = releases.keep_released(course, view)
    decision = np.where(view.decision == DEFERRED, kept.decision, view.decision)
    for group in view.rubric.exclusive:
        chosen = np.ix_((view.decision[:, group] == YES).any(1), group)
        decision[chosen] = np.where(view.decision[chosen] == YES, YES, NO)
    return kept, kept._replace(decision=decision)


def _listed(pages: Snapshots, last: list[Release | None], rows: Iterable[int]) -> list[Change]:
    names = releases.student_names(pages.course, pages.book.rubric.question_id)
    found = (_change(pages, row, last[row]) for row in rows)
    return [change._replace(name=names.get(change.student_id, "")) for change in found if change]


def _change(pages: Snapshots, row: int, last: Release | None) -> Change | None:
    """None if the score, the choice of remarks and the comment would stay as on the `last` page."""
    book, new = pages.book, pages.content(row)
    old = last.content if last else {"remarks": [], "score": None, "has_points": False}
    had, has = ({r["option_id"]: r["text"] for r in each["remarks"]} for each in (old, new))
    before, after = (each["score"] if each["has_points"] else None for each in (old, new))
    flipped = had.keys() ^ has.keys()
    adjusted = any((old.get(name) or None) != (new[name] or None) for name in _OWN_WORDS)
    finished = (old["score"] is None) != (new["score"] is None)
    names = {option.option_id: option.name for option in book.rubric.options}
    if not last or last.answer != book.answers[row]:
        cause = "submission"
    elif not (flipped or adjusted or finished or before != after):
        return None
    elif _relabelled(book, old, new, flipped):
        cause = "label"
    elif adjusted:
        cause = "adjustment"
    elif old["score"] is None or flipped & set(old["open"]):
        cause = "unfinished"
    else:  # Only after a withdrawal does the model move a score by itself.
        by_model = not pages.shown[row] and (finished or flipped & names.keys())
        cause = MODEL if by_model else "rubric"
    names = had | names
    return Change(
        *(book.rubric.question_id, book.submission_ids[row], book.student_ids[row], cause),
        before=before,
        after=after,
        added=tuple(names[key] for key in has if key in flipped),
        removed=tuple(names[key] for key in had if key in flipped),
    )


def _relabelled(book: Gradebook, old: dict, new: dict, flipped: set[str]) -> bool:
    """Whether a label was given, changed or cleared where the decision has changed."""
    changed = flipped | (set(old["open"]) ^ set(new["open"]))
    on_rubric = {option.option_id for option in book.rubric.options}
    return bool(changed & on_rubric & {*old["labelled"], *new["labelled"]})
