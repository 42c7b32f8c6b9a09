"""How right the model is, from a random sample that a person grades without seeing its view.

An audit judges one state. When it begins, it notes every decision that is the model's, and puts
those submissions in a random order. Its sample is the start of that order, and `sealing.py` keeps
its grades blind.

An answer that a person has labelled in another way is passed over. It is no longer the model's, and
still counts among those that can be wrong, so that leaving it out cannot flatter the class's share.
So is one whose suggestions a grader has seen, since nobody can then grade it blind.
"""

import itertools
from typing import NamedTuple

import numpy as np

from metalearn.errors import InputError
from metalearn.feedback.deciding.shares import Share, share, share_of_class
from metalearn.feedback.records.gradebooks import DEFERRED, NO, UNCHECKED, YES, Gradebook
from metalearn.feedback.store import samples
from metalearn.feedback.store.course import now
from metalearn.feedback.store.gradebook import read_gradebook
from metalearn.feedback.store.samples import Audit, AuditedState, Draw
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.checks.sealing import seal

_UNKNOWN = -2
"""In an audit's array of decisions: the option had a label, or did not exist."""


class Audited(NamedTuple):
    """The model's record on the audit.

    Attributes:
        precision: Of its yes decisions, those that were right.
        recall: Of the true cases, those that it decided yes.
        missed: Of the true cases, those that it decided no. The rest it deferred.
        decided: Of all cases, those that it did not defer.
    """

    precision: Share
    recall: Share
    missed: Share
    decided: Share


class AuditReport(NamedTuple):
    """`options` by id and `overall`, from the `graded` part of the `drawn` submissions.

    `audit_errors` has the share of the students who are graded wrongly.
    """

    drawn: int
    graded: int
    options: dict[str, Audited]
    overall: Audited


class AuditErrors(NamedTuple):
    """Shares of all of a question's submissions, as they were when the audit began.

    What a person had labelled, or the model had deferred, counts as right. The cases of each share
    are the audit's graded submissions. The top of its interval takes any skipped one for wrong.

    Attributes:
        wrong: Those with any wrong option, which is what `max_wrong` bounds.
        underpaid: Those that got fewer points than they should.
    """

    wrong: Share
    underpaid: Share


class Findings(NamedTuple):
    """All that the Audit page says of one audit."""

    state: AuditedState | None
    report: AuditReport
    errors: AuditErrors
    wrong_ids: list[str]  # The graded submissions on which the model was wrong.
    skipped: int  # How many were taken back ungraded, while later ones were graded.
    passed_over: int  # How many of those that it reached could not be graded blind.
    left: int  # How many more it can draw.
    revised: int  # How many submissions the model now decides otherwise.


def draw_audit(
    course: Course,
    question_id: str,
    /,
    size: int,
    *,
    seed: int | None = None,
    restart: bool = False,
) -> int:
    """Adds up to `size` submissions that lack a label to the audit, at random. Returns how many.

    The first draw notes the model's decisions, so that later labels cannot flatter it, and further
    draws judge those same decisions. With `restart`, or if `max_wrong` has changed, a new audit
    begins. `seed` fixes a new audit's order.

    Skipped draws come first. An answer that has been labelled outside the audit is passed over, and
    so is one whose suggestions the web app has shown.
    """
    if size < 1:
        raise InputError(f"An audit needs at least one submission, not {size}")
    with course.writing():
        book, audit = read_gradebook(course, question_id), _latest(course, question_id)
        if restart or not (audit and _continues(audit, book)):
            cancel_audit(course, question_id)
            audit = _begin(course, book, seed)
        seal(course, question_id)
        pool = samples.read_draws(course, audit, undrawn=True)
        if not (added := _drawable(course, book, audit, pool)[:size]):
            if not audit.size:
                raise InputError(
                    "Graders have seen the model's suggestions on every answer that is left to it, "
                    "so none can be graded blind"
                )
            return 0
        reach, chosen = max(audit.size, added[-1].place + 1), {draw.answer for draw in added}
        passed = {draw.answer for draw in pool if audit.size <= draw.place < reach} - chosen
        passed -= {draw.answer for draw in _sample(audit, pool)}
        samples.seal(course, ((audit.number, answer, {}) for answer in passed))
        samples.set_skipped(course, audit, added, False)
        samples.resize_audit(course, audit, reach)
    return len(added)


