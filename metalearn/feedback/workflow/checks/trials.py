"""The blind trial: a random share of the answers gets human feedback, and students judge both."""

import collections
import itertools
import statistics
from typing import Literal, NamedTuple

import numpy as np

from metalearn.errors import InputError
from metalearn.feedback.deciding.shares import Share, difference, share
from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.pages.figures import natural
from metalearn.feedback.records.feedback import AGREE, RATE, Message
from metalearn.feedback.records.gradebooks import DEFERRED, UNCHECKED, Gradebook
from metalearn.feedback.store import releases, responses, rubrics, samples
from metalearn.feedback.store.gradebook import read_gradebook
from metalearn.feedback.store.samples import Opinion, Trial
from metalearn.feedback.workflow import Course
from metalearn.metrics import Estimate, estimate

SOURCES = "human", "model"
About = Literal["remarks", "whole"]


class Verdict(NamedTuple):
    """What some students made of one source's feedback.

    Attributes:
        agreement: The mean share of a submission's remarks that were agreed with, or else the share
            that agreed with their feedback as a whole. Its cases are submissions, since one
            student's responses are not independent.
        rating: Out of five, or None if nobody gave one.
        ratings: How many gave a 1, a 2, and so on to 5.
    """

    agreement: Share
    rating: Estimate | None
    ratings: tuple[int, ...]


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


class Summary(NamedTuple):
    """All that the Trial page says."""

    remarks: TrialReport
    whole: TrialReport
    opinions: list[Opinion]
    columns: list[str]  # By which the report can be split.
    answered: bool  # Whether any response counts in a trial.
    resumable: bool
    seen_before: bool  # Whether a release has shown students their sources.
    eligible: int  # The texts that a new trial would assign.
    undecided: int  # Those that the model defers, of its share or of what a trial might give it.


def start_trial(
    course: Course, question_id: str, /, human_share: float, *, seed: int | None = None
) -> int:
    """Assigns the unlabelled answers to a person or the model. Returns how many a person gets.

    A student who has responded to an earlier release knows who graded them, and is left out.
    """
    if not 0 < human_share < 1:
        raise InputError(f"The human share must be between 0 and 1, not {human_share}")
    with course.writing():
        book, earlier = read_gradebook(course, question_id), samples.read_trial(course, question_id)
        if earlier and (earlier.opinions is None or _answered(earlier.opinions)):
            raise InputError(f"{question_id!r} has a trial already")
        if releases.released_at(course, question_id):
            raise InputError(f"{question_id!r} is released, so a trial could not be blind")
        rows = _eligible_rows(course, book)
        answers = np.random.default_rng(seed).permutation(np.unique(book.answers[rows]))
        if len(answers) < 2:
            raise InputError(
                "A trial needs at least two answers that nobody has labelled or responded to"
            )
        size = min(max(round(human_share * len(answers)), 1), len(answers) - 1)
        arms = np.where(np.isin(book.answers[rows], answers[:size]), *SOURCES)
        assigned = zip(book.keys[rows].tolist(), arms.tolist(), strict=True)
        samples.add_trial(course, question_id, releases.latest_number(course), assigned)
    return size


def end_trial(course: Course, question_id: str, /) -> None:
    """Closes the report, and lets the next release show students their scores and sources.

    A trial that no student has answered leaves no report, and another can take its place.
    """
    with course.writing():
        rubrics.read_rubric(course, question_id)
        if not (trial := samples.read_trial(course, question_id)) or trial.opinions is not None:
            raise InputError(f"{question_id!r} has no trial under way")
        samples.set_opinions(course, question_id, _blind_opinions(course, question_id, trial))
        rubrics.touch(course, question_id)


def resume_trial(course: Course, question_id: str, /) -> None:
    """Undoes `end_trial`, unless a release has since shown students their sources."""
    with course.writing():
        if not _resumable(course, question_id):
            raise InputError(f"{question_id!r} has no ended trial that is still blind")
        samples.set_opinions(course, question_id, None)
        rubrics.touch(course, question_id)


def waiting_rows(course: Course, book: Gradebook) -> np.ndarray:
    """[m] a row of the gradebook for each text that a person has yet to grade for the trial."""
    rows = arm_rows(course, book, "human")
    return book.distinct(rows[(book.marks[rows] == UNCHECKED).any(1)])


def arm_rows(course: Course, book: Gradebook, source: str) -> np.ndarray:
    """[m] the rows that a trial under way gave to `source`. No queue may offer the model's."""
    arms = samples.trial_arms(course, book)
    return np.array([row for row, arm in arms.items() if arm == source], int)


def trial_report(
    course: Course, question_id: str, /, *, by: str | None = None, about: About = "remarks"
) -> TrialReport:
    """Compares the sources, and again within each value of the students' column `by`.

    Agreement is `about` the "remarks" or the feedback as a "whole". What a student says after a
    grader's reply does not count. In a trial, neither does a page of the model's share that had a
    person's label.
    """
    if about not in ("remarks", "whole"):
        raise InputError(f"A report is about 'remarks' or 'whole', not {about!r}")
    with course.reading():
        rubrics.read_rubric(course, question_id)
        return _report(*_opinions(course, question_id), by, about)


