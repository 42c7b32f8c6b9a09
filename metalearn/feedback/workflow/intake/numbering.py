"""Ids that may only number a file's rows. A row's number is not a person."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from metalearn.errors import InputError
from metalearn.feedback.importers.notes import listed
from metalearn.feedback.records.matching import (
    GUESSED,
    STATED,
    Identity,
    differ,
    emails,
    have_one_name,
)
from metalearn.feedback.records.uploads import Work

STUDENTS, ROWS = ANSWERS = "students", "rows"
"""What the instructor can say that such ids are."""

_NUMBER = re.compile(
    r"(?:r|row|no|nr|entry|item|ans|answer|resp|response|sub|submission)?[ _#.-]*(\d{1,6})\.?",
    re.IGNORECASE,
)


def row_numbers(ids: Collection[str]) -> set[str]:
    """The whole numbers among `ids`, if they are the most of them and start below 10.

    >>> sorted(row_numbers(["2", "1", "12"])), row_numbers(["1001", "1002"])
    (['1', '12', '2'], set())
    """
    numbers = {key: int(found[1]) for key in ids if (found := _NUMBER.fullmatch(key))}
    return set(numbers) if 2 * len(numbers) > len(ids) and min(numbers.values()) < 10 else set()


def numbered(people: Iterable[Identity]) -> set[Identity]:
    """Those whose only id is their submission's, and may be its row's number."""
    guessed = [each for each in people if each.source == GUESSED]
    numbers = row_numbers({each.student_id for each in guessed})
    return {each for each in guessed if each.student_id in numbers}


def confirms(person: Identity, student: Identity) -> bool:
    """Whether more than a number says that the two are one."""
    is_stated = person.source == student.source == STATED
    return (
        (is_stated and person.student_id == student.student_id)
        or have_one_name(person, student)
        or not set(emails(person)).isdisjoint(emails(student))
    )


def contested(
    works: Sequence[Work],
    owners: Mapping[str, Identity],
    is_other_text: Callable[[Work], bool],
) -> list[str]:
    """The numbers under which `works` would replace the text of somebody who may be another.

    `owners` has the student of each submission that came from no LMS, by its id.
    """
    own = [work for work in works if not work.lms_ids]
    numbers = row_numbers({work.submission_id for work in own}) | row_numbers(owners)
    return [
        work.submission_id
        for work in own
        if work.submission_id in numbers
        and _takes_over(work, owners.get(work.submission_id), is_other_text)
    ]


def renumbered(
    works: Sequence[Work],
    owners: Mapping[str, Identity],
    is_other_text: Callable[[Work], bool],
) -> Sequence[Work]:
    """`works` as 1 (2), 2 (2) and so on, if they would otherwise take others' places."""

    def is_anothers(work: Work) -> bool:
        if not (owner := owners.get(work.submission_id)):
            return False
        person = Identity.of(work.people[0])
        two_ids = owner.source == STATED and person.student_id not in ("", owner.student_id)
        return two_ids or differ(person, owner) or _takes_over(work, owner, is_other_text)

    for count in itertools.count(1):
        end = f" ({count})" * (count > 1)
        moved = [w if w.lms_ids else w._replace(submission_id=w.submission_id + end) for w in works]
        if not any(is_anothers(work) for work in moved if not work.lms_ids):
            break
    return moved


def question(numbers: Iterable[str]) -> InputError:
    return InputError(
        f"The course has the ids {listed(dict.fromkeys(numbers))} already. They may only number "
        "the rows, and no name or email shows that they are the same students. If each number is "
        "always the same student's, import with --ids=students. If not, import with --ids=rows, "
        "or give each student's own id in a column 'student id'."
    )


def _takes_over(work: Work, owner: Identity | None, is_other_text: Callable[[Work], bool]) -> bool:
    person = Identity.of(work.people[0])
    return owner is not None and not confirms(person, owner) and is_other_text(work)
