"""An instructor's own spreadsheet: a row for each submission, with her marks or her scores."""

from collections.abc import Collection

from metalearn._io.sheets import original_text
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError, check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.columns import (
    NONE,
    Columns,
    SheetChoices,
    choose_columns,
    holds_answers,
)
from metalearn.feedback.importers.languages import language_of_texts
from metalearn.feedback.importers.levels import Levels, read_levels
from metalearn.feedback.importers.marks import (
    Marks,
    are_boxes,
    check_blanks,
    check_boxes,
    filled_in,
    graded_rows,
    never_no,
    read_marks,
)
from metalearn.feedback.importers.notes import listed, note
from metalearn.feedback.records.columns import ANY_ID, DECIDED_BY, FILLED_IN, TEXT, mend_ids
from metalearn.feedback.records.feedback import MAX_COMMENT
from metalearn.feedback.records.rubrics import RubricOption
from metalearn.feedback.records.uploads import Layout, Upload, Work

_NO_LEVELS = Levels([], {}, {}, {}, None, ())
_NO_OPTIONS = (
    "No column was taken as an option. If one has scores, verdicts or letters, name it with "
    "--score_column.",
)


def read_sheets(
    tables: list[Table], stem: str, choices: SheetChoices, known: Collection[str]
) -> list[Upload]:
    """The questions of a file's tables. Of several worksheets, each with answers is a question.

    `known` are the ids in the course.
    """
    texts = [choices.text_column] if choices.text_column else TEXT
    taken = [table for table in tables if table.column(*texts) is not None] or tables
    titles = {table.title for table in taken}
    left = note("Sheets left out", (table.title for table in tables if table.title not in titles))
    uploads = [
        upload
        for table in taken
        for upload in _read_sheet(
            table, table.title if taken[1:] else stem, _asked_of(table, taken, choices), known
        )
    ]
    return [upload._replace(notes=upload.notes + left) for upload in uploads]


def _asked_of(table: Table, tables: list[Table], choices: SheetChoices) -> SheetChoices:
    """`choices` without the options that belong to other worksheets."""
    if not choices.options:
        return choices
    known = {name for name in choices.options if any(t.column(name) is not None for t in tables)}
    own = [name for name in choices.options if name not in known or table.column(name) is not None]
    return choices._replace(options=own)


def _read_sheet(
    table: Table, question_id: str, choices: SheetChoices, known: Collection[str]
) -> list[Upload]:
    roles = table.column(choices.id_column or "id", *ANY_ID), table.column(*TEXT)
    extra = dict.fromkeys(row.place for row in table.rows if table.is_total(row, *roles))
    table = table._replace(rows=[row for row in table.rows if row.place not in extra])
    if not table.rows:
        raise InputError(f"{table.source} has no rows below its header")
    if table.column(DECIDED_BY) is not None and not table.title:  # `grade` has guarded its cells.
        for row in table.rows:
            row.cells[:] = map(original_text, row.cells)
    columns = choose_columns(table, choices)
    mend_ids(table, columns.id, columns.person.student_id)
    questions = _by_question(table, columns, question_id)
    if not (choices.text_column or any(row.cell(columns.text) for row in table.rows)):
        _check_for_answers(table, columns, known, choices.is_work)
    marks = read_marks(table, columns.options, choices.graded)
    marked = {name for own in marks.values() for name in own} if choices.options is None else set()
    uploads = []
    for name, rows in questions.items():
        foreign = marked.difference(*(marks[row.place] for row in rows.values()))
        own = [i for i in columns.options if table.header[i] not in foreign]
        upload = _question(table, columns._replace(options=own), choices, name, rows, marks)
        notes = (
            *upload.notes,
            *note("Marked only in other questions", sorted(foreign, key=table.header.index)),
            *columns.notes,
            *note("Left out as totals", extra),
        )
        uploads.append(upload._replace(notes=notes))
    return uploads


