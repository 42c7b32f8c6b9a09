"""A table of texts, some with labels, as the same table with predictions."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from metalearn._io.atomic import write_atomically
from metalearn._io.cells import BLANKS, column_key, number
from metalearn._io.sheets import csv_file, original_text, text_cell
from metalearn._io.tables import MAX_SHEET_BYTES, Row, Table, TableSpec, read_tables
from metalearn.classify.estimator import MAX_EXAMPLES, MAX_LABELS, FewShotClassifier
from metalearn.classify.features import TextFeatures
from metalearn.classify.labels import SEPARATOR, as_words, cell_key, read_labels
from metalearn.classify.outcome import RESULT_COLUMNS, Learned, Outcome
from metalearn.errors import InputError, check_limit

MAX_ROWS = 250_000
_MAX_CELLS = 10_000_000
_SHOWN_CHARACTERS = 40

Labels = list[tuple[str, ...]]


@dataclasses.dataclass(frozen=True)
class _Sheet:
    """A table's own `header` and `rows`, the column of its texts, and each row's `labels`."""

    header: list[str]
    rows: list[Row]
    text: int
    labels: Labels

    def texts(self, rows: Sequence[int]) -> list[str]:
        return [self.rows[i].raw(self.text) for i in rows]


@dataclasses.dataclass(frozen=True)
class TableJob:
    """The table to read, the file to write, and who is told of what is passed over."""

    path: Path
    output: Path | None
    text_column: str
    label_column: str
    warn: Callable[[str], None]

    def with_features(self, features: TextFeatures, save: Path | None) -> Outcome:
        """Learns from the labelled rows, and predicts the blank ones."""
        sheet = self._sheet(needs_labels=True)
        labels, path = sheet.labels, self.path
        if labels and all(labels) and not save:
            raise InputError(f"Every row of {path} has a label. Leave blank those to be predicted")
        check_limit(path, sum(map(bool, labels)), MAX_EXAMPLES, "labelled rows")
        classes = sorted(set().union(*labels))
        if len(classes) < 2:
            found = f"only {classes[0]!r}" if classes else "none"
            raise InputError(f"{path} needs labelled texts of two or more classes, and has {found}")
        if several := next((own for own in labels if len(own) > 1), None):
            check_limit(path, len(classes), MAX_LABELS, "labels that a row can combine")
            self.warn(f"Taking a row to have one or more labels, such as {' and '.join(several)}")

        known, wanted = self._readable(sheet, features)
        if lost := set(classes).difference(*(labels[i] for i in known)):
            raise InputError(f"{path} has no text that can be read of the class {min(lost)!r}")
        if not wanted and not save:
            raise InputError(f"{path} has no unlabelled row with a text that can be read")

        words = as_words(classes) or []
        x = features.transform(sheet.texts(known + wanted) + words)
        x, pile, names = np.split(x, [len(known), len(known) + len(wanted)])
        y = np.array([np.isin(classes, labels[i]) for i in known])
        y = y if several else y.argmax(1)
        classifier = FewShotClassifier(none_label="").fit(x, y, pile, names if words else None)
        classifier.classes_ = np.array(classes)
        learned = Learned([f"output row {i + 2}" for i in known], y, classifier.leave_one_out())
        outcome = self._write(sheet, wanted, classifier, pile, learned)
        if save:
            classifier.save(save, features)
        return outcome

    def with_classifier(self, classifier: FewShotClassifier, features: TextFeatures) -> Outcome:
        """Predicts the blank rows with a fitted `classifier`. The table need have no labels."""
        sheet = self._sheet(needs_labels=False)
        if labelled := sum(map(bool, sheet.labels)):
            self.warn(f"{labelled:,} rows keep their labels, from which nothing is learned")
        _, wanted = self._readable(sheet, features)
        if not wanted:
            raise InputError(f"{self.path} has no unlabelled row with a text that can be read")
        return self._write(sheet, wanted, classifier, features.transform(sheet.texts(wanted)), None)

    def _sheet(self, *, needs_labels: bool) -> _Sheet:
        table = _read(self.path, self.text_column)
        text = _column(table, self.text_column)
        label = (_column if needs_labels else Table.column)(table, self.label_column)
        header = _own_header(table)
        if header != table.header:
            self.warn(f"Replacing the earlier predictions. Only {self.label_column!r} is read.")
        rows = list(table.rows)
        for row in rows:
            table.check_row(row)
        labels: Labels = [()] * len(rows)
        if label is not None:
            labels = _labels(rows, text, label)
            for cell, own in dict(zip((r.cell(label) for r in rows), labels, strict=True)).items():
                if cell and cell.casefold() in BLANKS:
                    kind = "a class, since other labels are blank" if own else "a blank"
                    self.warn(f"Taking {cell!r} as {kind}")
        if lost := self._typed_labels().difference(_labelled(rows, text, labels)):
            raise InputError(
                f"{self.output} has labels that {self.path} lacks, such as that of "
                f"{_start(min(lost)[0])}. Give it as the input, or write to another file"
            )
        return _Sheet(header, rows, text, labels)

    def _typed_labels(self) -> set[tuple[str, frozenset[str]]]:
        """The texts and classes that a person has added to an earlier run's output, or changed."""
        if self.output is None:
            return set()
        try:
            table = _read(self.output, self.text_column)
            columns = self.text_column, self.label_column, *RESULT_COLUMNS
            text, label, prediction, probability = (_column(table, name) for name in columns)
            rows = list(table.rows)
        except (InputError, FileNotFoundError):
            return set()
        labels = _labels(rows, text, label)
        for i, row in enumerate(rows):
            if (_key(labels[i]), "1") == (cell_key(row.cell(prediction)), row.cell(probability)):
                labels[i] = ()
        return _labelled(rows, text, labels)

    def _readable(self, sheet: _Sheet, features: TextFeatures) -> tuple[list[int], list[int]]:
        """The rows that can be read: those with labels, and those without."""
        known: list[int] = []
        wanted: list[int] = []
        for i, row in enumerate(sheet.rows):
            has_text = row.cell(sheet.text)
            if problem := features.problem(row.raw(sheet.text)) if has_text else "it has no text":
                self.warn(f"Passed over {row.place}: {problem}")
            else:
                (known if sheet.labels[i] else wanted).append(i)
        return known, wanted

    def _write(
        self,
        sheet: _Sheet,
        wanted: list[int],
        classifier: FewShotClassifier,
        x: np.ndarray,
        learned: Learned | None,
    ) -> Outcome:
        """Predicts the rows `wanted` from their features `x`."""
        places = [f"output row {i + 2}: {_start(sheet.rows[i].cell(sheet.text))}" for i in wanted]
        outcome = Outcome(
            list(map(str, classifier.classes_)), learned, places, classifier.decide(x)
        )
        if self.output:
            results = [[text_cell(SEPARATOR.join(own)), "1" if own else ""] for own in sheet.labels]
            for i, cells in zip(wanted, outcome.cells(), strict=True):
                results[i] = cells
            columns = range(len(sheet.header))
            own = ([_own_cell(row.raw(column)) for column in columns] for row in sheet.rows)
            written = (cells + result for cells, result in zip(own, results, strict=True))
            content = csv_file([*map(text_cell, sheet.header), *RESULT_COLUMNS], written)
            write_atomically(self.output, content, private=True)
        return outcome


