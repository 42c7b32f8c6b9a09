"""What a file's people make of a course's students. It is worked out in memory, and saved after."""

import collections
import copy
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.records import matching
from metalearn.feedback.records.matching import GUESSED, LOCAL, STATED, Identity, Match, differ
from metalearn.feedback.records.names import may_be_one
from metalearn.feedback.workflow.intake import numbering

_SHOWN = 10


class Claim(NamedTuple):
    """A person in a file, whose `student_id` is never empty.

    Attributes:
        owner: The student of the submission with this id, if the question has one.
        reassigns: Whether the file is the authority on whose a submission is.
        rivals: Those who cannot be this person by their name alone.
    """

    person: Identity
    owner: Identity | None = None
    reassigns: bool = False
    rivals: Collection[Identity] = ()


class Roll:
    """A course's students during one import.

    Args:
        known: The students so far.
        questions: By student's id, the questions that they have work for.
        trusting: Whether a clash is taken as a correction.
        ids: One of `numbering.ANSWERS`, or "" to ask.
    """

    def __init__(
        self,
        known: Sequence[Identity],
        questions: Mapping[str, set[str]],
        trusting: bool = False,
        ids: str = "",
    ) -> None:
        self.by_id = {each.student_id: each for each in known}
        self.questions = collections.defaultdict(
            set, {self.by_id[k]: questions[k] for k in questions}
        )
        self.trusting, self.ids = trusting, ids
        self.stored = {each: each.student_id for each in known}  # The ids in the database.
        self.changed: dict[Identity, None] = {}
        self.doubts: list[str] = []  # The numbers that may be rows', and not students'.
        self._matcher = matching.Matcher(known)
        self._clashes: list[str] = []
        self._changes: dict[str, list[str]] = collections.defaultdict(list)

    def identify(self, claims: Sequence[Claim]) -> list[Identity]:
        """Each claim's student, who is added or brought up to date. The claims are one file's."""
        people = [claim.person for claim in claims]
        numbered = numbering.numbered(people) | numbering.numbered(self.by_id.values())
        students = [
            self._settle(claim.person, self._candidates(claim, match, numbered))
            for claim, match in zip(claims, self._matcher.match(people), strict=True)
        ]
        return [each.present for each in students]

    def merge(self, gone: Identity, kept: Identity) -> None:
        self._changes["Students who are now one"].append(f"{gone} and {kept}")
        del self.by_id[gone.student_id]
        gone.successor, self.changed[gone] = kept, None
        kept.name, kept.email = kept.name or gone.name, kept.email or gone.email
        kept.groups, kept.on_roster = gone.groups | kept.groups, kept.on_roster or gone.on_roster
        kept.aliases |= gone.aliases | _former(gone)
        self.questions[kept] |= self.questions[gone]
        self._note(kept)

    def take_changes(self) -> dict[str, list[str]]:
        """What has changed since the last call. Raises if there was a clash or a doubt."""
        if clashes := list(dict.fromkeys(self._clashes)):
            more = f"; and {len(clashes) - _SHOWN:,} more" * (len(clashes) > _SHOWN)
            raise InputError(
                f"The file and the course disagree on who a student is: "
                f"{'; '.join(clashes[:_SHOWN])}{more}. If they are different people, give each an "
                "id of their own, or if the ids only number the rows, import with --ids=rows. If "
                "the file corrects the course, import it with --same_students."
            )
        if self.doubts:
            raise numbering.question(self.doubts)
        changes, self._changes = self._changes, collections.defaultdict(list)
        return dict(changes)

    def _candidates(self, claim: Claim, match: Match, numbered: set[Identity]) -> list[Identity]:
        """The students that the rules found, as far as the rest of the course lets them stand."""
        person, found, named = claim.person, [], []
        for student, rule in match.found.items():
            if rule is matching.NAME:
                named.append(student)
            elif rule is matching.EMAIL:  # A correction is of one student, and never joins two.
                found += [student] * (not self.trusting or may_be_one(student.name, person.name))
            elif rule is matching.NUMBER or self._is_meant(claim, student, numbered):
                found.append(student)
        if claim.owner:
            found = self._with_owner(claim, claim.owner.present, found)
        if not found and match.ambiguous:
            self._changes["Kept apart from a student of the same name"].append(str(person))
        if not named or (found and person.source == LOCAL):
            return found
        taken = set().union(*(self.questions[each] for each in found))
        return found + [s for s in named if s not in claim.rivals and not taken & self.questions[s]]

    def _is_meant(self, claim: Claim, student: Identity, numbered: set[Identity]) -> bool:
        """Whether an id in common makes two people one. A row's number does not."""
        person = claim.person
        if self.ids == numbering.STUDENTS or not (person in numbered or student in numbered):
            return True
        if student is claim.owner or numbering.confirms(person, student):
            return True
        if self.ids == numbering.ROWS:
            if student in numbered:
                student.source, self.changed[student] = LOCAL, None
            return False
        self.doubts += [student.student_id] * (not differ(person, student))
        return True

    def _with_owner(self, claim: Claim, owner: Identity, found: list[Identity]) -> list[Identity]:
        person = claim.person
        if owner in found:
            return found
        if person.source < STATED and not (claim.reassigns and differ(person, owner)):
            email = person.email.casefold()
            return [owner, *(each for each in found if email and each.email.casefold() == email)]
        if owner.source == STATED or differ(person, owner):
            if not (claim.reassigns or self.trusting):
                self._clashes.append(f"the work of {owner} is given to {person}")
            return found
        if claim.reassigns and owner.source > LOCAL and "," in owner.student_id + owner.name:
            return found  # A stored course may have a group as one student.
        # A bare id need not mean one person in two questions.
        is_one = owner.name or owner.email or len(self.questions[owner]) < 2
        return [*found, owner] if is_one else found

    def _settle(self, person: Identity, found: list[Identity]) -> Identity:
        if not found:
            return self._add(person)
        kept, *others = sorted(dict.fromkeys(found), key=lambda each: -each.source)
        for student in (kept, *others):
            if not self.trusting and _contradicts(person, student):
                self._clashes.append(f"{person} is {student} in the course")
        for other in others:
            if other.source == STATED and other.student_id not in person.ids_in("login"):
                self._clashes.append(f"{person} fits {kept} and {other}")
            elif not self._clashes:
                self.merge(other, kept)
        self._update(kept, person)
        return kept

    def _add(self, person: Identity) -> Identity:
        student = copy.copy(person)
        if student.source > LOCAL:
            self._make_way(student.student_id)
        student.student_id = self._free(student.student_id)
        self._changes["New students"].append(str(student))
        self._note(student)
        return student

    def _update(self, student: Identity, person: Identity) -> None:
        before, shown = _details(student), str(student)
        leads = person.on_roster or (
            person.source > LOCAL and (self.trusting or not student.on_roster)
        )
        first, second = (person, student) if leads else (student, person)
        student.name, student.email = first.name or second.name, first.email or second.email
        student.groups = student.groups | person.groups
        student.aliases = student.aliases | person.aliases
        student.on_roster |= person.on_roster
        key = person.student_id
        is_alias = key.casefold() in map(str.casefold, student.ids_in("canvas", "login"))
        is_better = person.source > student.source and not is_alias
        if is_better or (person.on_roster and person.source >= student.source):
            if student.student_id != key and not self._clashes and self._make_way(key):
                student.aliases |= _former(student)
                self._rename(student, key)
            student.source = person.source
        if _details(student) != before:
            self._note(student)
            change = shown if str(student) == shown else f"{shown} is now {student}"
            self._changes["Students with new details"].append(change)

    def _make_way(self, key: str) -> bool:
        """Whether the id is free, once any student for whom it only stood in has another."""
        if (holder := self.by_id.get(key)) and holder.source == LOCAL:
            self._rename(holder, self._free(key))
        return key not in self.by_id

    def _rename(self, student: Identity, key: str) -> None:
        del self.by_id[student.student_id]
        student.student_id = key
        self._note(student)

    def _free(self, key: str) -> str:
        if key not in self.by_id:
            return key
        return next(k for n in itertools.count(2) if (k := f"{key}-{n}") not in self.by_id)

    def _note(self, student: Identity) -> None:
        self.by_id[student.student_id], self.changed[student] = student, None
        self._matcher.add(student)


def _contradicts(person: Identity, student: Identity) -> bool:
    """Whether the two have names, emails or schools' ids that cannot be one person's."""
    if person.source == student.source == STATED:
        theirs = {person.student_id, *person.ids_in("login", "former")}
        is_linked = any(alias == person.student_id for _, alias in student.aliases)
        if not is_linked and theirs.isdisjoint([student.student_id, *matching.school_id(student)]):
            return True
    if not differ(person, student):
        return False
    # An LMS's number is proof, and the name beside it may be a group's.
    numbers = (system for system, _ in person.aliases & student.aliases)
    return LOCAL not in (person.source, student.source) or set(matching.SITES).isdisjoint(numbers)


def _details(student: Identity) -> tuple:
    said = student.student_id, student.name, student.email
    return *said, student.source, student.on_roster, student.groups, set(student.aliases)


def _former(student: Identity) -> set[tuple[str, str]]:
    return {("former", student.student_id)} if student.source >= GUESSED else set()
