"""A sheet of results: a row for each submission, and a column for each test.

The model learns from them, so no column is a test unless the format or the instructor says so.
"""

import fnmatch
from collections.abc import Sequence

from metalearn._io.archives import Entry
from metalearn._io.cells import BLANKS, fold, yes_or_no
from metalearn._io.tables import Row, Table
from metalearn.errors import InputError
from metalearn.feedback.importers.columns import named_column
from metalearn.feedback.importers.notes import listed, note
from metalearn.feedback.importers.numbers import Numbers, is_number
from metalearn.feedback.importers.results.values import CRASH, tidy
from metalearn.feedback.importers.uploads import filled_tables
from metalearn.feedback.records.columns import ANY_ID, GROUP, PersonColumns, mend_ids
from metalearn.feedback.records.uploads import Results, TestResult

TOOL = "sheet"

_KEYS = *ANY_ID, "file", "filename", "student"
_MAXIMA = "points_per_question", "points_possible", "max", "maximum", "max_points", "out_of"
_TOTALS = "total", "possible", "total_points_earned", "percent_correct"
_STATISTICS = "average", "mean", "median", "min", "minimum"
_BONUS = 100  # A score this many times its maximum shows that the maximum was misread.
_NBGRADER = "raw_score", "max_score", "late_submission_penalty"
_VERDICTS = {"pass": True, "passed": True, "ok": True} | dict.fromkeys(
    ("fail", "failed", "error", "timeout"), False
)


def read_sheet(
    source: str, entry: Entry, encoding: str, question: str, tests: Sequence[str] | None
) -> tuple[list[Results], tuple[str, ...]]:
    """Otter's or nbgrader's grades, or the columns that are `tests`, with sentences on the rest."""
    advice = "Call the column of the submissions' or students' ids 'id'"
    table, *others = filled_tables(source, entry, encoding, _KEYS, advice)
    table.check_names(str.casefold)
    ids = [i for i in dict.fromkeys(map(table.column, _KEYS)) if i is not None]
    mend_ids(table, *ids)
    maxima = next((r for r in table.rows if any(fold(r.cell(i)) in _MAXIMA for i in ids)), None)
    rows = [r for r in table.rows if r is not maxima and not table.is_total(r, ids[0])]
    status, people = table.column("grading_status"), PersonColumns.find(table)
    free = [i for i, name in enumerate(table.header) if name and i not in (*ids, *people, status)]
    raw, limit, _ = found = [table.column(name) for name in _NBGRADER]
    if is_nbgrader := None not in found:
        rows = _of_assignment(table, rows, question)
    if tests is not None:
        columns = _named(table, rows, free, tests)
    elif is_nbgrader and raw is not None:
        columns = [raw]
    else:
        columns = _evident(table, rows, free, maxima)
    numbers = Numbers(table, free, by_program=is_nbgrader or _is_otter(table))
    most = {i: _maximum(numbers, rows, maxima, i) for i in columns}
    results, places = [], dict[tuple[str, ...], str]()
    for row in rows:
        table.check_row(row)
        own = tuple(filter(None, (row.cell(i).replace("\\", "/").rpartition("/")[2] for i in ids)))
        if own and places.setdefault(own, row.place) != row.place:
            raise table.error(row, f"the id {own[0]!r} is repeated from {places[own]}")
        if is_nbgrader and raw is not None and limit is not None:
            most[raw] = numbers.read(row, limit)
        said = [_test(numbers, row, i, most[i]) for i in columns if _filled(row, i)]
        if row.cell(status) not in ("", "Completed"):  # Its zeros say nothing of the questions.
            said = [TestResult(CRASH, False, None, row.cell(status))]
        if said:
            place = own[0] if own else row.place
            results.append(Results(place, TOOL, tidy(said), own, (), ids[0] == people.student_id))
    return results, (
        *note("Columns left out", (table.header[i] for i in free if i not in columns)),
        *note("Sheets left out", (other.title for other in others)),
    )


def _is_otter(table: Table) -> bool:
    has = {name for name in ("file", *_TOTALS) if table.column(name) is not None}
    return has >= {"file", "total", "possible"} or has >= {"file", "percent_correct"}


