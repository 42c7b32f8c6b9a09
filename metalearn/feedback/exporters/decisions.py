"""Every decision, as a table."""

import math
from collections.abc import Iterator

from metalearn._io.sheets import csv_file, text_cell
from metalearn.feedback.exporters.contents import Contents, Made, Question
from metalearn.feedback.exporters.files import figure
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.records.gradebooks import DEFERRED, NO, UNCHECKED, YES

_WORDS = {YES: "yes", NO: "no", DEFERRED: "deferred"}
_COLUMNS = "question_id", "submission_id", "option_id", "probability", "decision", "source", "score"


def decisions_csv(contents: Contents) -> Made:
    """A row for each submission and option. `score` is the submission's."""
    questions = contents.questions()
    return Made(
        csv_file(_COLUMNS, (row for question in questions for row in _rows(question))),
        f"The decisions on {counted(sum(len(q.grades) for q in questions), 'submission')}.",
        [warning for question in questions for warning in question.warnings],
    )


def _rows(question: Question) -> Iterator[list[str]]:
    book, name = question.book, text_cell(question.id)
    options = [text_cell(option.option_id) for option in book.rubric.options]
    keys = map(text_cell, book.submission_ids)
    arrays = (array.tolist() for array in (book.probability, book.decision, book.marks))
    for key, grade, *cells in zip(keys, question.grades, *arrays, strict=True):
        score = figure(grade.score)
        for option, probability, decision, mark in zip(options, *cells, strict=True):
            if question.in_trial:  # Only the model defers, so that word would give it away too.
                yield [name, key, option, "", "yes" if decision == YES else "", "", ""]
                continue
            chance = "" if math.isnan(probability) else figure(round(probability, 4))
            source = "model" if mark == UNCHECKED else "human"
            yield [name, key, option, chance, _WORDS[decision], source, score]
