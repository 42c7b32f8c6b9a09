"""Whose each submission of an upload is."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.records.names import spellings
from metalearn.feedback.records.uploads import IdSource, Person, Work
from metalearn.feedback.store.intake import Slot
from metalearn.feedback.store.students import Identity
from metalearn.feedback.workflow.intake.people import (
    Claim,
    Directory,
    members_by_group,
    with_namesakes,
)


class Owned(NamedTuple):
    """Some work with its students' ids. If `complete`, nobody else has a part in it."""

    work: Work
    student_ids: list[str]
    complete: bool


def slots_by_id(slots: Sequence[Slot]) -> dict[str, list[Slot]]:
    """For each id by which a file may mean a submission, its rows: a group's has several."""
    teams, found = collections.defaultdict(list), {}
    for slot in slots:
        teams[slot.team or slot.key].append(slot)
    for slot in slots:
        # Version 1 kept the 1234.0 that pandas writes for 1234.
        found[slot.submission_id.removesuffix(".0")] = teams[slot.team or slot.key]
    for slot in slots:
        found[slot.submission_id] = teams[slot.team or slot.key]
    for slot in slots:
        if key := slot.team or slot.lms_ids.get("gradescope"):
            found[key] = teams[slot.team or slot.key]
    return found


def find_owners(
    directory: Directory, works: Sequence[Work], slots: Sequence[Slot]
) -> tuple[list[Owned], dict[str, list[str]]]:
    """Also returns the changes to the students. `slots` are the question's so far."""
    people = {slot.key: directory.by_id[slot.student_id] for slot in slots}
    rows, groups = slots_by_id(slots), members_by_group(directory.by_id.values())
    works = _by_students_ids(works, rows, directory)
    # Moodle gives a student one number in an assignment, so another number is another student.
    rivals = {people[slot.key] for slot in slots if slot.lms_ids.get("moodle")}
    claims = iter(with_namesakes([claim for work in works for claim in _claims(work)]))
    found: list[tuple[Work, list[Identity], bool]] = []
    for work in works:
        own = [next(claims) for _ in range(1 + len(work.partners))]
        theirs = [people[slot.key] for slot in _same_work(work, rows.get(work.submission_id, []))]
        if members := _group_members(work, groups):
            found.append((_of_group(work, members, directory), members, True))
        elif len(theirs) > 1 and len(own) == 1 and not _names_its_people(work):
            found.append((work, theirs, False))
        else:
            owner = theirs[0] if len(theirs) == len(own) == 1 else None
            unlike = rivals if "moodle" in work.lms_ids else ()
            students = [directory.identify(c, owner or _member(c, theirs), unlike) for c in own]
            found.append((work, students, _names_its_people(work) and work.text is not None))
    changes = directory.finish()
    return [
        Owned(work, list(dict.fromkeys(each.present.student_id for each in students)), complete)
        for work, students, complete in found
    ], changes


def _by_students_ids(
    works: Sequence[Work], rows: dict[str, list[Slot]], directory: Directory
) -> Sequence[Work]:
    """One student's id may also be that of another's work. A sheet has one kind of id."""
    bare = [w for w in works if not w.lms_ids and w.student_id in ("", w.submission_id)]
    ids = {work.submission_id for work in bare}
    stated = {
        key for key in ids & directory.by_id.keys() if directory.by_id[key].source > IdSource.LOCAL
    }
    lead = len(stated) - len(ids & rows.keys())
    if lead < 0 or (lead == 0 and not any(work.student_id for work in bare)):
        return works
    own = {slot.student_id: slot.submission_id for slots in rows.values() for slot in slots}
    meant = {
        key: own.get(key, f"{key}+{key}")
        for key in stated & rows.keys()
        if all(slot.student_id != key for slot in rows[key])
    }
    return [
        work._replace(submission_id=meant[key], student_id=key) if key in meant else work
        for work in works
        for key in [work.submission_id]
    ]


def _of_group(work: Work, members: list[Identity], directory: Directory) -> Work:
    """The work, now that it is known to be a group's. Refuses a roster with other groups."""
    for sender in directory.having("canvas", work.lms_ids.get("canvas", "")):
        if sender.on_roster and sender not in members:
            raise InputError(
                f"{sender.name or sender.student_id} handed in the work of the group "
                f"{work.name!r}, and is not in it on the roster. Import a roster with this "
                "assignment's groups first."
            )
    if number := work.lms_ids.get("moodle"):
        return work._replace(lms_ids={"moodle": "", "moodle_group": number})
    return work


def _member(claim: Claim, members: list[Identity]) -> Identity | None:
    """Among a group's members so far, the one of this name, if the claim has no better id."""
    same = (each for each in members if each.name == claim.person.name)
    return next(same, None) if claim.source == IdSource.LOCAL else None


def _same_work(work: Work, slots: list[Slot]) -> list[Slot]:
    """A row keeps its id when Gradescope gives a resubmission another."""
    attempt = work.lms_ids.get("gradescope")
    return [
        s for s in slots if not attempt or s.lms_ids.get("gradescope", attempt) == attempt
    ] or slots


def _names_its_people(work: Work) -> bool:
    return bool(work.partners) or ("gradescope" in work.lms_ids and any(work.people[0][:3]))


def _group_members(work: Work, groups: dict[str, list[Identity]]) -> list[Identity]:
    """Canvas and Moodle name a group's work after the group, whose members a roster may give."""
    if groups and work.name and {"canvas", "moodle", "moodle_group"} & work.lms_ids.keys():
        return groups.get(min(spellings(work.name), default=""), [])
    return []


def _claims(work: Work) -> list[Claim]:
    key, ids = work.submission_id, work.lms_ids
    if not ids and not work.partners:
        person = Person(work.student_id or key, work.name, work.email, work.groups)
        return [Claim(person, IdSource.GUESSED if person.student_id == key else IdSource.STATED)]
    aliases = {s: ids[s] for s in ("canvas", "moodle") if ids.get(s, "").isdecimal()}
    return [
        Claim(
            person._replace(
                student_id=person.student_id or person.email or key + f"+{place}" * bool(place),
                aliases=aliases,
            ),
            IdSource.STATED if person.student_id else IdSource.LOCAL,
            reassigns="gradescope" in ids,
        )
        for place, person in enumerate(work.people)
    ]
