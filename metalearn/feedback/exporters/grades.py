"""A question's pages as every format takes them, and what to know before they are used."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from metalearn.feedback.exporters.contents import Grade, Question, naming
from metalearn.feedback.exporters.files import figure
from metalearn.feedback.records.feedback import Page, page_of
from metalearn.feedback.records.gradebooks import Gradebook
from metalearn.feedback.records.uploads import Student


def graded_question(
    book: Gradebook,
    people: Mapping[str, Student],
    lms_ids: Mapping[int, Mapping[str, str]],
    shown: Sequence[Mapping[str, Any] | None],
    drafts: Sequence[Mapping[str, Any]],
) -> Question:
    """For each row, the content of the page that is `shown`, and what a release would show now.

    Once a question is released, a submission with no page has no score.
    """
    is_released, grades, regraded, reworded = any(shown), [], [], []
    rows = zip(book.keys.tolist(), book.student_ids, shown, drafts, strict=True)
    for key, student_id, content, new in rows:
        draft = page_of(new)
        seen = own = draft._replace(score=None) if is_released else draft
        if content:
            seen, own = page_of(content), page_of({**content, "blind": draft.blind})
        grades.append(Grade(seen if seen.blind else own, bool(content), lms_ids.get(key, {}), own))
        if moved := _moved(seen, draft):
            regraded.append(f"{people[student_id]} {moved}")
        elif _words(own) != _words(draft):
            reworded.append(people[student_id])
    question = Question(
        book, grades, dict(zip(book.student_ids, grades, strict=True)), regraded, []
    )
    waiting = f"{question.id}: as it was released. The next release will change"
    warnings = [
        *_warnings(question, people),
        *naming(f"{waiting} the score", regraded),
        *naming(f"{waiting} the remarks or comment", reworded, in_full=False),
    ]
    return question._replace(warnings=warnings)


def _moved(page: Page, draft: Page) -> str:
    before, after = (figure(each.score) or "no score" for each in (page, draft))
    if None not in (page.score, page.out_of) and page.out_of != draft.out_of:
        before += f" out of {figure(page.out_of)}"
        after += f" out of {figure(draft.out_of) or 'no maximum'}"
    return f"from {before} to {after}" if before != after else ""


def _words(page: Page) -> tuple[list[str], str]:
    return [remark.text for remark in page.remarks], page.comment


def _warnings(question: Question, people: Mapping[str, Student]) -> list[str]:
    name, book = question.id, question.book
    if any(grade.record.blind for grade in question.grades):
        return [f"{name}: no scores until the trial ends, as they would tell who graded whom."]
    if any(grade.page.blind for grade in question.grades):
        return [f"{name}: the pages of its trial have no scores until you release again."]
    pages = {key: grade.page for key, grade in question.by_student.items()}
    unfinished = (people[k] for k, page in pages.items() if page.has_points and page.score is None)
    counts = collections.Counter(book.student_ids)
    several = (people[key] for key, count in counts.items() if count > 1)
    warnings = [
        *naming(f"{name}: unfinished, and so without a score", unfinished, in_full=False),
        *naming(f"{name}: several submissions, of which the last imported counts", several),
    ]
    options = book.rubric.options
    if question.has_points and options and not any(option.points for option in options):
        warnings.append(f"{name}: no option has points, so the marks do not change any score.")
    if not (book.current or any(g.released for g in question.grades)) and book.left_to_model.any():
        warnings.append(f"{name}: the model has decided nothing yet. Run `predict` for that.")
    return warnings
