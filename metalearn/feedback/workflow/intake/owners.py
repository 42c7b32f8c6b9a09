"""Whose each submission of an upload is."""

import collections
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from metalearn._io.cells import fold
from metalearn.errors import InputError
from metalearn.feedback.records.columns import TEAM
from metalearn.feedback.records.matching import GUESSED, LOCAL, SITES, STATED, Identity
from metalearn.feedback.records.names import spellings
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.store.intake import Slot
from metalearn.feedback.workflow.intake import numbering
from metalearn.feedback.workflow.intake.people import Claim, Roll

_NAMING_GROUPS = {"canvas", "moodle", "moodle_group", "attempt"}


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
        # A stored course may have the 1234.0 that pandas writes for 1234.
        found[slot.submission_id.removesuffix(".0")] = teams[slot.team or slot.key]
    for slot in slots:
        found[slot.submission_id] = teams[slot.team or slot.key]
    for slot in slots:
        if key := slot.team or slot.lms_ids.get("gradescope"):
            found[key] = teams[slot.team or slot.key]
    return found


def find_owners(
    roll: Roll,
    works: Sequence[Work],
    slots: Sequence[Slot],
    is_other_text: Callable[[Work, Slot], bool],
) -> list[Owned]:
    """`slots` are the question's so far. `is_other_text` says if work would replace one's text."""
    people = {slot.key: roll.by_id[slot.student_id] for slot in slots}
    rows, groups = slots_by_id(slots), _members_by_group(roll.by_id.values())
    by_row = roll.ids == numbering.ROWS
    works = works if by_row else _by_students_ids(works, rows, roll)

    def replaces(work: Work) -> bool:
        return is_other_text(work, rows[work.submission_id][0])

    bare = {slot.submission_id: people[slot.key] for slot in slots if not slot.lms_ids}
    if by_row:
        works = numbering.renumbered(works, bare, replaces)
    elif bare and not roll.ids:
        roll.doubts += numbering.contested(works, bare, replaces)
    # Moodle gives a student one number in an assignment, so another number is another student.
    rivals = {people[slot.key] for slot in slots if slot.lms_ids.get("moodle")}
    found: list[tuple[Work, list[Identity] | range, bool]] = []
    claims: list[Claim] = []
    for work in works:
        theirs = [people[slot.key] for slot in _same_work(work, rows.get(work.submission_id, []))]
        is_listed = _names_its_people(work)
        if members := _group_members(work, groups):
            found.append((_of_group(work, members, roll), members, True))
        elif len(theirs) > 1 and not is_listed:
            found.append((work, theirs, False))
        else:
            own, start = _people(work, by_row), len(claims)
            for person in own:
                owner = theirs[0] if len(theirs) == len(own) == 1 else _member(person, theirs)
                unlike = rivals if "moodle" in work.lms_ids else ()
                claims.append(Claim(person, owner, "gradescope" in work.lms_ids, unlike))
            found.append((work, range(start, len(claims)), is_listed and work.text is not None))
    students = roll.identify(claims)

    def ids(own: list[Identity] | range) -> list[str]:
        members = students[own.start : own.stop] if isinstance(own, range) else own
        return list(dict.fromkeys(each.present.student_id for each in members))

    return [Owned(work, ids(own), complete) for work, own, complete in found]


def _people(work: Work, by_row: bool) -> list[Identity]:
    """The work's students, each with the best id that the file has for them."""
    key, ids = work.submission_id, work.lms_ids
    if not (work.partners or ids.keys() - {"attempt"} or (by_row and not work.student_id)):
        stated = work.student_id and (work.student_id != key or key.isdecimal())
        details = work.name, work.email, dict(work.groups)
        return [Identity(work.student_id or key, *details, STATED if stated else GUESSED)]
    aliases = {(s, ids[s]) for s in (*SITES, "moodle") if ids.get(s, "").isdecimal()}
    return [
        Identity(
            person.student_id or person.email or key + f"+{place}" * bool(place),
            person.name,
            person.email,
            dict(person.groups),
            STATED if person.student_id else LOCAL,
            aliases=set(aliases),
        )
        for place, person in enumerate(work.people)
    ]


def _by_students_ids(
    works: Sequence[Work], rows: dict[str, list[Slot]], roll: Roll
) -> Sequence[Work]:
    """One student's id may also be that of another's work. A sheet has one kind of id."""
    bare = [w for w in works if not w.lms_ids and w.student_id in ("", w.submission_id)]
    ids = {work.submission_id for work in bare}
    stated = {key for key in ids & roll.by_id.keys() if roll.by_id[key].source > LOCAL}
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


def _members_by_group(students: Iterable[Identity]) -> dict[str, list[Identity]]:
    """The students in each group or team of the roster, by `min(spellings(its name))`."""
    members: dict[str, dict[Identity, None]] = collections.defaultdict(dict)
    is_team = functools.cache(lambda column: TEAM.match(fold(column)))
    for student in (each for each in students if each.on_roster):
        for column, name in student.groups.items():
            if is_team(column) and (forms := spellings(name)):
                members[min(forms)][student] = None
    return {name: list(own) for name, own in members.items()}


def _group_members(work: Work, groups: dict[str, list[Identity]]) -> list[Identity]:
    """An LMS names a group's work after the group, whose members a roster may give."""
    if groups and work.name and _NAMING_GROUPS & work.lms_ids.keys():
        return groups.get(min(spellings(work.name), default=""), [])
    return []


def _of_group(work: Work, members: list[Identity], roll: Roll) -> Work:
    """The work, now that it is known to be a group's. Refuses a roster with other groups."""
    number = work.lms_ids.get("canvas")
    if number and not any(("canvas", number) in each.aliases for each in members):
        for sender in roll.by_id.values():
            if sender.on_roster and ("canvas", number) in sender.aliases:
                raise InputError(
                    f"{sender.name or sender.student_id} handed in the work of the group "
                    f"{work.name!r}, and is not in it on the roster. Import a roster with this "
                    "assignment's groups first."
                )
    if number := work.lms_ids.get("moodle"):
        return work._replace(lms_ids={"moodle": "", "moodle_group": number})
    return work


def _member(person: Identity, members: list[Identity]) -> Identity | None:
    """Among a group's members so far, the one of this name, if the person has no better id."""
    same = (each for each in members if each.name == person.name)
    return next(same, None) if person.source == LOCAL else None


def _same_work(work: Work, slots: list[Slot]) -> list[Slot]:
    """A row keeps its id when Gradescope gives a resubmission another."""
    attempt = work.lms_ids.get("gradescope")
    return [
        s for s in slots if not attempt or s.lms_ids.get("gradescope", attempt) == attempt
    ] or slots


def _names_its_people(work: Work) -> bool:
    return bool(work.partners) or ("gradescope" in work.lms_ids and any(work.people[0][:3]))
