"""Which of a course's students a file speaks of. docs/instructors/students.md has the rules."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from metalearn.feedback.records.names import may_be_one, spellings
from metalearn.feedback.records.uploads import IdSource, Person, Student

LOCAL, GUESSED, STATED = IdSource
SITES = "canvas", "brightspace"
"""The systems whose number for a student is the same in every assignment."""


@dataclasses.dataclass(eq=False, slots=True)
class Identity:
    """A person in a file, or a student of a course. `aliases` are (system, id) pairs."""

    student_id: str
    name: str = ""
    email: str = ""
    groups: dict[str, str] = dataclasses.field(default_factory=dict)
    source: IdSource = STATED
    on_roster: bool = False
    aliases: set[tuple[str, str]] = dataclasses.field(default_factory=set)
    successor: "Identity | None" = None

    @classmethod
    def of(cls, person: Person | Student, source: IdSource = STATED) -> "Identity":
        aliases = {
            (system, alias)
            for system, own in person.aliases.items()
            for alias in ([own] if isinstance(own, str) else own)
        }
        key, name, email = person[:3]
        return cls(key, name, email, dict(person.groups), source, False, aliases)

    @property
    def present(self) -> "Identity":
        """The record itself, or the one that it has been merged into."""
        return self.successor.present if self.successor else self

    def ids_in(self, *systems: str) -> list[str]:
        return [alias for system, alias in self.aliases if system in systems]

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.name, self.email)))
        return f"{self.student_id} ({details})" if details else self.student_id


Keys = Callable[[Identity], Collection[str]]


class Rule(NamedTuple):
    """A file's person is a course's student if one of `theirs` is one of `ours`, and it `holds`.

    Attributes:
        label: What a message calls it.
        holds: Takes the person, and then the student.
        fallback: Whether it counts only if no rule above it has found anybody.
        unique: Whether it counts only if nobody else, in the file or the course, has the key.
    """

    label: str
    theirs: Keys
    ours: Keys
    holds: Callable[[Identity, Identity], bool] = lambda person, student: True
    fallback: bool = False
    unique: bool = False


class Match(NamedTuple):
    """The students that a person is, each with the first rule that says so.

    Several are two records of one person, or else a contradiction. `ambiguous` is a `unique` rule
    that would have found one, but for somebody else with that key.
    """

    found: dict[Identity, Rule]
    ambiguous: Rule | None = None


def school_id(person: Identity) -> list[str]:
    """An LMS's own number only stands in for one. A course may have kept pandas's 1234.0."""
    key = person.student_id
    return [key.removesuffix(".0")] if key and person.source > LOCAL else []


def emails(person: Identity) -> list[str]:
    return [text.casefold() for text in (person.email, person.student_id) if _is_email(text)]


def differ(person: Identity, student: Identity) -> bool:
    """Whether their names or their emails cannot be one person's."""
    own = person.email.casefold(), student.email.casefold()
    two_emails = own[0] != own[1] and all(map(_is_email, own))
    return two_emails or not may_be_one(student.name, person.name)


def have_one_name(person: Identity, student: Identity) -> bool:
    return bool(person.name and student.name) and may_be_one(student.name, person.name)


def _is_email(text: str) -> bool:
    return "@" in text and "," not in text


def _numbers(person: Identity) -> list[str]:
    return [f"{system} {alias}" for system, alias in person.aliases if system in SITES]


def aliases_in(*systems: str) -> Keys:
    return lambda person: [a.casefold() for system, a in person.aliases if system in systems]


def _any_case(person: Identity) -> list[str]:
    return [person.student_id.casefold()] if person.source > LOCAL else []


def _names(person: Identity) -> frozenset[str]:
    return spellings(person.name)


def _is_called_so(person: Identity, student: Identity) -> bool:
    """A roster's ids are the school's, even if one is also somebody's number in Canvas."""
    return not person.on_roster or student.source == LOCAL


def _lacks_number(person: Identity, student: Identity) -> bool:
    return person.source == LOCAL and not student.ids_in("canvas")


def _was_numbered(person: Identity, student: Identity) -> bool:
    """Whether a sheet had called the student by their number in Canvas."""
    is_guess = student.source == GUESSED and not student.ids_in("canvas")
    return is_guess and have_one_name(person, student)