def summary(course: Course, book: Gradebook, by: str | None) -> Summary:
    question_id = book.rubric.question_id
    with course.reading():
        blind, opinions = _opinions(course, question_id)
        eligible, given = _eligible_rows(course, book), arm_rows(course, book, "model")
        shown = releases.read_releases(course, question_id, earlier=True)
        return Summary(
            remarks=_report(blind, opinions, by, "remarks"),
            whole=_report(blind, opinions, by, "whole"),
            opinions=opinions,
            columns=_columns(opinions),
            answered=blind and _answered(opinions),
            resumable=_resumable(course, question_id),
            seen_before=not all(release.content["blind"] for release in shown),
            eligible=len(np.unique(book.answers[eligible])),
            undecided=int(
                (book.decision[given if len(given) else eligible] == DEFERRED).any(1).sum()
            ),
        )


def _eligible_rows(course: Course, book: Gradebook) -> np.ndarray:
    responded = list(responses.question_messages(course, book.rubric.question_id))
    return np.flatnonzero((book.marks == UNCHECKED).all(1) & ~np.isin(book.keys, responded))


def _resumable(course: Course, question_id: str) -> bool:
    if not (trial := samples.read_trial(course, question_id)) or trial.opinions is None:
        return False
    shown = releases.read_releases(course, question_id, earlier=True)
    return all(release.content["blind"] for release in shown if release.number > trial.since)


def _answered(opinions: list[Opinion]) -> bool:
    return any((each.agreement, each.whole, each.rating) != (None,) * 3 for each in opinions)


def _opinions(course: Course, question_id: str) -> tuple[bool, list[Opinion]]:
    """Whether they are a trial's, and the opinions."""
    trial = samples.read_trial(course, question_id)
    if trial and trial.opinions is None:
        return True, _blind_opinions(course, question_id, trial)
    if trial and trial.opinions and _answered(trial.opinions):
        return True, trial.opinions
    said = responses.question_messages(course, question_id)
    return False, [
        _opinion(source, groups, [m for m in _unswayed(said.get(key, [])) if m.source == source])
        for key, _, groups in samples.participants(course, question_id)
        for source in SOURCES
    ]


def _blind_opinions(course: Course, question_id: str, trial: Trial) -> list[Opinion]:
    """One for each submission in the trial, from what was said of the trial's own pages."""
    shown = releases.read_releases(course, question_id, earlier=True)
    pages = {r.number: r.content for r in shown if r.number > trial.since and r.content["blind"]}
    said, opinions = responses.question_messages(course, question_id), []
    for key, arm, groups in samples.participants(course, question_id):
        if arm is None:
            continue
        blind = [message for message in _unswayed(said.get(key, [])) if message.release in pages]
        counted = [message for message in blind if message.source == arm]
        if arm == "model":
            counted = [message for message in counted if not pages[message.release]["labelled"]]
        opinions.append(_opinion(arm if counted or not blind else "both", groups, counted))
    return opinions


def _unswayed(messages: list[Message]) -> list[Message]:
    """What a student said before any grader answered them."""
    return list(itertools.takewhile(lambda message: message.from_student, messages))


def _opinion(source: str, groups: dict[str, str], messages: list[Message]) -> Opinion:
    agrees = {m.option_id: m.kind == AGREE for m in messages if m.kind != RATE}
    ratings = [int(message.text) for message in messages if message.kind == RATE]
    whole, rating = agrees.pop("", None), ratings[-1] if ratings else None
    agreement = statistics.fmean(agrees.values()) if agrees else None
    return Opinion(source, groups, agreement, len(agrees), whole, rating)


def _columns(opinions: list[Opinion]) -> list[str]:
    return sorted({column for opinion in opinions for column in opinion.groups}, key=natural)


def _report(blind: bool, opinions: list[Opinion], by: str | None, about: About) -> TrialReport:
    if by is not None and by not in (known := _columns(opinions)):
        raise NotFoundError(f"The report's students have no column {by!r}. They have: {known}")

    def verdicts(some: list[Opinion]) -> dict[str, Verdict]:
        return {s: _verdict([each for each in some if each.source == s], about) for s in SOURCES}

    members = collections.defaultdict(list)
    for opinion in opinions if by else ():
        members[opinion.groups.get(by or "", "")].append(opinion)
    everyone = verdicts(opinions)
    groups = {name: verdicts(members[name]) for name in sorted(members, key=natural)}
    gap = difference(everyone["model"].agreement, everyone["human"].agreement)
    return TrialReport(blind, everyone, groups, gap)


def _verdict(opinions: list[Opinion], about: About) -> Verdict:
    said = [each.agreement if about == "remarks" else each.whole for each in opinions]
    shares = [value for value in said if value is not None]
    stars = [each.rating for each in opinions if each.rating]
    counts = tuple(map(stars.count, range(1, 6)))
    return Verdict(share(sum(shares), len(shares)), estimate(stars) if stars else None, counts)
