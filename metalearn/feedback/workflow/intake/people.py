"""Which of a course's students a file speaks of. docs/instructors/students.md has the rules."""

import collections
import itertools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.records.names import may_be_one, spellings
from metalearn.feedback.records.uploads import IdSource, Person
from metalearn.feedback.store import students
from metalearn.feedback.store.students import Identity
from metalearn.feedback.workflow import Course

LOCAL, GUESSED, STATED = IdSource
_CLASHES_SHOWN = 10


class Claim(NamedTuple):
    """A person in a file, whose `student_id` is never empty.

    Attributes:
        has_namesake: Whether the file has another person of this name.
        reassigns: Whether the file is the authority on whose a submission is.
    """

    person: Person
    source: IdSource
    has_namesake: bool = False
    reassigns: bool = False
    on_roster: bool = False


def with_namesakes(claims: list[Claim]) -> list[Claim]:
    ids = collections.defaultdict(set)
    keys = [min(spellings(claim.person.name), default="") for claim in claims]
    for key, claim in zip(keys, claims, strict=True):
        ids[key].add(claim.person.student_id)
    return [
        claim._replace(has_namesake=True) if key and len(ids[key]) > 1 else claim
        for key, claim in zip(keys, claims, strict=True)
    ]


class Directory:
    """A course's students during one import. With `trusting`, a clash is taken as a correction."""

    def __init__(self, course: Course, trusting: bool = False) -> None:
        self.course, self.trusting = course, trusting
        self.by_id: dict[str, Identity] = {}
        self._index: dict[tuple[str, str], list[Identity]] = collections.defaultdict(list)
        self._unsaved: dict[Identity, None] = {}
        self._clashes: list[str] = []
        self._changes: dict[str, list[str]] = collections.defaultdict(list)
        for identity in students.read_identities(course):
            self._list(identity)

    def identify(
        self, claim: Claim, owner: Identity | None = None, rivals: Collection[Identity] = ()
    ) -> Identity:
        """The claim's student, who is added or brought up to date.

        Args:
            claim: What the file says.
            owner: The student of the submission with this id, if the question has one.
            rivals: Those who cannot be the same person by their name alone.
        """
        found = self._by_keys(claim)
        if owner:
            found = self._with_owner(claim, owner.present, found)
        if not (found and claim.source == LOCAL):
            found += self._by_name(claim, found, rivals)
        if not found:
            return self._add(claim)
        kept, *others = sorted(dict.fromkeys(found), key=lambda each: -each.source)
        for other in (kept, *others):
            self._check(claim, other)
        for other in others:
            if other.source == STATED and ("login", other.student_id) not in _aliases(claim):
                self._clashes.append(
                    f"{_shown(claim.person)} fits {_shown(kept)} and {_shown(other)}"
                )
            elif not self._clashes:
                self.merge(other, kept)
        self._update(kept, claim)
        return kept

    def merge(self, gone: Identity, kept: Identity) -> None:
        self._changes["Students who are now one"].append(f"{_shown(gone)} and {_shown(kept)}")
        self._save()
        students.absorb(self.course, gone.student_id, kept.student_id)
        del self.by_id[gone.student_id]
        gone.successor = kept
        kept.name, kept.email = kept.name or gone.name, kept.email or gone.email
        kept.groups, kept.on_roster = gone.groups | kept.groups, kept.on_roster or gone.on_roster
        kept.aliases |= gone.aliases | _former(gone)
        self._changed(kept)

    def finish(self) -> dict[str, list[str]]:
        """Saves, and returns what has changed since the last call. Raises if there was a clash."""
        if clashes := list(dict.fromkeys(self._clashes)):
            more = f"; and {len(clashes) - _CLASHES_SHOWN:,} more" * (len(clashes) > _CLASHES_SHOWN)
            raise InputError(
                f"The file and the course disagree on who a student is: "
                f"{'; '.join(clashes[:_CLASHES_SHOWN])}{more}. If they are different people, give "
                "each an id of their own. If the file corrects the course, import it with "
                "--same_students."
            )
        self._save()
        changes, self._changes = self._changes, collections.defaultdict(list)
        return dict(changes)

    def having(self, kind: str, value: str) -> list[Identity]:
        """The students with this "name", "email", or id in the system `kind`."""
        listed = self._index.get((kind, value))
        return list(dict.fromkeys(each.present for each in listed)) if listed else []

    def _by_keys(self, claim: Claim) -> list[Identity]:
        person, found = claim.person, []
        for system, alias in person.aliases.items():
            same = self.having(system, alias)
            if system == "moodle":  # Groups, and other sites, count from 1 too.
                same = [each for each in same if _have_one_name(each, person)]
            elif system != "canvas" or claim.on_roster:
                same += [e for e in [self.by_id.get(alias)] if e and _may_have_id(e, claim, system)]
            found += same
        if claim.source > LOCAL or ("canvas" in person.aliases and not found):
            found += self._by_id(claim)
        for email in filter(_is_email, (person.email, person.student_id)):
            same = self.having("email", email.casefold())
            if self.trusting:  # A correction is of one student, and never joins two.
                same = [each for each in same if may_be_one(each.name, person.name)]
            found += [each for each in same if each in found or _email_proves(claim, each)]
        return found

    def _by_id(self, claim: Claim) -> list[Identity]:
        person = claim.person
        if own := self.by_id.get(person.student_id) or self.by_id.get(f"{person.student_id}.0"):
            numbers = {alias for system, alias in own.aliases if system == "canvas"}
            if numbers and "canvas" in person.aliases:
                return []  # Canvas's numbers settle it, either way.
            if own.source > LOCAL or own.student_id in numbers or _have_one_name(own, person):
                return [own]
        kinds = ("former", "login", "canvas") if claim.source > LOCAL else ()
        known = (each for kind in kinds for each in self.having(kind, person.student_id))
        return list(itertools.islice(known, 1)) if not claim.on_roster else []

    def _with_owner(self, claim: Claim, owner: Identity, found: list[Identity]) -> list[Identity]:
        if owner in found:
            return found
        if claim.source < STATED and not (claim.reassigns and _differ(owner, claim.person)):
            email = claim.person.email.casefold()
            return [owner, *(each for each in found if email and each.email.casefold() == email)]
        if owner.source == STATED or _differ(owner, claim.person):
            if not (claim.reassigns or self.trusting):
                self._clashes.append(
                    f"the work of {_shown(owner)} is given to {_shown(claim.person)}"
                )
            return found
        if claim.reassigns and owner.source > LOCAL and "," in owner.student_id + owner.name:
            return found  # Version 1 kept a group as one student.
        # Bare ids, such as the rows' numbers, need not mean one person in two questions.
        is_one = owner.name or owner.email or len(self._questions(owner)) < 2
        return [*found, owner] if is_one else found

    def _by_name(
        self, claim: Claim, found: list[Identity], rivals: Collection[Identity]
    ) -> list[Identity]:
        """A name counts only where one side has no id but an LMS's, and only if it is unique."""
        person = claim.person
        if claim.source > LOCAL and ("source", "local") not in self._index:
            return []
        named = (each for form in spellings(person.name) for each in self.having("name", form))
        same = [each for each in dict.fromkeys(named) if each not in found]
        possible = [each for each in same if LOCAL in (each.source, claim.source)]
        if not possible or (len(same) == 1 and _is_another(same[0], claim, rivals)):
            return []
        if claim.has_namesake or len(same) > 1:
            if not found:
                self._changes["Kept apart from a student of the same name"].append(_shown(person))
            return []
        theirs = set(self._questions(same[0])) if found else set()
        return [] if any(theirs.intersection(self._questions(each)) for each in found) else same

    def _questions(self, identity: Identity) -> list[str]:
        return students.questions_of(self.course, identity.student_id)

    def _check(self, claim: Claim, identity: Identity) -> None:
        person = claim.person
        if self.trusting:
            return
        # Canvas's number is proof, and the name beside it may be a group's.
        is_proven = ("canvas", person.aliases.get("canvas")) in identity.aliases
        is_proven &= LOCAL in (claim.source, identity.source)
        ids = {("login", identity.student_id), ("former", identity.student_id)}
        linked = ids & _aliases(claim) or person.student_id in {a for _, a in identity.aliases}
        two_ids = claim.source == identity.source == STATED and not linked
        if (
            two_ids and identity.student_id not in (person.student_id, f"{person.student_id}.0")
        ) or (_differ(identity, person) and not is_proven):
            self._clashes.append(f"{_shown(person)} is {_shown(identity)} in the course")

    def _add(self, claim: Claim) -> Identity:
        person = claim.person
        key = person.student_id
        if key in self.by_id and claim.source > LOCAL and self.by_id[key].source == LOCAL:
            self._rename(self.by_id[key], self._free(key))
        identity = Identity(self._free(key), person.name, person.email, dict(person.groups))
        identity.source, identity.on_roster = claim.source, claim.on_roster
        identity.aliases = _aliases(claim)
        self._changes["New students"].append(_shown(identity))
        self._changed(identity)
        return identity

    def _update(self, identity: Identity, claim: Claim) -> None:
        person, before = claim.person, identity.state()
        shown = _shown(identity)
        leads = claim.on_roster or (
            claim.source > LOCAL and (self.trusting or not identity.on_roster)
        )
        identity.name = (person.name if leads else identity.name) or identity.name or person.name
        identity.email = (
            (person.email if leads else identity.email) or identity.email or person.email
        )
        identity.groups = identity.groups | dict(person.groups)
        identity.aliases = identity.aliases | _aliases(claim)
        identity.on_roster |= claim.on_roster
        is_own = (
            kind == "canvas" and alias == person.student_id for kind, alias in identity.aliases
        )
        if (claim.source > identity.source and not any(is_own)) or claim.on_roster:
            if identity.student_id != person.student_id and not self._clashes:
                self._take_id(identity, person.student_id)
            identity.source = max(claim.source, identity.source)
        if identity.state() != before:
            self._changed(identity)
            now = _shown(identity)
            heading = "Students with new details"
            self._changes[heading].append(now if now == shown else f"{shown} is now {now}")

    def _take_id(self, identity: Identity, key: str) -> None:
        if holder := self.by_id.get(key):
            if holder.source > LOCAL:
                return
            self._rename(holder, self._free(key))
        identity.aliases |= _former(identity)
        self._rename(identity, key)

    def _rename(self, identity: Identity, key: str) -> None:
        self._save()
        students.change_id(self.course, identity.student_id, key)
        self.by_id[key] = self.by_id.pop(identity.student_id)
        identity.student_id = key

    def _free(self, key: str) -> str:
        keys = itertools.chain([key], (f"{key}-{n}" for n in itertools.count(2)))
        return key if key not in self.by_id else next(k for k in keys if k not in self.by_id)

    def _changed(self, identity: Identity) -> None:
        self._unsaved[identity] = None
        self._list(identity)

    def _list(self, identity: Identity) -> None:
        self.by_id[identity.student_id] = identity
        emails = filter(_is_email, (identity.email, identity.student_id))
        keys = [*identity.aliases, *(("email", email.casefold()) for email in emails)]
        keys += [("name", form) for form in spellings(identity.name)]
        for key in keys + [("source", "local")] * (identity.source == LOCAL):
            self._index[key].append(identity)

    def _save(self) -> None:
        if self._unsaved:
            students.write_identities(self.course, list(self._unsaved))
            self._unsaved = {}