def _read(path: Path, text_column: str) -> Table:
    if path.is_dir():
        raise InputError(f"{path} is a folder, and this classifier reads a table of texts")
    check_limit(path, path.stat().st_size, MAX_SHEET_BYTES, "bytes")
    spec = TableSpec([text_column], MAX_ROWS, _MAX_CELLS, free_text=True)
    table, *others = read_tables(str(path), path.read_bytes(), spec)
    if others:
        raise InputError(f"{path} has several sheets of texts. Save the one to classify as CSV")
    table.check_names(column_key)
    return table


def _column(table: Table, name: str) -> int:
    if (column := table.column(name)) is None:
        raise InputError(f"{table.source} has no column {name!r}, only {', '.join(table.header)}")
    return column


def _own_header(table: Table) -> list[str]:
    """The header without the results of an earlier run, so that its output can be the input."""
    header = table.header[:-2] if table.header[-2:] == RESULT_COLUMNS else table.header
    if taken := [name for name in header if column_key(name) in RESULT_COLUMNS]:
        raise InputError(f"{table.source} has a column {taken[0]!r}, as the result has. Rename it")
    return header


def _labels(rows: list[Row], text: int, label: int) -> Labels:
    """R and pandas write a blank as NA or nan. Beside cells that are really blank, it's a class."""
    is_blank = (row.cell(text) and label < len(row.cells) and not row.cell(label) for row in rows)
    cells = [original_text(row.cell(label)) for row in rows]
    return read_labels(cells, {""} if any(is_blank) else BLANKS)


def _labelled(rows: list[Row], text: int, labels: Labels) -> set[tuple[str, frozenset[str]]]:
    pairs = zip(rows, labels, strict=True)
    return {(original_text(row.cell(text)), _key(own)) for row, own in pairs if own}


def _key(labels: tuple[str, ...]) -> frozenset[str]:
    return cell_key(SEPARATOR.join(labels))


def _start(text: str) -> str:
    return repr(" ".join(text.split())[:_SHOWN_CHARACTERS])


def _own_cell(cell: str) -> str:
    """A number stays one, though it starts with a sign as a formula does."""
    return cell if number(cell) is not None else text_cell(cell)