def _of_assignment(table: Table, rows: list[Row], question: str) -> list[Row]:
    """nbgrader exports every assignment in one file."""
    column = table.column("assignment")
    names = dict.fromkeys(row.cell(column) for row in rows)
    if len(names) > 1 and question not in names:
        raise InputError(
            f"{table.source} has the assignments {listed(names)}, and none is the question "
            f"{question!r}. Keep the rows of one."
        )
    return [row for row in rows if len(names) == 1 or row.cell(column) == question]


def _named(table: Table, rows: list[Row], free: list[int], tests: Sequence[str]) -> list[int]:
    columns = set()
    for name in tests:
        fitting = [i for i in free if fnmatch.fnmatchcase(table.header[i].lower(), name.lower())]
        if table.column(name) is None and (usable := _candidates(table, rows, fitting)):
            columns.update(usable)
        else:
            columns.add(named_column(table, name, "tests"))
    if not columns or not columns <= set(free):
        names = listed(table.header[i] for i in free)
        raise InputError(f"--tests must name some of these columns of {table.source}: {names}")
    return sorted(columns)


def _evident(table: Table, rows: list[Row], free: list[int], maxima: Row | None) -> list[int]:
    """The columns of Otter's, or those that have a maximum or say pass and fail. Or else asks."""
    if not (columns := _candidates(table, rows, free)):
        raise InputError(f"{table.source} has no column of numbers, or of pass and fail")

    def is_evident(i: int) -> bool:
        words = {row.cell(i).casefold() for row in rows if _filled(row, i)}
        has_most = maxima and _filled(maxima, i) and not has_statistics
        return bool(has_most) or (words <= {*_VERDICTS} and words != {"ok"})

    # Beside an average, a maximum is the column's largest value, which an age has too.
    has_statistics = any(fold(row.cell(0)) in _STATISTICS for row in table.rows)
    if not ((_is_otter(table) and not maxima) or all(map(is_evident, columns))):
        raise InputError(
            f"{table.source} does not show which of its columns are tests: "
            f"{listed(table.header[i] for i in columns)}. The model learns from them, so name "
            "with --tests only those that test the work, and none that describes the student. A "
            "pattern such as 'test_*' names several, and '*' all of these."
        )
    return columns


def _candidates(table: Table, rows: list[Row], columns: list[int]) -> list[int]:
    """Those that mostly hold numbers or verdicts, and are not known to be something else."""

    def holds_results(i: int) -> bool:
        cells = [row.cell(i) for row in rows if _filled(row, i)]
        return 2 * sum(is_number(cell) or _verdict(cell) is not None for cell in cells) > len(cells)

    found = [i for i in columns if not GROUP.fullmatch(fold(table.header[i])) and holds_results(i)]
    return [i for i in found if fold(table.header[i]) not in _TOTALS] or found[:1]


def _filled(row: Row, column: int) -> bool:
    return row.cell(column).casefold() not in (*BLANKS, "skip", "skipped", "-")


def _verdict(cell: str) -> bool | None:
    return _VERDICTS.get(cell.casefold(), yes_or_no(cell))


def _maximum(numbers: Numbers, rows: list[Row], maxima: Row | None, column: int) -> float | None:
    """The score that passes, if the sheet says so or has only 0 and 1."""
    if maxima and _filled(maxima, column):
        return _test(numbers, maxima, column, None).score
    return 1.0 if {numbers.read(row, column) for row in rows} <= {None, 0, 1} else None


def _test(numbers: Numbers, row: Row, column: int, most: float | None) -> TestResult:
    name, cell = numbers.table.header[column], row.cell(column)
    if (score := numbers.read(row, column)) is not None:
        if most and score > _BONUS * most:
            problem = f"{cell!r} in the column {name!r} is far above its maximum of {most:g}"
            raise numbers.table.error(row, problem)
        # Everyone has all the points of a test that has none.
        return TestResult(name, score >= most - 1e-9 if most else None, score)
    if (passed := _verdict(cell)) is None:
        problem = f"{cell[:40]!r} in the column {name!r} is not a number, pass or fail"
        raise numbers.table.error(row, problem)
    return TestResult(name, passed)
