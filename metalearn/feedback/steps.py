"""The command's steps, from files to files."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from metalearn.feedback import exports
from metalearn.feedback.course import Course, PathLike, opened
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.importers import read_uploads
from metalearn.feedback.intake import Imported, add_uploads
from metalearn.feedback.predictions import Model, load_model, predict_question
from metalearn.feedback.records import Upload
from metalearn.feedback.releases import (
    Released,
    check_releasable,
    release_question,
    withdraw_question,
)
from metalearn.feedback.rubrics import check_target, edit_rubric, question_ids, read_rubric
from metalearn.feedback.students import released_students
from metalearn.feedback.training import meta_train
from metalearn.training.storage import write_atomically

EXPORT_FORMATS = "csv", "gradescope", "links", "pages"


def grade(
    sheet: PathLike,
    output: PathLike,
    *,
    question: str | None = None,
    prompt: str | None = None,
    options: Sequence[str] | None = None,
    language: str | None = None,
    encoding: str = "utf-8-sig",
    model: PathLike | None = None,
    target_precision: float = 0.9,
    cache_dir: PathLike | None = None,
    progress: bool = False,
) -> list[Gradebook]:
    """Takes a half-graded sheet to a CSV with a decision for each submission and option.

    Arguments are as in `import_work` and `predict`. With `progress`, it also prints what it read.
    Nothing but `output` is kept, and the embeddings if there is a `cache_dir`.
    """
    check_target(target_precision)
    output = _output_file(output)
    if output.exists() and output.samefile(Path(sheet).expanduser()):
        raise ValueError(f"The output would overwrite {sheet}. Give it another name.")
    uploads = _read(sheet, question, prompt, options, language, encoding)
    for upload in uploads:
        if all(work.text is None for work in upload.work):
            raise ValueError(f"{sheet} has no `text` or `code` column, so there is nothing to read")
        if not any(work.marks for work in upload.work) and len(uploads) == 1:
            raise ValueError(
                f"{sheet} has no marks to learn from. Give each rubric option a column, and fill "
                "it with yes or no for a few dozen submissions."
            )
    with tempfile.TemporaryDirectory() as folder, Course(folder, create=True) as course:
        if cache_dir:
            course.cache_dir = Path(cache_dir).expanduser()
        for imported in _store(course, uploads, sheet, prompt, language):
            if progress:
                print(imported, flush=True)
        books = predict(course, model=model, target_precision=target_precision, progress=progress)
        export(course, output)
    return books


def import_work(
    course: Course | PathLike,
    path: PathLike,
    *,
    question: str | None = None,
    prompt: str | None = None,
    options: Sequence[str] | None = None,
    language: str | None = None,
    encoding: str = "utf-8-sig",
) -> list[Imported]:
    """Adds a file or folder to a course, which is made if need be. A failure changes nothing.

    Args:
        course: The course, or its folder.
        path: In any of the forms of docs/importing.md. Importing it again is safe.
        question: The question's id, or the one to take from a file of several.
        prompt: What the students were asked.
        options: The columns of a sheet that are rubric options. By default, those with marks.
        language: "python" and "c" are parsed, and any other is prose. By default it is guessed.
        encoding: That of a CSV file.
    """
    uploads = _read(path, question, prompt, options, language, encoding)
    with opened(course, create=True) as store:
        return _store(store, uploads, path, prompt, language)


def predict(
    course: Course | PathLike,
    *,
    question: str | None = None,
    model: Model = None,
    target_precision: float | None = None,
    progress: bool = False,
) -> list[Gradebook]:
    """Fits the labels, and decides or defers the rest. The course keeps `model` and the target.

    Args:
        course: The course, or its folder.
        question: By default, all.
        model: What `train` wrote, or a RoBERTa's hub name or folder. What `load_model` returned
            makes a second call quick.
        target_precision: That share of the model's yes decisions is to be right, and at most the
            remaining share of the true options is to be decided no. It starts at 0.9.
        progress: Whether to show a progress bar.
    """
    if target_precision is not None:
        check_target(target_precision)
    with opened(course) as store, one_blas_thread():
        keys = _chosen(store, question)
        grader = load_model(store, model, progress=progress)
        for key in keys:
            edit_rubric(store, key, target_precision=target_precision)
        return [predict_question(store, key, grader) for key in keys]


def release(
    course: Course | PathLike,
    *,
    question: str | None = None,
    model: Model = None,
    progress: bool = False,
) -> list[Released]:
    """Brings the predictions up to date, and shows students the feedback in place of any earlier.

    Arguments are as in `predict`.

    Raises:
        ValueError: If a rubric is empty, or a trial's human answers are not all graded. Then no
            question is released.
    """
    with opened(course) as store, one_blas_thread():
        keys = _chosen(store, question)
        for key in keys:
            check_releasable(store, read_gradebook(store, key))
        grader = load_model(store, model, progress=progress)
        return [release_question(store, key, grader) for key in keys]


def withdraw(course: Course | PathLike, *, question: str | None = None) -> None:
    """Hides the feedback on a question, or on all, again. The students' responses are kept."""
    with opened(course) as store, store.writing():
        for key in _chosen(store, question):
            withdraw_question(store, key)


