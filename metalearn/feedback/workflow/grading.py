"""From a half-graded sheet to a graded one, with no course to keep."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from metalearn._io.atomic import write_atomically
from metalearn.errors import InputError
from metalearn.feedback.exporters.own_sheet import filled_csv, filled_workbook
from metalearn.feedback.importers import open_uploads
from metalearn.feedback.importers.columns import SheetChoices
from metalearn.feedback.records.gradebooks import Gradebook
from metalearn.feedback.records.uploads import Upload
from metalearn.feedback.workflow import Course, PathLike, exporting, rubrics
from metalearn.feedback.workflow.intake import numbering
from metalearn.feedback.workflow.intake.importing import Rules, import_uploads
from metalearn.feedback.workflow.outputs import output_file
from metalearn.feedback.workflow.predicting import predict

_WORKBOOKS = ".xlsx", ".xlsm"


def grade(
    sheet: PathLike,
    output: PathLike | None = None,
    *,
    filled: PathLike | None = None,
    question: str | None = None,
    prompt: str | None = None,
    options: Sequence[str] | None = None,
    id_column: str | None = None,
    text_column: str | None = None,
    score_column: str | None = None,
    comment_column: str | None = None,
    points: Mapping[str, float] | None = None,
    graded: int | str | None = None,
    language: str | None = None,
    encoding: str = "utf-8-sig",
    model: PathLike | None = None,
    max_wrong: float = 0.05,
    cache_dir: PathLike | None = None,
    progress: bool = False,
) -> list[Gradebook]:
    """Decides or defers the rows of a sheet that are not graded, and writes one file or both.

    Nothing else is kept, but for the embeddings if there is a `cache_dir`. The arguments that are
    not listed here are as in `import_work` and `predict`.

    Args:
        sheet: A CSV, TSV or xlsx file.
        output: A CSV with a decision for each submission and option.
        filled: A copy of the sheet, filled in, with who decided each row and the order in which to
            grade the rest. It can be graded further, and given as the next `sheet`.
        progress: Whether to print what was read, and show a progress bar.
    """
    rubrics.check_promise(max_wrong)
    if not (output or filled):
        raise InputError("Say where to write: --output for the decisions, --filled for your sheet")
    source = Path(sheet).expanduser()
    decisions, copy = (output_file(path, source) if path else None for path in (output, filled))
    if decisions and copy and decisions.resolve() == copy.resolve():
        raise InputError("--output and --filled are two files, so give each a name of its own")
    # No student reads anything here, so it does not matter which column has comments.
    columns = id_column, text_column, score_column, comment_column or "none"
    choices = SheetChoices(options, *columns, points or {}, graded)._asdict()
    with (
        open_uploads(
            sheet, question=question, language=language, encoding=encoding, **choices
        ) as read,
        tempfile.TemporaryDirectory() as folder,
        Course(folder, create=True) as course,
    ):
        _check_gradable(sheet, read)
        if copy:
            _check_fillable(source, copy, read)
        if cache_dir:
            course.cache_dir = Path(cache_dir).expanduser()
        rules = Rules(ids=numbering.ROWS)
        imported = import_uploads(course, sheet, read, rules, prompt, bool(language))
        if progress:
            print(*imported, sep="\n", flush=True)
        books = predict(course, model=model, max_wrong=max_wrong, progress=progress)
        if decisions:
            exporting.export(course, decisions)
    if copy:
        pairs = list(zip(read, books, strict=True))
        is_workbook = copy.suffix.lower() in _WORKBOOKS
        content = filled_workbook(pairs, source) if is_workbook else filled_csv(pairs)
        write_atomically(copy, content, private=True)
    return books


def _check_gradable(sheet: PathLike, uploads: Sequence[Upload]) -> None:
    if any(all(work.text is None for work in upload.work) for upload in uploads):
        raise InputError(
            f"{sheet} has no `text` or `code` column, so there is nothing to read. If the answers "
            "are in another, name it with --text_column."
        )
    if not any(work.marks for upload in uploads for work in upload.work):
        raise InputError(
            f"{sheet} has no marks to learn from. If your grades are scores, verdicts or letters, "
            "name their column with --score_column. Or else give each rubric option a column, and "
            "fill it with yes or no for a few dozen submissions."
        )


def _check_fillable(source: Path, copy: Path, uploads: Sequence[Upload]) -> None:
    tables = [upload.layout.table for upload in uploads if upload.layout]
    if len(tables) < len(uploads) or (tables[0].title and source.suffix.lower() not in _WORKBOOKS):
        raise InputError(f"--filled is for a sheet of your own, which {source} is not")
    kind = source.suffix.lower() if tables[0].title else ".csv"
    if copy.suffix.lower() != kind and {kind, copy.suffix.lower()} & set(_WORKBOOKS):
        raise InputError(f"--filled is a copy of {source.name}, so end its name with {kind}")
