"""The files that leave a course."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import numpy as np

from metalearn.feedback.course import Course, PathLike
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.records import NO, OPEN, YES
from metalearn.feedback.rubrics import question_ids
from metalearn.feedback.students import released_students
from metalearn.feedback.trials import trial_arms
from metalearn.training.storage import write_atomically

_DECISIONS = {YES: "yes", NO: "no", OPEN: "deferred"}
_COLUMNS = "question_id", "submission_id", "option_id", "probability", "decision", "source", "score"
_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")


def decisions_csv(course: Course) -> bytes:
    """A row for each submission and option. `score` is the submission's, blank while deferred."""

    def rows(book: Gradebook) -> Iterator[list[Any]]:
        question, options = _text(book.rubric.question_id), book.rubric.options
        ids = [_text(option.option_id) for option in options]
        arrays = book.scores, book.probability, book.decision, book.marks
        for key, score, *cells in zip(
            book.submission_ids, *(a.tolist() for a in arrays), strict=True
        ):
            for option, p, decision, mark in zip(ids, *cells, strict=True):
                source = "model" if mark == OPEN else "human"
                chance, total = ("" if x != x else f"{round(x, 4):.10g}" for x in (p, score))
                yield [question, _text(key), option, chance, _DECISIONS[decision], source, total]

    books = (read_gradebook(course, key) for key in question_ids(course))
    return _csv(_COLUMNS, (row for book in books for row in rows(book)))


def links_csv(course: Course, base_url: str) -> bytes:
    """Each student who has released feedback, with their private link, for a mail merge."""
    rows = (
        [*map(_text, (s.student_id, s.name, s.email)), student_link(base_url, s.token)]
        for s in released_students(course)
    )
    return _csv(["student_id", "name", "email", "link"], rows)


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
        raise ValueError(
            "The base_url must be like https://example.edu or https://example.edu/feedback, "
            f"not {base_url!r}"
        )
    return base_url.rstrip("/")


def student_link(base_url: str, token: str) -> str:
    return f"{base_url.rstrip('/')}/s/{token}"


def gradescope_files(course: Course) -> Iterator[tuple[str, bytes]]:
    """For each student, the name STUDENT/results.json and a test for each submission."""
    tests: dict[str, list[dict[str, Any]]] = {}
    for question_id in question_ids(course):
        book = read_gradebook(course, question_id)
        blind = bool(trial_arms(course, book))
        for row, (student_id, score) in enumerate(zip(book.student_ids, book.scores, strict=True)):
            tests.setdefault(student_id, []).append(_test(book, row, float(score), blind))
    for student_id, own in tests.items():
        results: dict[str, Any] = {"tests": own, "score": sum(t.get("score", 0) for t in own)}
        if not all("score" in test for test in own):
            results["output"] = "This score is incomplete: part of your work is not checked yet."
        yield f"{file_name(student_id)}/results.json", json.dumps(results, indent=2).encode()


def file_name(student_id: str) -> str:
    """A name that is safe in any folder, and differs for different ids.

    >>> file_name("00123"), file_name("a.b@example.edu"), file_name("../a b")
    ('00123', 'a.b@example.edu', '%2E%2E%2Fa%20b')
    """
    return re.sub(r"(?<!\w)\.|\.(?!\w)", "%2E", quote(student_id, safe="@"))


def write_files(folder: PathLike, files: Iterable[tuple[str, bytes]]) -> None:
    for name, content in files:
        (path := Path(folder).expanduser() / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)


def _test(book: Gradebook, row: int, score: float, blind: bool) -> dict[str, Any]:
    lines = []
    cells = zip(book.rubric.options, book.decision[row], book.marks[row], strict=True)
    for option, decision, mark in cells:
        if decision == YES:
            points = f" ({option.points:+g})" if option.points else ""
            source = "suggested by a model" if mark == OPEN else "checked by a person"
            lines.append(f"{option.feedback or option.name}{points}" + f" [{source}]" * (not blind))
        elif decision == OPEN:
            lines.append(f"Not checked yet: {option.name}")
    test = {"name": book.rubric.question_id, "output": "\n".join(lines), "output_format": "text"}
    return test if np.isnan(score) else {**test, "score": score}


def _text(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not re.fullmatch(r"-\d+", cell) else cell


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    writer = csv.writer(file := io.StringIO())
    writer.writerow(header)
    writer.writerows(rows)
    # Excel needs a byte-order mark to read UTF-8, and ASCII is simpler without one.
    return (text := file.getvalue()).encode("ascii" if text.isascii() else "utf-8-sig")