def export(
    course: Course | PathLike, output: PathLike, *, format: str = "csv", base_url: str | None = None
) -> None:
    """Writes the human labels over the latest predictions, or what was released.

    Args:
        course: The course, or its folder.
        output: A file for "csv" and "links", and a folder for the others.
        format: "csv" has every decision, "gradescope" a results.json for each student, "links"
            each student's private link, and "pages" a self-contained file for each.
        base_url: Where students reach the server. "links" needs it.
    """
    if format not in EXPORT_FORMATS:
        raise ValueError(f"There is no format {format!r}. Choose from: {', '.join(EXPORT_FORMATS)}")
    base_url = exports.checked_base_url(base_url)
    with opened(course) as store, store.reading():
        if format in ("links", "pages") and not released_students(store):
            raise ValueError("No feedback is released yet")
        if format == "csv":
            write_atomically(_output_file(output), exports.decisions_csv(store))
        elif format == "gradescope":
            exports.write_files(output, exports.gradescope_files(store))
        elif format == "pages":
            from metalearn.feedback.web.offline import student_files

            exports.write_files(output, student_files(store, base_url))
        elif base_url:
            write_atomically(_output_file(output), exports.links_csv(store, base_url))
        else:
            raise ValueError("Links need the base_url at which students reach the server")


def train(
    courses: Sequence[Course | PathLike],
    output: PathLike,
    *,
    model: PathLike | None = None,
    steps: int = 1000,
    progress: bool = False,
) -> None:
    """Meta-trains on the human labels of finished courses, and writes a model for `predict`.

    Args:
        courses: They are not changed, except that the first keeps the embeddings.
        output: The model's file. It holds no student's text.
        model: What to start from, as in `predict`. By default, the first course's.
        steps: Updates, of 16 tasks each.
        progress: Whether to show progress bars.
    """
    if not courses or steps < 1:
        raise ValueError("Training needs at least one course and one step")
    output = _output_file(output)
    with contextlib.ExitStack() as stack:
        stores = [stack.enter_context(opened(course)) for course in courses]
        start = load_model(stores[0], model, keep=False, progress=progress)
        meta_train(stores, start, output, steps=steps, progress=progress)


def one_blas_thread() -> contextlib.AbstractContextManager:
    """A refit's matrices are small, and on a busy machine more threads make it ten times slower."""
    return threadpool_limits(1, "blas")


def _chosen(course: Course, question: str | None) -> list[str]:
    return [read_rubric(course, question).question_id] if question else question_ids(course)


def _read(
    path: PathLike,
    question: str | None,
    prompt: str | None,
    options: Sequence[str] | None,
    language: str | None,
    encoding: str,
) -> list[Upload]:
    uploads = read_uploads(
        path, question=question, options=options, language=language, encoding=encoding
    )
    if prompt and len(uploads) > 1:
        raise ValueError(f"{path} has {len(uploads)} questions. Say which one the prompt is for.")
    return uploads


def _store(
    course: Course, uploads: list[Upload], path: PathLike, prompt: str | None, language: str | None
) -> list[Imported]:
    with course.writing():
        imported = add_uploads(course, uploads, f"import of {Path(path).name}")
        for upload in uploads:
            edit_rubric(course, upload.question_id, prompt=prompt, language=language)
    return imported


def _output_file(output: PathLike) -> Path:
    """Refuses a path that cannot be written, before the long work."""
    if (path := Path(output).expanduser()).is_dir():
        raise IsADirectoryError(f"The output {output} is a folder. Give a file's name.")
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise OSError(f"The output's folder {path.parent} is missing or cannot be written")
    return path
