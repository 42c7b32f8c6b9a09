"""Exporting a course, to the disk or as a download."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast, get_args
from urllib.parse import urlsplit

from metalearn._io.atomic import write_atomically
from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError, NotFoundError
from metalearn.feedback.exporters import FORMATS
from metalearn.feedback.exporters.contents import Contents, Format, Made, Question, Scale, Template
from metalearn.feedback.exporters.files import zip_file
from metalearn.feedback.exporters.grades import graded_question
from metalearn.feedback.exporters.lms.templates import MAX_TEMPLATE_BYTES
from metalearn.feedback.records.feedback import Feedback
from metalearn.feedback.records.gradebooks import DEFERRED, Gradebook
from metalearn.feedback.records.uploads import Student
from metalearn.feedback.store import gradebook, intake, releases, rubrics, students
from metalearn.feedback.workflow import Course, PathLike, opened
from metalearn.feedback.workflow.outputs import output_file, output_folder, replace_folder
from metalearn.feedback.workflow.release.snapshots import Snapshots

if TYPE_CHECKING:
    from metalearn.feedback.workflow.models import ModelSource


class Exported(NamedTuple):
    """What a file holds, and the `warnings` to read before it is used: who lacks a score, say."""

    summary: str
    warnings: tuple[str, ...]


class _OutdatedError(ConflictError):
    """The model's decisions on a question are older than a label, an import or an edit."""

    def __init__(self, question_id: str) -> None:
        self.question_id = question_id
        super().__init__(
            f"{question_id!r} has changed since the model decided its answers. Try again when the "
            "model has caught up, or release the question first."
        )


class Order(NamedTuple):
    """What to export. The fields are as `export`'s arguments, and no `questions` means all."""

    format: str
    questions: Sequence[str] = ()
    template: Template | None = None
    column: str | None = None
    base_url: str | None = None
    scale: str | None = None
    overwrite_comments: bool = False


def export(
    course: Course | PathLike,
    output: PathLike,
    *,
    format: str = "csv",
    base_url: str | None = None,
    template: PathLike | None = None,
    question: str | Sequence[str] | None = None,
    column: str | None = None,
    encoding: str | None = None,
    scale: Scale | None = None,
    overwrite_comments: bool = False,
    model: "ModelSource" = None,
    progress: bool = False,
) -> Exported:
    """Writes the scores, the decisions or the students' feedback. See exporting.md for each format.

    A released question is written as its students see it. Any other is written as a release would
    show it, so its predictions are first brought up to date if they are not.

    A new file or folder is its owner's alone, and one that is replaced keeps its mode.

    Args:
        course: The course, or its folder.
        output: A folder for "gradescope" and "pages", and a file for the others.
        format: "csv" has every decision, and "gradebook" a row for each student. "canvas",
            "moodle", "brightspace" and "blackboard" are the grades for that LMS, and
            "canvas-feedback" and "moodle-feedback" zips of the students' pages. "autograder" is a
            zip for Gradescope, and "gradescope" a results.json for each student. "links" has each
            student's private link, and "pages" a self-contained file for each.
        base_url: Where students reach the server. "links" needs it.
        template: The gradebook or worksheet that was downloaded from the LMS.
        question: One question or several. By default, all.
        column: The template's column for the questions' total. By default, each question goes to
            the column that has its title.
        encoding: The template's, if it was saved in another than the LMS wrote.
        scale: For a column with another maximum than the scores: "rescale" them, or "keep" them.
        overwrite_comments: Whether to send remarks to Moodle even where that erases the links,
            pictures and recordings of the comments that it has.
        model: As in `predict`.
        progress: As in `predict`.

    Raises:
        InputError: If the output is part of a course or was one of its inputs, or if an LMS would
            get no score, one on another scale, or one that you have changed since the release.
        OSError: If the course's database is damaged.
    """
    questions = [question] if isinstance(question, str) else question or ()
    base_url, folder = checked_base_url(base_url), _format(format).folder
    order = Order(format, questions, None, column, base_url, scale, overwrite_comments)
    if template is not None:
        with Path(template).expanduser().open("rb") as file:
            given = Template(Path(template).name, file.read(MAX_TEMPLATE_BYTES + 1), encoding)
        order = order._replace(template=given)
    with opened(course) as course:
        if folder:
            path = output_folder(output, folder)
        else:
            path = output_file(output, template, course.setting("model"))
        if path.exists() and course.is_input(path):
            raise InputError(
                f"The output would overwrite {output}, which you imported. Name another."
            )
        predicted = set()
        while True:
            try:
                return _write(course, order, path)
            except _OutdatedError as outdated:  # Only the format knows which questions it reads.
                if outdated.question_id in predicted:  # Someone is still grading it.
                    raise
                predicted.add(outdated.question_id)
                model = _predict(course, outdated.question_id, model, progress)


