"""Showing one student a grader's corrections, and nothing else that is not released."""

from typing import Any

import numpy as np

from metalearn.feedback.records.gradebooks import (
    DEFERRED,
    NO,
    UNCHECKED,
    YES,
    Gradebook,
    total_points,
)
from metalearn.feedback.records.rubrics import Rubric, RubricOption
from metalearn.feedback.store import releases
from metalearn.feedback.store.gradebook import read_gradebook
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.release.snapshots import Snapshots

_CORRECTED = "score", "open", "adjustment", "comment"


def show_corrections(course: Course, question_id: str, submission_id: str) -> None:
    """Puts a person's labels, adjustment and comment on a page, under the rubric that it shows.

    Edits of the rubric, a new text and the model's decisions wait for the next release.
    """
    book = read_gradebook(course, question_id)
    row = book.submission_ids.index(submission_id)
    shown = Snapshots(course, book).shown[row]
    if not shown or shown.answer != book.answers[row]:
        return
    old = shown.content
    # If an edit was accepted for this page alone, it has the present rubric, or one in between.
    released = releases.released_rubric(course, book.rubric)
    candidates = released, book.rubric, _with_page(released, old)
    if not (rubric := next((each for each in candidates if is_under(each, old)), None)):
        return
    corrected = _corrected(book, row, rubric, old)
    new = Snapshots(course, corrected).content(row) | {"blind": old["blind"]}
    same_remarks = (_decisions(rubric, old) == corrected.decision[row]).all()
    if same_remarks and all((old.get(name) or None) == (new[name] or None) for name in _CORRECTED):
        return
    releases.write_releases(course, book, {row: new})
    Snapshots(course, read_gradebook(course, question_id)).publish([])  # Was that all that waited?


def is_under(rubric: Rubric, content: dict[str, Any]) -> bool:
    """Whether a page has the words and points that `rubric` gives to its decisions."""
    said = {(o.option_id, o.item, o.feedback or o.name, o.points) for o in rubric.options}
    score = total_points(rubric, _decisions(rubric, content), content.get("adjustment", 0.0))
    return (
        all((r["option_id"], r["item"], r["text"], r["points"]) in said for r in content["remarks"])
        and content["base_points"] == rubric.base_points
        and content.get("out_of", rubric.out_of) == rubric.out_of
        and content["score"] in (None, float(score))
    )


def _with_page(rubric: Rubric, content: dict[str, Any]) -> Rubric:
    """`rubric`, with the words and points that a page shows in place of its own."""
    options = {option.option_id: option for option in rubric.options}
    for remark in content["remarks"]:
        key, text = remark["option_id"], remark["text"]
        option = options.get(key, RubricOption(key, text))
        options[key] = option._replace(item=remark["item"], feedback=text, points=remark["points"])
    scale = {"base_points": content["base_points"], "max_points": content.get("out_of")}
    return rubric._replace(options=tuple(options.values()), **scale)


def _decisions(rubric: Rubric, content: dict[str, Any]) -> np.ndarray:
    """[options] as a page has them."""
    said = dict.fromkeys(content["open"], DEFERRED)
    said |= {remark["option_id"]: YES for remark in content["remarks"]}
    return np.array([said.get(option.option_id, NO) for option in rubric.options], np.int8)


def _corrected(book: Gradebook, row: int, rubric: Rubric, content: dict[str, Any]) -> Gradebook:
    """`book` under `rubric`, where `row` has its page's decisions but for the present labels.

    The other rows mean nothing.
    """
    decision, marks, tied = np.full((3, len(book.keys), len(rubric.options)), UNCHECKED, np.int8)
    decision[row] = _decisions(rubric, content)
    present = {option.option_id: column for column, option in enumerate(book.rubric.options)}
    tested = {remark["option_id"] for remark in content["remarks"] if remark.get("tested")}
    chosen = np.zeros(len(rubric.options), bool)
    for column, option in enumerate(rubric.options):
        now = present.get(option.option_id)
        if now is not None and book.marks[row, now] != UNCHECKED:
            marks[row, column], decision[row, column] = (
                book.marks[row, now],
                book.decision[row, now],
            )
            chosen[column] = marks[row, column] == YES
        elif option.option_id in content["labelled"]:
            marks[row, column] = decision[row, column]
        elif option.option_id in tested or (now is not None and book.tied[row, now] == NO):
            tied[row, column] = YES if option.option_id in tested else NO
    for group in rubric.exclusive:
        if chosen[group].any():
            decision[row, [column for column in group if not chosen[column]]] = NO
    return book._replace(rubric=rubric, decision=decision, marks=marks, tied=tied)
