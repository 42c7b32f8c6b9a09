"""Which row of an LMS's gradebook is which student's."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from metalearn.feedback.exporters.contents import naming
from metalearn.feedback.records.matching import NUMBER, Identity, Matcher, Rule, aliases_in, emails
from metalearn.feedback.records.names import may_be_one, spellings, words
from metalearn.feedback.records.uploads import Student


class Matches(NamedTuple):
    """Each matched row's student, what to call every row, and who is doubtful or has none."""

    students: dict[int, str]
    labels: list[str]
    warnings: list[str]


def _school_id(row: Identity) -> list[str]:
    return [row.student_id.casefold()] if row.student_id else []


def _ids(person: Identity) -> list[str]:
    """What may stand in a column of ids or logins. A course may have kept pandas's 1234.0."""
    own = person.student_id, *person.ids_in("login", "former", "other")
    return [each.casefold().removesuffix(".0") for each in own if each]


def _emails(person: Identity) -> list[str]:
    return [*emails(person), *(each for each in _ids(person) if "@" in each)]


def _email_starts(person: Identity) -> list[str]:
    return [email.partition("@")[0] for email in emails(person)]


def _numbers(person: Identity) -> list[str]:
    return [each.lstrip("0") for each in _ids(person) if each.isdecimal()]


def _names(person: Identity) -> frozenset[str]:
    return spellings(person.name or person.student_id)


def _agree(row: Identity, student: Identity) -> bool:
    """One system's number can be another student's in the next."""
    return may_be_one(row.name, student.name)


def _overlap(row: Identity, student: Identity) -> bool:
    return any(len(word) > 1 and word in words(row.name) for word in words(student.name))


def _no_other_number(row: Identity, student: Identity) -> bool:
    return not (row.ids_in("canvas") and student.ids_in("canvas"))


_PROOFS = (
    NUMBER,
    Rule("participant's number", aliases_in("moodle"), aliases_in("moodle"), _agree),
    Rule("email", _emails, _emails),
)
_SCHOOL_IDS = (
    Rule("id", _school_id, _ids, _agree),
    Rule("login", aliases_in("login"), _ids, _agree),
    Rule("id", aliases_in("other"), _ids, _agree),
)
_LMS_IDS = (
    Rule("ID", aliases_in("canvas"), _ids),
    Rule("participant's number", aliases_in("moodle"), _ids),
)
_WEAK = (
    Rule("the start of the email", _ids, _email_starts, _agree),
    Rule("id without leading zeros", _numbers, _numbers, _agree),
)
_NAME = Rule("name", lambda row: spellings(row.name), _names, _no_other_number)
_PART_OF_NAME = Rule("id with part of the name", _ids, _ids, _overlap)


def match(people: Sequence[Student], rows: Sequence[Identity], *, by_name: bool) -> Matches:
    """Pairs `people` with `rows` one to one, rule by rule. Whatever is ambiguous stays unpaired.

    Names count if the LMS itself matches `by_name`.
    """
    left = {Identity.of(person): person for person in people}
    free, paired, warnings = dict(enumerate(rows)), dict[int, str](), list[str]()

    def is_no_row_number(row: Identity, student: Identity) -> bool:
        if row.name and student.name:
            return _agree(row, student)
        key = student.student_id
        return not (key.isdecimal() and len(key) < 7 and int(key) <= max(len(rows), len(people)))

    ids = [*_SCHOOL_IDS, *(rule._replace(holds=is_no_row_number) for rule in _LMS_IDS)]
    # A course's ids are mostly of one kind, so a number in another column is likelier to be chance.
    ids.sort(key=lambda rule: -len(_pairs(rule, left, free)))
    for rule in (*_PROOFS, *ids, *_WEAK, *[_NAME] * by_name, _PART_OF_NAME):
        doubtful = []
        for place, student in _pairs(rule, left, free).items():
            row, person = free.pop(place), left.pop(student)
            paired[place] = person.student_id
            is_named = row.name and student.name
            if rule in (_NAME, _PART_OF_NAME) or (rule not in (*_PROOFS, ids[0]) and not is_named):
                doubtful.append(f"{person} as {row.name}" if row.name else person)
        warnings += naming(f"Check those who were matched only by {rule.label}", doubtful)
    reasons = _reasons(ids, left, dict(enumerate(rows)))
    unmatched = (f"{person}{reasons.get(student, '')}" for student, person in left.items())
    warnings += naming("Students who matched no row, or several", unmatched)
    labels = [row.name or next(iter([*_ids(row), *_emails(row)]), "?") for row in rows]
    return Matches(paired, labels, warnings)


def _pairs(
    rule: Rule, left: dict[Identity, Student], rows: dict[int, Identity]
) -> dict[int, Identity]:
    """By row, its one student under `rule`, if no other row is theirs."""
    if not left:
        return {}
    found = [list(each.found) for each in Matcher(left, [rule]).match(list(rows.values()))]
    claims = collections.Counter(student for own in found for student in own)
    pairs = zip(rows, found, strict=True)
    return {place: own[0] for place, own in pairs if len(own) == 1 and claims[own[0]] == 1}


def _reasons(
    ids: Sequence[Rule], left: dict[Identity, Student], rows: dict[int, Identity]
) -> dict[Identity, str]:
    """Why a student did not get the row that has their id or their name."""
    reasons = {}
    for rule in (_NAME, *ids):
        for place, student in _pairs(Rule(*rule[:3]), left, rows).items():
            if rule.holds(row := rows[place], student):
                continue
            if rule is _NAME:
                reasons[student] = ", as the row of that name has another ID"
            elif row.name and student.name:
                reasons[student] = f", as that {rule.label} belongs to {row.name}"
            else:
                reasons[student] = ", as so small an id may only number the rows of your sheet"
    return reasons