def cancel_audit(course: Course, question_id: str, /) -> int:
    """Takes back the audit's draws that are not graded. Returns how many.

    Every grade and label stays. A draw that was skipped for later ones may have been a hard one,
    so the top of the intervals takes it for wrong, until it is drawn again and graded.
    """
    with course.writing():
        book = read_gradebook(course, question_id)
        if not (audit := _latest(course, question_id)):
            return 0
        seal(course, question_id)
        sample = _sample(audit, samples.read_draws(course, audit))
        if not (waiting := _waiting(book, sample)):
            return 0
        # A copy was graded with the first of its text, so it says nothing of how far she got.
        firsts = {draw.answer: draw.place for draw in reversed(sample) if draw.marks}
        reach = max(waiting[0].place, max(firsts.values()) + 1) if firsts else 0
        samples.set_skipped(course, audit, [draw for draw in waiting if draw.place < reach], True)
        samples.resize_audit(course, audit, reach)
    return len(waiting)


def auditable(book: Gradebook) -> bool:
    """Whether any decision is the model's."""
    return bool((book.decision[book.left_to_model] != DEFERRED).any())


def waiting_rows(course: Course, book: Gradebook) -> np.ndarray:
    """[m] a row of the gradebook for each text that a person has yet to grade for the audit."""
    audit = _latest(course, book.rubric.question_id)
    sample = _sample(audit, samples.read_draws(course, audit)) if audit else []
    return book.distinct(_present(book, _waiting(book, sample))[0])


def audit_report(course: Course, question_id: str, /) -> AuditReport:
    """Compares the decisions that the latest audit noted with its blind grades.

    An answer's grade is its labels when it first had them all. No later label changes it.
    """
    return _latest_findings(course, question_id).report


def audit_errors(course: Course, question_id: str, /) -> AuditErrors:
    """The share of the students whom the model graded wrongly, by the latest audit."""
    return _latest_findings(course, question_id).errors


def all_findings(course: Course, book: Gradebook) -> list[Findings]:
    """Of each of the question's audits, the latest first."""
    seal(course, book.rubric.question_id)
    with course.reading():
        found = samples.read_audits(course, book.rubric.question_id)
        return [_findings(course, book, audit) for audit in reversed(found)]


def _latest(course: Course, question_id: str) -> Audit | None:
    return next(reversed(samples.read_audits(course, question_id)), None)


def _continues(audit: Audit, book: Gradebook) -> bool:
    return bool(audit.state and audit.state.max_wrong == book.rubric.max_wrong)


def _begin(course: Course, book: Gradebook, seed: int | None) -> Audit:
    if not auditable(book):
        raise InputError("The model has decided nothing yet, so there is nothing to audit")
    rubric, unlabelled = book.rubric, book.marks == UNCHECKED
    points = {option.option_id: option.points for option in rubric.options}
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(book.left_to_model.any(1)))
    draws = []
    for place, row in enumerate(rows):
        cells = zip(points, book.decision[row].tolist(), strict=True)
        decisions = dict(itertools.compress(cells, unlabelled[row]))
        draws.append(Draw(place, int(book.keys[row]), int(book.answers[row]), decisions))
    counts = len(book.keys), len(rows), int((book.decision[rows] == DEFERRED).any(1).sum())
    state = AuditedState(now(), rubric.max_wrong, points, *counts)
    return samples.add_audit(course, rubric.question_id, state, draws)


def _present(book: Gradebook, draws: list[Draw]) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's row [m], and its decisions [m, options], unless its text has been replaced."""
    rows = np.searchsorted(book.keys, [draw.key for draw in draws])
    ids = [option.option_id for option in book.rubric.options]
    decisions = _table([draw.decisions for draw in draws], ids, _UNKNOWN)
    decisions[book.answers[rows] != [draw.answer for draw in draws]] = _UNKNOWN
    return rows, decisions


def _sample(audit: Audit, draws: list[Draw]) -> list[Draw]:
    return [draw for draw in draws if draw.place < audit.size and not draw.skipped]


def _waiting(book: Gradebook, draws: list[Draw]) -> list[Draw]:
    """Those of `draws` that a person can grade and has not."""
    rows, decisions = _present(book, draws := [draw for draw in draws if draw.marks is None])
    lacking = (decisions != _UNKNOWN) & (book.marks[rows] == UNCHECKED)
    return list(itertools.compress(draws, lacking.any(1)))