def _check_for_answers(
    table: Table, columns: Columns, known: Collection[str], is_work: bool
) -> None:
    """Asks, if a sheet without a known column of answers may have them under another name."""
    is_new = any(row.cell(columns.id) not in known for row in table.rows)
    has_people = any(i not in (None, columns.id) for i in columns.person)
    is_roster = has_people and not (is_work or columns.options) and columns.score is None
    likely = [i for i in columns.unknown if holds_answers(table, i)]
    if suspects := likely or columns.unknown * (is_new and not is_roster):
        raise InputError(
            f"{table.source} has no answers under 'text' or 'code'. If they are elsewhere, such "
            f"as {listed(table.header[i] for i in suspects)}, name that with --text_column. If the "
            f"sheet has only marks or details, give that '{NONE}'."
        )


def _by_question(table: Table, columns: Columns, default_id: str) -> dict[str, dict[str, Row]]:
    """Each question's rows, by submission id."""
    questions: dict[str, dict[str, Row]] = {}
    for row in table.rows:
        table.check_row(row, columns.id, columns.question)
        # Only a text file can lose its place. A workbook just leaves out empty cells.
        if not table.title and columns.text is not None and len(row.cells) <= columns.text:
            raise table.error(
                row,
                f"the row ends before its {table.header[columns.text]!r} cell; remove it if it is "
                "not a submission, and put quotation marks around a text of several lines",
            )
        seen = questions.setdefault(row.cell(columns.question) or default_id, {})
        check_limit(table.source, len(questions), limits.MAX_QUESTIONS, "questions")
        if (first := seen.setdefault(key := row.cell(columns.id), row)) is not row:
            raise table.error(row, f"the id {key!r} is repeated from {first.place}")
    return questions


def _question(
    table: Table,
    columns: Columns,
    choices: SheetChoices,
    question_id: str,
    by_id: dict[str, Row],
    written: dict[str, Marks],
) -> Upload:
    rows, names = list(by_id.values()), [table.header[i] for i in columns.options]
    levels = _NO_LEVELS
    if columns.score is not None:
        levels = read_levels(table._replace(rows=rows), columns.score, choices.points)
    is_ours, marks = filled_in(table), dict[str, Marks]()
    for row in rows:
        said = written[row.place].items()
        marks[row.place] = {k: v for k, v in said if not is_ours(row, k, "yes" if v else "no")}
        if (level := levels.of_rows.get(row.place)) and not is_ours(row, level.item, level.name):
            marks[row.place] |= {each.option_id: each is level for each in levels.options}
    if choices.graded is not None:
        for row in graded_rows(table._replace(rows=rows), marks, choices.graded, columns.graded):
            marks[row.place] |= {name: False for name in names if name not in written[row.place]}
    elif are_boxes(table, columns.options):
        check_boxes(table.source, names, list(marks.values()))
    elif table.column(FILLED_IN) is None:
        check_blanks(table.source, names, list(marks.values()))
    works = tuple(_work(table, columns, row, marks[row.place]) for row in rows)
    positions = dict(zip(names, columns.options, strict=True))
    positions |= dict.fromkeys(levels.written, columns.score or 0)
    ticked = never_no(names, list(marks.values()))
    return Upload(
        question_id,
        works,
        (*levels.options, *(RubricOption(name, name) for name in names)),
        next(filter(None, (row.cell(columns.prompt) for row in rows)), ""),
        language_of_texts([work.text for work in works if work.text]),
        notes=(
            *levels.notes,
            *(note("Options", names) or _NO_OPTIONS * (not positions)),
            *note("Never marked no, so the model will not say yes", ticked),
        ),
        unconfirmed=frozenset(positions if choices.options is None else levels.written),
        points=levels.told,
        max_points=levels.out_of,
        layout=Layout(table, by_id, positions, levels.written),
    )


def _work(table: Table, columns: Columns, row: Row, marks: Marks) -> Work:
    person, comment = columns.person.read(row), row.cell(columns.comment)
    if len(comment) > MAX_COMMENT:
        raise table.error(row, f"a comment may have at most {MAX_COMMENT:,} characters")
    return Work(
        row.cell(columns.id),
        None if columns.text is None else row.raw(columns.text),
        person.student_id or person.aliases.get("login", ""),
        person.name,
        person.email,
        marks,
        {table.header[i]: row.cell(i) for i in columns.groups if row.cell(i)},
        adjustment=(0.0, comment) if comment else None,
    )
