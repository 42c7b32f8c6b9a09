"""What an imported file brought."""

import enum
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from metalearn._io.tables import Row, Table
from metalearn.feedback.records.rubrics import RubricOption


class IdSource(enum.IntEnum):
    """How far a student's id can be trusted to be the school's. The numbers are stored."""

    LOCAL = 0
    """It is an LMS's own number, which stands in until a better id is known."""
    GUESSED = 1
    """It is the id of a submission, such as a file's name."""
    STATED = 2
    """A roster or a column says that it is the student's."""


class Person(NamedTuple):
    """What a file says of one student. Any part may be empty."""

    student_id: str = ""
    name: str = ""
    email: str = ""
    groups: Mapping[str, str] = MappingProxyType({})  # Their other columns, by name.
    aliases: Mapping[str, str] = MappingProxyType({})  # As in `Student`, one of each.


class Original(NamedTuple):
    """A student's file that cannot be read as text. It can be fetched while its upload is open."""

    name: str
    digest: bytes
    content: Callable[[], bytes] | None  # None if it is too large, or is a link.


class Work(NamedTuple):
    """One submission as a file brought it."""

    submission_id: str
    text: str | None  # None if the file has only its marks, as Gradescope's evaluations do.
    student_id: str = ""  # If it is empty, the one that the course knows, or `submission_id`.
    name: str = ""
    email: str = ""
    marks: Mapping[str, bool] = MappingProxyType({})  # By option id, for those that were checked.
    groups: Mapping[str, str] = MappingProxyType({})  # The student's other columns, by name.
    notes: tuple[str, ...] = ()  # What the instructor should know, such as "several files".
    partners: tuple[Person, ...] = ()  # The other members, if it is a group's.
    lms_ids: Mapping[str, str] = MappingProxyType({})  # As in `store.intake.Slot`.
    originals: tuple[Original, ...] = ()
    adjustment: tuple[float, str] | None = None  # Points and a comment, if the form has them.
    score: float | None = None  # As the tool that wrote the file worked it out.
    whole: bytes = b""  # A digest of all the work, where `text` may not show all of it.

    @property
    def people(self) -> tuple[Person, ...]:
        return Person(self.student_id, self.name, self.email, self.groups), *self.partners


class Limits(NamedTuple):
    """The fields of `Rubric` that bound a score."""

    max_points: float | None = None
    floor: float | None = None
    ceiling: float | None = None


class Layout(NamedTuple):
    """Where a question stands in an instructor's own sheet, so that the sheet can be filled in."""

    table: Table
    rows: Mapping[str, Row]  # By submission's id.
    columns: Mapping[str, int]  # By option's id. The levels of a score share one.
    levels: Mapping[str, str]  # By option's id, how each level is written.


class Upload(NamedTuple):
    """One question's part of an imported file or folder."""

    question_id: str
    work: tuple[Work, ...]
    options: tuple[RubricOption, ...] = ()
    prompt: str = ""
    language: str = ""  # Such as "python", in lower case, or empty if there is no text.
    base_points: float | None = None  # The score before any option's points, if the file has it.
    notes: tuple[str, ...] = ()  # Sentences on what was taken and what was left out.
    limits: Limits | None = None  # Given if the file has a whole rubric that explains its scores.
    unconfirmed: frozenset[str] = frozenset()  # The options that nobody has said are options.
    points: Mapping[str, float] = MappingProxyType({})  # By option's id, as the instructor said.
    max_points: float | None = None  # What a column of scores says that they are out of.
    layout: Layout | None = None


class Known(NamedTuple):
    """The ids and names in a course, which settle a file name that can be read in two ways."""

    ids: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    logins: frozenset[str] = frozenset()  # In lower case.


class Student(NamedTuple):
    """A student with all that imports have said of them.

    Attributes:
        token: The secret in their link.
        aliases: Their other ids, by system: "canvas" and "brightspace" (their user ids), "moodle"
            (a participant's number for each assignment), "login" (a user name), and "former"
            (earlier ids here).
        groups: Their other columns, such as a section, by name.
        on_roster: Whether an imported roster lists them.
    """

    student_id: str
    name: str
    email: str
    token: str
    aliases: Mapping[str, tuple[str, ...]]
    groups: Mapping[str, str]
    on_roster: bool

    def __str__(self) -> str:
        named = self.name and self.name != self.student_id
        return f"{self.name} ({self.student_id})" if named else self.student_id


class TestResult(NamedTuple):
    """An autograder's verdict on one test of one submission."""

    name: str
    passed: bool | None  # None if it was skipped, or is only a number.
    score: float | None = None
    output: str = ""


TestResult.__test__ = False  # type: ignore[attr-defined]  # It is no class of pytest's tests.


class Results(NamedTuple):
    """What one tool said of one submission.

    Attributes:
        place: The file or row, for messages.
        ids: What the file says of whose they are, the surest first.
        path: Without `ids`, the file's folders and name, of which one is the submission's.
        of_student: Whether the file says that the first of `ids` is a student's.
    """

    place: str
    tool: str
    tests: tuple[TestResult, ...]
    ids: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    of_student: bool = False
