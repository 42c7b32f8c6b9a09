"""Every decision, as a table."""

import math
from collections.abc import Iterator

from metalearn._io.sheets import csv_file, text_cell
from metalearn.feedback.exporters.contents import Contents, Made, Question
from metalearn.feedback.exporters.files import figure
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.records.gradebooks import UNCHECKED

_CERTAIN = {"yes": "1", "no": "0"}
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
    options = {option.option_id: text_cell(option.option_id) for option in book.rubric.options}
    arrays = book.probability.tolist(), book.marks.tolist()
    for key, (*_, page), *cells in zip(book.submission_ids, question.grades, *arrays, strict=True):
        start, score, labelled = (name, text_cell(key)), figure(page.score), set(page.labelled)
        said = dict.fromkeys(page.open, "deferred") | {r.option_id: "yes" for r in page.remarks}
        for (option_id, option), probability, mark in zip(options.items(), *cells, strict=True):
            decision = said.get(option_id, "no")
            if page.blind:  # Only the model defers, so that word would give it away too.
                yield [*start, option, "", said.get(option_id, ""), "", ""]
            elif option_id in labelled:
                yield [*start, option, _CERTAIN.get(decision, ""), decision, "human", score]
            else:  # A label since the release has taken the place of the model's probability.
                known = mark == UNCHECKED and not math.isnan(probability)
                chance = figure(round(probability, 4)) if known else ""
                yield [*start, option, chance, decision, "model", score]
