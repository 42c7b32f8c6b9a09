"""The reports of a quiz: Canvas's Student Analysis, and Moodle's Responses."""

import hashlib
import re
from collections.abc import Iterable

from metalearn._io.cells import fold, number
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError, check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.columns import named_column
from metalearn.feedback.importers.languages import language_of_texts
from metalearn.feedback.importers.notes import note
from metalearn.feedback.records.columns import GROUP, PersonColumns, mend_ids
from metalearn.feedback.records.uploads import Upload, Work

_CANVAS = re.compile(r"(\d+):\s*(.*)", re.DOTALL)
_RESPONSE = re.compile(r"(?:response|antwort|réponse|respuesta) ?(\d+)", re.IGNORECASE)
_PROMPTS = "Question", "Frage", "Pregunta"
_STATES = "State", "Status", "État", "Statut", "Estado"
_GRADE = re.compile(r"\w+ ?/ ?\d+[.,]\d+")


def is_quiz(table: Table) -> bool:
    return bool(_canvas_columns(table) or _moodle_columns(table))


def read_quiz(table: Table, stem: str, text_column: str | None) -> list[Upload]:
    """A question for each column of answers, or for the one that is named, with no options."""
    is_canvas = bool(columns := _canvas_columns(table))
    columns = columns or _moodle_columns(table)
    if text_column:
        chosen = named_column(table, text_column, "text_column")
        columns = {chosen: columns.get(chosen, "")}
    check_limit(table.source, len(columns), limits.MAX_QUESTIONS, "questions")
    person = PersonColumns.find(table)
    if is_canvas:
        person = person._replace(canvas=table.column("id"))
    mend_ids(table, person.student_id, person.canvas)
    attempts, left = _last_attempts(table, person, columns)
    form = "Canvas's Student Analysis" if is_canvas else "Moodle's Responses"
    unused = (name for i, name in enumerate(table.header) if i not in (*columns, *person))
    notes = (
        f"Read as {form}. If you have graded in it, name one question's answers with "
        "--text_column, and your grades with --score_column or --options.",
        *note("Columns that are no question's answers", dict.fromkeys(filter(None, unused))),
        *note("Other attempts, left out", left),
    )
    questions: dict[str, tuple[str, list[Work]]] = {}
    for column, key in columns.items():
        asked = None if is_canvas else table.column(*(f"{word} {key}" for word in _PROMPTS))
        varies = len({row.cell(asked) for row, _ in attempts} - {"", "-"}) > 1
        for row, work in attempts:
            prompt, text = row.cell(asked).removeprefix("-"), row.raw(column)
            if is_canvas:
                name, prompt = key or stem, table.header[column].removeprefix(f"{key}:").strip()
            else:  # Moodle can draw each student's question at random.
                drawn = f"-{hashlib.sha256(prompt.encode()).hexdigest()[:6]}" if varies else ""
                name, text = f"{stem}-{key}{drawn}", "" if text.strip() == "-" else text
            first, works = questions.setdefault(name, (prompt, []))
            works.append(work._replace(text=text))
            questions[name] = first or prompt, works
    check_limit(table.source, len(questions), limits.MAX_QUESTIONS, "questions")
    return [
        Upload(name, tuple(works), (), prompt, language_of_texts(texts), notes=notes)
        for name, (prompt, works) in questions.items()
        for texts in [[work.text for work in works if work.text]]
    ]


def _canvas_columns(table: Table) -> dict[int, str]:
    """The number of each column `<number>: <prompt>`, beside those that only Canvas writes."""
    if table.column("n correct", "section_id", "sis_id") is None:
        return {}
    return {i: found[1] for i, name in enumerate(table.header) if (found := _CANVAS.match(name))}


def _moodle_columns(table: Table) -> dict[int, str]:
    if table.column(*_STATES) is None and not any(map(_GRADE.fullmatch, table.header)):
        return {}
    return {i: m[1] for i, name in enumerate(table.header) if (m := _RESPONSE.fullmatch(name))}


def _last_attempts(
    table: Table, person: PersonColumns, columns: Iterable[int]
) -> tuple[list[tuple[Row, Work]], list[str]]:
    """Each student's row, with their work but for its text, and the places of the other rows."""
    counted = table.column("attempt")
    groups = [i for i, n in enumerate(table.header) if i != counted and GROUP.fullmatch(fold(n))]

    def rank(row: Row) -> tuple[bool, float]:
        return any(row.cell(i) not in ("", "-") for i in columns), number(row.cell(counted)) or 0

    found: dict[str, tuple[Row, Work]] = {}
    left = []
    for row in table.rows:
        table.check_row(row)
        student_id, name, email, _, aliases = person.read(row)
        canvas, student_id = aliases.get("canvas"), student_id or aliases.get("login", "")
        if not (key := canvas or student_id or email):
            if not rank(row)[0]:  # Moodle ends with a row of averages.
                continue
            raise table.error(
                row,
                "these answers have no id, user name or email. Download a report that shows one, "
                "or add a column 'student id'",
            )
        details = {table.header[i]: row.cell(i) for i in groups if row.cell(i)}
        work = Work(key, None, student_id, name, email, groups=details)
        work = work._replace(lms_ids={"canvas": canvas} if canvas else {})
        other, _ = found.setdefault(key, (row, work))
        if other is row:
            continue
        if rank(row) == rank(other) and any(row.raw(i) != other.raw(i) for i in columns):
            raise InputError(
                f"{table.source} has two attempts of {key!r}, in {other.place} and {row.place}. "
                "Download the report with one attempt for each student, or delete the other row."
            )
        left.append(min(row, other, key=rank).place)
        found[key] = max(found[key], (row, work), key=lambda attempt: rank(attempt[0]))
    return list(found.values()), left