def _drawable(course: Course, book: Gradebook, audit: Audit, pool: list[Draw]) -> list[Draw]:
    """Those outside the sample that can be graded blind, or whose text is in the sample."""
    rest = [draw for draw in pool if draw.skipped or draw.place >= audit.size]
    in_hand = {draw.answer for draw in _waiting(book, _sample(audit, pool))}
    rows, decisions = _present(book, rest)
    noted = decisions != _UNKNOWN
    untouched = noted.any(1) & ~(noted & (book.marks[rows] != UNCHECKED)).any(1)
    seen = samples.swayed(course, [draw.answer for draw in rest])
    untouched &= np.array([all((d.answer, o) not in seen for o in d.decisions) for d in rest], bool)
    return [
        draw
        for draw, is_untouched in zip(rest, untouched, strict=True)
        if draw.marks or (draw.marks is None and (is_untouched or draw.answer in in_hand))
    ]


def _latest_findings(course: Course, question_id: str) -> Findings:
    seal(course, question_id)
    with course.reading():
        book = read_gradebook(course, question_id)
        return _findings(course, book, _latest(course, question_id) or Audit(0, 0, None))


def _findings(course: Course, book: Gradebook, audit: Audit) -> Findings:
    pool, state = samples.read_draws(course, audit, undrawn=True), audit.state
    sample, skipped = _sample(audit, pool), sum(draw.skipped for draw in pool)
    graded = [draw for draw in sample if draw.marks]
    points = state.points if state else {o.option_id: o.points for o in book.rubric.options}
    decisions = _table([draw.decisions for draw in graded], list(points), _UNKNOWN)
    marks = _table([draw.marks or {} for draw in graded], list(points), UNCHECKED)
    usable = (marks != UNCHECKED) & (decisions != _UNKNOWN)

    columns = zip(points, decisions.T, marks.T, usable.T, strict=True)
    options = {key: _audited(made[rows], given[rows]) for key, made, given, rows in columns}
    overall = _audited(decisions[usable], marks[usable])
    # A draw whose text was replaced before anyone graded it is neither.
    report = AuditReport(len(graded) + len(_waiting(book, sample)), len(graded), options, overall)

    mistakes = np.where(usable & (decisions != DEFERRED), decisions - marks, 0)
    wrong, underpaid = abs(mistakes).sum(1) > 0, (mistakes @ list(points.values())).round(9) < 0
    errors = AuditErrors(_of_class(wrong, skipped, state), _of_class(underpaid, skipped, state))

    rows, noted = _present(book, pool)
    revised = (noted != _UNKNOWN) & (noted != book.decision[rows]) & (book.marks[rows] == UNCHECKED)
    return Findings(
        *(state, report, errors),
        wrong_ids=[book.submission_ids[row] for row in _present(book, graded)[0][wrong]],
        skipped=skipped,
        passed_over=sum(draw.marks == {} for draw in sample),
        left=len(_drawable(course, book, audit, pool)) if _continues(audit, book) else 0,
        revised=int(revised.any(1).sum()),
    )


def _of_class(hits: np.ndarray, skipped: int, state: AuditedState | None) -> Share:
    """With no `state`, the share is of those that lacked a label, which errs on the high side."""

    def of(count: int, drawn: int) -> Share:
        if not state:
            return share(count, drawn)
        return share_of_class(count, drawn, state.unlabelled, state.submissions)

    count = int(hits.sum())
    found, worst = of(count, len(hits)), of(count + skipped, len(hits) + skipped)
    return found._replace(high=max(found.high, worst.high))


def _audited(decisions: np.ndarray, marks: np.ndarray) -> Audited:
    true, yes = marks == YES, decisions == YES
    return Audited(
        share((true & yes).sum(), yes.sum()),
        share((true & yes).sum(), true.sum()),
        share((true & (decisions == NO)).sum(), true.sum()),
        share((decisions != DEFERRED).sum(), len(decisions)),
    )


def _table(rows: list[dict[str, int]], ids: list[str], missing: int) -> np.ndarray:
    cells = [[row.get(key, missing) for key in ids] for row in rows]
    return np.array(cells, int).reshape(len(rows), len(ids))
