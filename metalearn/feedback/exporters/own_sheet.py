"""An instructor's own sheet, filled in. It says which cells are hers, so it can be read again."""

import collections
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from metalearn._extras import import_extra
from metalearn._io.cells import number, yes_or_no
from metalearn._io.sheets import csv_file, text_cell
from metalearn._io.tables import Row, Table
from metalearn.feedback.records.columns import ADDED, BETWEEN_CELLS, BY_MODEL, BY_NOBODY, BY_PERSON
from metalearn.feedback.records.gradebooks import DEFERRED, YES, Gradebook
from metalearn.feedback.records.uploads import Layout, Upload

Graded = Sequence[tuple[Upload, Gradebook]]
"""Each question as it was read, which has a `layout`, and as it was decided."""


def filled_csv(graded: Graded) -> bytes:
    """The header and the rows of the one table that the questions are from, with its separator."""
    changes = list(_changes(graded))
    table, new = changes[0][0], {row.place: cells for _, row, cells in changes}

    def written(row: Row) -> list[str]:
        own = new.get(row.place, {})
        cells = (own.get(i, row.raw(i)) for i in range(width))
        return [cell if number(cell) is not None else text_cell(cell) for cell in cells]

    width = max(len(table.header), max(_added(table)) + 1)
    header = written(Row(table.place, table.header))
    return csv_file(header, map(written, table.rows), separator=table.separator)


def filled_workbook(graded: Graded, source: Path) -> bytes:
    """The workbook `source` with its other sheets, formulas and formats."""
    openpyxl = import_extra("feedback", "openpyxl")
    book = openpyxl.load_workbook(source, keep_vba=source.suffix.lower() == ".xlsm")
    for table, row, cells in _changes(graded):
        for column, text in cells.items():
            cell = book[table.title].cell(int(row.place.split()[1]), column + 1)
            value = {"True": True, "False": False, "": None}.get(text, number(text))
            cell.value = text if text and value is None else value
            if isinstance(cell.value, str):
                cell.data_type = "s"  # Never a formula.
    book.save(content := io.BytesIO())
    return content.getvalue()


def _added(table: Table) -> list[int]:
    """The positions of the `ADDED` columns, which the table has if it was filled in before."""
    fresh = iter(range(len(table.header), len(table.header) + len(ADDED)))
    return [next(fresh) if (i := table.column(name)) is None else i for name in ADDED]


def _changes(graded: Graded) -> Iterator[tuple[Table, Row, dict[int, str]]]:
    """Each header and row to write in, with its new cells by column."""
    for upload, book in graded:
        layout = upload.layout
        assert layout
        table, added = layout.table, _added(layout.table)
        yield table, Row(table.place, table.header), dict(zip(added, ADDED, strict=True))
        waits, words = (book.decision == DEFERRED).any(1), _words(layout)
        queue = book.answers[book.order[waits[book.order]]]
        turns = {answer: turn for turn, answer in enumerate(queue, 1)}
        by_model = np.any(book.left_to_model, axis=1)
        marks = {work.submission_id: work.marks for work in upload.work}
        for at, key in enumerate(book.submission_ids):
            row, own = layout.rows[key], marks[key]
            cells, filled = dict[int, str](), []
            for option, decision in zip(book.rubric.options, book.decision[at], strict=True):
                column, level = (
                    layout.columns[option.option_id],
                    layout.levels.get(option.option_id),
                )
                if option.option_id in own:  # It is blank if she has said that this means no.
                    cells |= {} if row.cell(column) else {column: words[False]}
                elif waits[at] or (level and decision != YES):
                    cells.setdefault(column, "")
                else:
                    cells[column] = level or words[bool(decision == YES)]
                    said = option.name if level else "yes" if decision == YES else "no"
                    filled.append(f"{table.header[column]}={said}")
            by = BY_MODEL if by_model[at] else "copy" if filled else BY_PERSON
            turn = str(turns.get(book.answers[at], "")) if waits[at] else ""
            notes = BY_NOBODY if waits[at] else by, turn, BETWEEN_CELLS.join(filled)
            yield table, row, cells | dict(zip(added, notes, strict=True))


def _words(layout: Layout) -> dict[bool, str]:
    """How she most often writes yes and no."""
    columns = {i for key, i in layout.columns.items() if key not in layout.levels}
    counts = collections.Counter(row.cell(i) for row in layout.rows.values() for i in columns)
    words = {yes_or_no(cell): cell for cell, _ in reversed(counts.most_common())}
    return {True: words.get(True, "yes"), False: words.get(False, "no")}