def download(course: Course, order: Order, *, with_content: bool = True) -> tuple[bytes, Exported]:
    """A file, or a folder as a zip. The report alone is quicker, since no page is rendered."""
    with course.reading():
        made = _make(course, order)
        return _as_file(made) if with_content else b"", Exported(made.summary, tuple(made.warnings))


def format_of(name: str) -> str:
    """The format whose download is called `name`."""
    if not (format := next((key for key, each in FORMATS.items() if each.download == name), "")):
        raise NotFoundError(f"There is no file {name!r} to download")
    return format


def checked_base_url(base_url: str | None) -> str | None:
    """`base_url` without its final slash."""
    if base_url is None:
        return None
    try:
        parts = urlsplit(base_url)
        valid = parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not (valid and re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~-]+)*/?", base_url)):
        raise InputError(
            "The base_url must be like https://example.edu or https://example.edu/feedback, "
            f"not {base_url!r}"
        )
    return base_url.rstrip("/")


def _write(course: Course, order: Order, path: Path) -> Exported:
    with course.reading():
        made = _make(course, order)
        if FORMATS[order.format].folder and not isinstance(made.content, bytes):
            replace_folder(path, made.content)
        else:
            write_atomically(path, _as_file(made), private=True)
    return Exported(made.summary, tuple(made.warnings))


def _predict(
    course: Course, question_id: str, model: "ModelSource", progress: bool
) -> "ModelSource":
    """Returns the loaded model. Its libraries take seconds to load, and few exports need them."""
    from metalearn.feedback.workflow import models, predicting

    loaded = models.load_model(course, model, progress=progress)
    predicting.predict(course, question=question_id, model=loaded)
    return loaded


def _format(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"There is no format {name!r}. Choose from: {', '.join(FORMATS)}")
    return FORMATS[name]


def _as_file(made: Made) -> bytes:
    return made.content if isinstance(made.content, bytes) else zip_file(made.content)


def _make(course: Course, order: Order) -> Made:
    format = _format(order.format)
    if order.template and not format.template:
        takers = ", ".join(key for key, each in FORMATS.items() if each.template)
        raise InputError(f"The format {order.format!r} takes no template. These do: {takers}")
    if order.column and format.template != "needed":
        raise InputError(f"The format {order.format!r} has no column to name")
    if order.scale not in (None, *get_args(Scale)):
        raise InputError(f"The scale must be 'rescale' or 'keep', not {order.scale!r}")
    if order.scale and format.template != "needed":
        raise InputError(f"The format {order.format!r} has no column, and so no scale to choose")
    if order.overwrite_comments and order.format != "moodle":
        raise InputError(f"The format {order.format!r} overwrites no comments. Only 'moodle' can.")
    course.check_whole()
    if format.needs_release and not releases.any_released(course):
        raise InputError("No feedback is released yet")
    return format.make(_contents(course, order))


def _contents(course: Course, order: Order) -> Contents:
    named = [rubrics.read_rubric(course, key).question_id for key in dict.fromkeys(order.questions)]
    question_ids = named or rubrics.question_ids(course)
    people = {each.student_id: each for each in students.read_students(course)}
    readers = releases.released_students(course)

    def feedback_of(student: Student) -> list[Feedback]:
        _, works = releases.student_feedback(course, student.token)
        return [work for work in works if work.question_id in question_ids]

    return Contents(
        question_ids=question_ids,
        chosen=bool(named),
        question=functools.cache(functools.partial(_question, course, people)),
        people=people,
        released_students=[each for each in readers if not named or feedback_of(each)],
        feedback_of=feedback_of,
        base_url=order.base_url,
        template=order.template,
        column=order.column,
        scale=cast(Scale | None, order.scale),
        overwrite_comments=order.overwrite_comments,
    )


def _question(course: Course, people: dict[str, Student], question_id: str) -> Question:
    book = gradebook.read_gradebook(course, question_id)
    pages = Snapshots(course, book)
    if not any(pages.shown) and _is_outdated(book):
        raise _OutdatedError(question_id)
    return graded_question(
        book,
        people,
        {slot.key: slot.lms_ids for slot in intake.read_slots(course, question_id)},
        shown=[each.content if each else None for each in pages.shown],
        drafts=[pages.content(row) for row in range(len(book.keys))],
    )


def _is_outdated(book: Gradebook) -> bool:
    """Whether the model has decided something that it might now decide otherwise."""
    return not book.current and bool((book.decision[book.left_to_model] != DEFERRED).any())
