"""What every exporter is given, and what it returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from metalearn.feedback.exporters.files import Files
from metalearn.feedback.records.feedback import Feedback, Page
from metalearn.feedback.records.gradebooks import Gradebook
from metalearn.feedback.records.uploads import Student

_SOME = 10  # How many names a warning gives where the course's own pages list them all.

Scale = Literal["rescale", "keep"]
"""What to do with scores that are out of another maximum than their column."""


class Grade(NamedTuple):
    """One submission's page: the one that is `released`, or else what a release would show."""

    page: Page
    released: bool
    lms_ids: Mapping[str, str]  # What the LMS calls this submission, by kind.
    record: Page  # `page`, but once its trial has ended, with what that hid. For no student.


class Question(NamedTuple):
    """One question's results.

    Attributes:
        book: For its ids and probabilities. Its decisions may be ahead of the pages.
        grades: One for each row of `book`.
        by_student: The grade that counts, for each student who has a submission.
        regraded: The students whose score the next release would change, with both.
        warnings: What to know before any file with these scores is used.
    """

    book: Gradebook
    grades: list[Grade]
    by_student: dict[str, Grade]
    regraded: list[str]
    warnings: list[str]

    @property
    def id(self) -> str:
        return self.book.rubric.question_id

    @property
    def has_points(self) -> bool:
        """False if the rubric gives feedback alone."""
        return any(grade.page.has_points for grade in self.grades)


class Template(NamedTuple):
    """A gradebook or worksheet that was downloaded from an LMS."""

    name: str
    content: bytes
    encoding: str | None = None


class Contents(NamedTuple):
    """One state of a course, and what was asked of it.

    Attributes:
        question_ids: The questions to export.
        chosen: Whether they were named, and are not just all that the course has.
        question: Reads one of them.
        people: Every student, by id.
        feedback_of: A student's released work on those questions.
        column: The template's column to fill.
        overwrite_comments: Whether Moodle's comments may lose their links and pictures.
    """

    question_ids: list[str]
    chosen: bool
    question: Callable[[str], Question]
    people: dict[str, Student]
    released_students: list[Student]
    feedback_of: Callable[[Student], list[Feedback]]
    base_url: str | None
    template: Template | None
    column: str | None
    scale: Scale | None
    overwrite_comments: bool

    def questions(self) -> list[Question]:
        return [self.question(key) for key in self.question_ids]

    def people_of(self, questions: Iterable[Question]) -> list[Student]:
        """The students who have a submission to any of `questions`."""
        working = {key for question in questions for key in question.by_student}
        return [person for key, person in self.people.items() if key in working]

    def link(self, student: Student) -> str:
        return f"{self.base_url}/s/{student.token}"


class Made(NamedTuple):
    """A file's content or a folder's files, a sentence on what it has, and what to know of it."""

    content: bytes | Files
    summary: str
    warnings: Sequence[str] = ()


class Folder(NamedTuple):
    """How an earlier export is known: each file's path fits `pattern`, and it holds `mark`."""

    pattern: str
    mark: bytes


class Format(NamedTuple):
    """A way to export.

    Attributes:
        download: The file's name in the web app, where a folder comes as a zip.
        folder: Given if its files are written to a folder, and not to a zip.
        template: "needed", "optional", or "" if it takes none.
    """

    make: Callable[[Contents], Made]
    download: str
    folder: Folder | None = None
    needs_release: bool = False
    template: str = ""


def naming(what: str, names: Iterable[object], *, in_full: bool = True) -> list[str]:
    """A warning that counts and lists `names`, or none if there are none.

    >>> naming("No email", ["s1", "s2"]), naming("No email", [])
    (['No email (2): s1; s2'], [])
    """
    names = list(names)
    shown = names if in_full else names[:_SOME]
    rest = f"; and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
    return [f"{what} ({len(names):,}): {'; '.join(map(str, shown))}{rest}"] if names else []