def _email_proves(person: Identity, student: Identity) -> bool:
    """Two submissions' ids with one email and no name may have a stand-in, such as the course's."""
    is_id = _is_email(person.student_id) or _is_email(student.student_id)
    both_guessed = person.source == student.source == GUESSED
    return not both_guessed or is_id or bool(person.name and student.name)


def _is_all_there_is(person: Identity, student: Identity) -> bool:
    """A name counts only where one side has no id but an LMS's, and nothing sets the two apart."""
    two_numbers = any(person.ids_in(site) and student.ids_in(site) for site in SITES)
    return LOCAL in (person.source, student.source) and not (two_numbers or differ(person, student))


NUMBER = Rule("the LMS's number", _numbers, _numbers)
ID = Rule("id", school_id, school_id)
LOGIN = Rule("login", aliases_in("login"), aliases_in("login"))
LOGIN_AS_ID = Rule("login", aliases_in("login", "former"), _any_case)
OTHER_ID = Rule(
    "another id", _any_case, aliases_in("former", "login", "canvas"), _is_called_so, True
)
NUMBER_AS_ID = Rule("Canvas's number", aliases_in("canvas"), school_id, _lacks_number, True)
NUMBER_AND_NAME = Rule("Canvas's number", aliases_in("canvas"), school_id, _was_numbered)
# Moodle's number is new for each assignment. Groups, and other sites, count from 1 too.
PARTICIPANT = Rule("Moodle's number", aliases_in("moodle"), aliases_in("moodle"), have_one_name)
EMAIL = Rule("email", emails, emails, _email_proves)
NAME = Rule("name", _names, _names, _is_all_there_is, unique=True)

RULES = (
    *(NUMBER, ID, LOGIN, LOGIN_AS_ID, OTHER_ID),
    *(NUMBER_AS_ID, NUMBER_AND_NAME, PARTICIPANT, EMAIL, NAME),
)


class Matcher:
    """Finds people among the `known` by the `rules`, in their order. It changes nobody.

    >>> known = [Identity("s01", "Ann Lee"), Identity("s02", "Bo Kim")]
    >>> (match,) = Matcher(known).match([Identity("7001", "Kim, Bo", source=LOCAL)])
    >>> [(student.student_id, rule.label) for student, rule in match.found.items()]
    [('s02', 'name')]
    """

    def __init__(self, known: Iterable[Identity], rules: Sequence[Rule] = RULES) -> None:
        self._known, self._rules = list(known), rules
        # An index is built when a rule first needs it, since most files use few of the rules.
        self._indexes: dict[Keys, dict[str, list[Identity]]] = collections.defaultdict(dict)
        self._indexed = collections.Counter[Keys]()

    def add(self, student: Identity) -> None:
        """Takes in a student who is new, or has new keys. It may be called during `match`."""
        self._known.append(student)

    def match(self, people: Sequence[Identity]) -> Iterator[Match]:
        """For each of one file's `people` in turn. Those with one `student_id` are one person."""
        shared: dict[Rule, set[str]] = {}
        for person in people:
            found: dict[Identity, Rule] = {}
            ambiguous = None
            for rule in self._rules:
                if (rule.fallback and found) or not (keys := rule.theirs(person)):
                    continue
                if not (same := [each for each in self._having(rule, keys) if each not in found]):
                    continue
                if not (fitting := [each for each in same if rule.holds(person, each)]):
                    continue
                if rule.unique and rule not in shared:
                    shared[rule] = _shared_keys(rule, people)
                if rule.unique and (len(same) > 1 or not shared[rule].isdisjoint(keys)):
                    ambiguous = rule
                else:
                    found |= dict.fromkeys(fitting, rule)
            yield Match(found, ambiguous)

    def _having(self, rule: Rule, keys: Collection[str]) -> dict[Identity, None]:
        index = self._indexes[rule.ours]
        for student in self._known[self._indexed[rule.ours] :]:
            for key in rule.ours(student):
                index.setdefault(key, []).append(student)
        self._indexed[rule.ours] = len(self._known)
        return {each.present: None for key in keys for each in index.get(key, ())}


def _shared_keys(rule: Rule, people: Sequence[Identity]) -> set[str]:
    holders = {(key, each.student_id or id(each)) for each in people for key in rule.theirs(each)}
    counts = collections.Counter(key for key, _ in holders)
    return {key for key, count in counts.items() if count > 1}