def members_by_group(identities: Iterable[Identity]) -> dict[str, list[Identity]]:
    """The students in each group or team of the roster, by `min(spellings(its name))`."""
    members: dict[str, dict[Identity, None]] = collections.defaultdict(dict)
    for identity in (each for each in identities if each.on_roster):
        for column, name in identity.groups.items():
            if column.casefold().startswith(("group", "team")) and (forms := spellings(name)):
                members[min(forms)][identity] = None
    return {name: list(own) for name, own in members.items()}


def _aliases(claim: Claim) -> set[tuple[str, str]]:
    return set(claim.person.aliases.items())


def _former(identity: Identity) -> set[tuple[str, str]]:
    return {("former", identity.student_id)} if identity.source > LOCAL else set()


def _is_email(text: str) -> bool:
    return "@" in text and "," not in text


def _differ(identity: Identity, person: Person) -> bool:
    emails = identity.email.casefold(), person.email.casefold()
    two_emails = all(map(_is_email, emails)) and emails[0] != emails[1]
    return two_emails or not may_be_one(identity.name, person.name)


def _have_one_name(identity: Identity, person: Person) -> bool:
    return bool(identity.name and person.name) and may_be_one(identity.name, person.name)


def _may_have_id(identity: Identity, claim: Claim, system: str) -> bool:
    """Whether a student whose id is the claim's id in another `system` is that person."""
    if system == "canvas" or identity.source == LOCAL:
        return identity.source < STATED and _have_one_name(identity, claim.person)
    return True


def _email_proves(claim: Claim, identity: Identity) -> bool:
    """Two submissions' ids with one email and no name may have a stand-in, such as the course's."""
    is_id = _is_email(claim.person.student_id) or _is_email(identity.student_id)
    both_guessed = claim.source == identity.source == GUESSED
    return not both_guessed or is_id or bool(identity.name and claim.person.name)


def _is_another(identity: Identity, claim: Claim, rivals: Collection[Identity]) -> bool:
    has_number = any(system == "canvas" for system, _ in identity.aliases)
    two_numbers = has_number and "canvas" in claim.person.aliases
    return two_numbers or identity in rivals or _differ(identity, claim.person)


def _shown(person: Person | Identity) -> str:
    details = ", ".join(filter(None, (person.name, person.email)))
    return f"{person.student_id} ({details})" if details else person.student_id
