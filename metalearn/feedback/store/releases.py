"""The feedback that students have been shown, and the decisions that it fixes."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.records.feedback import RATE, Feedback, Release, page_of
from metalearn.feedback.records.gradebooks import NO, UNCHECKED, YES, Gradebook, Reason
from metalearn.feedback.records.rubrics import Rubric, RubricOption
from metalearn.feedback.records.uploads import Student
from metalearn.feedback.store import responses
from metalearn.feedback.store.course import Course, now
from metalearn.feedback.store.students import current_token, linked_students

_FREE = -1
"""In an array of released decisions: the present one applies."""
_RUBRIC_FIELDS = "prompt", "base_points", "max_points", "floor", "ceiling"
_OPTION_FIELDS = "option_id", "name", "item", "feedback", "points", "exclusive"


def write_releases(course: Course, book: Gradebook, contents: Mapping[int, dict[str, Any]]) -> None:
    """Shows these contents to the students of these rows. What they saw before is kept."""
    time, keys, answers = now(), book.keys.tolist(), book.answers.tolist()
    rows = [(keys[row], answers[row], time, json.dumps(each)) for row, each in contents.items()]
    with course.writing():
        statement = "UPDATE releases SET shown = 0 WHERE submission = ? AND shown"
        course.write_each(statement, (row[:1] for row in rows))
        statement = """INSERT INTO releases (submission, answer, time, content, shown)
            VALUES (?, ?, ?, ?, 1)"""
        course.write_each(statement, rows)
        statement = """INSERT INTO released_questions (question_id, time, revision, stamp)
            VALUES (?, ?, 0, ?) ON CONFLICT (question_id) DO UPDATE
            SET time = excluded.time, stamp = excluded.stamp"""
        course.write(statement, book.rubric.question_id, time, latest_number(course))


def keep_rubric(course: Course, rubric: Rubric) -> None:
    """Notes that this is the rubric that the question's students have been shown."""
    kept = {name: getattr(rubric, name) for name in _RUBRIC_FIELDS}
    kept["options"] = [{name: getattr(o, name) for name in _OPTION_FIELDS} for o in rubric.options]
    statement = "UPDATE released_questions SET rubric = ? WHERE question_id = ?"
    course.write(statement, json.dumps(kept), rubric.question_id)


def released_rubric(course: Course, present: Rubric) -> Rubric:
    """The `present` rubric without the edits since its last release."""
    query = "SELECT rubric FROM released_questions WHERE question_id = ?"
    if not (kept := json.loads(course.value(query, present.question_id) or "{}")):
        return present
    options = tuple(RubricOption(**each) for each in kept.pop("options"))
    return present._replace(**kept, options=options)


def mark_up_to_date(course: Course, rubric: Rubric) -> None:
    """Notes that every page shows the question as it is at this revision."""
    statement = "UPDATE released_questions SET revision = ? WHERE question_id = ?"
    course.write(statement, rubric.revision, rubric.question_id)


def hide_releases(course: Course, question_id: str) -> None:
    own = "SELECT submission FROM submissions WHERE question_id = ?"
    course.write(f"UPDATE releases SET shown = 0 WHERE submission IN ({own})", question_id)
    course.write("DELETE FROM released_questions WHERE question_id = ?", question_id)


def latest_number(course: Course) -> int:
    return course.value("SELECT coalesce(max(release), 0) FROM releases")


def release_stamp(course: Course, question_id: str) -> int | None:
    """Changes whenever a page of the question does."""
    return course.value("SELECT stamp FROM released_questions WHERE question_id = ?", question_id)


def released_at(course: Course, question_id: str) -> str | None:
    """The time of the question's latest release, if it is released."""
    return course.value("SELECT time FROM released_questions WHERE question_id = ?", question_id)


def any_released(course: Course) -> bool:
    return bool(course.value("SELECT 1 FROM releases WHERE shown LIMIT 1"))


def changed_since_release(course: Course, rubric: Rubric) -> bool:
    """Whether a label, an edit or an import has yet to reach the students."""
    query = "SELECT revision < ? FROM released_questions WHERE question_id = ?"
    return bool(course.value(query, rubric.revision, rubric.question_id))


def read_releases(course: Course, question_id: str, *, earlier: bool = False) -> list[Release]:
    """What the question's students see, and with `earlier` all that they ever saw. Oldest first."""
    query = f"""SELECT release, submission, r.answer, content
        FROM submissions JOIN releases r USING (submission)
        WHERE question_id = ? {"" if earlier else "AND shown"} ORDER BY release"""
    *numbers, contents = course.columns(4, query, question_id)
    # Most pages of a large class are alike, so they share one dict, which must not be changed.
    return list(map(Release, *numbers, map(functools.cache(json.loads), contents)))


def withdrawn_releases(course: Course, question_id: str) -> list[Release]:
    """Each submission's last page, if the question has been released and is so no longer."""
    if released_at(course, question_id):
        return []
    # Of a page that was withdrawn in version 1, only its number is known.
    whole = (
        each for each in read_releases(course, question_id, earlier=True) if "score" in each.content
    )
    return list({each.key: each for each in whole}.values())


def student_names(course: Course, question_id: str) -> dict[str, str]:
    """By id, the names of those who have a submission to the question."""
    query = """SELECT student_id, name FROM submissions JOIN students USING (student_id)
        WHERE question_id = ?"""
    return dict(zip(*course.columns(2, query, question_id), strict=True))


def keep_released(course: Course, book: Gradebook) -> Gradebook:
    """`book`, with the decisions behind each released score in place of the model's present ones.

    So no refit moves a score that a student has seen. A label still wins.
    """
    if not (shown := read_releases(course, book.rubric.question_id)):
        return book
    kept = _released_decisions(book, shown)
    decision = np.where(kept == _FREE, book.decision, kept)
    reason = np.where(kept == _FREE, book.reason, np.int8(Reason.NONE))
    now = book._replace(decision=decision, reason=reason, risk=_risks(book, decision))
    deferred = len(np.unique(book.answers[now.waiting]))
    forecasts = {share: each.within(0, deferred) for share, each in book.forecasts.items()}

    # A promise that these decisions miss needs the model's doubts and changes of mind opened.
    moved = decision != book.decision
    changed = len(np.unique(book.answers[moved.any(1) & ~book.waiting]))
    for share, each in book.forecasts.items():
        if now.expected_wrong > share * len(decision):
            forecasts[share] = each.within(0, len(book.order), changed)
            if share == book.rubric.max_wrong:
                reason[moved] = np.maximum(book.reason[moved], Reason.UNCERTAIN)
    order = book.order[np.argsort(~now.waiting[book.order], kind="stable")]
    return now._replace(order=order, forecasts=forecasts)


def released_students(course: Course) -> list[Student]:
    """The students who have feedback to read."""
    shown = "SELECT student_id FROM releases JOIN submissions USING (submission) WHERE shown"
    return linked_students(course, f"student_id IN ({shown})")


def released_token(course: Course, question_id: str, submission_id: str) -> str | None:
    """The token of a submission's student, if the submission is released."""
    query = """SELECT token FROM submissions JOIN students USING (student_id)
        JOIN releases USING (submission) WHERE question_id = ? AND submission_id = ? AND shown"""
    return course.value(query, question_id, submission_id)


def student_of(course: Course, token: str) -> Student:
    """Raises LookupError if nobody has this token."""
    if not (found := linked_students(course, "token = ?", current_token(course, token))):
        raise NotFoundError(
            "This link belongs to no student. Part of it is missing, or it has been replaced."
        )
    return found[0]


def student_feedback(course: Course, token: str) -> tuple[Student, list[Feedback]]:
    """The student with this token, and their released work. Raises LookupError if there is none."""
    with course.reading():
        student = student_of(course, token)
        query = """SELECT submission, content, s.question_id, submission_id,
                coalesce(json_extract(rubric, '$.prompt'), prompt), language,
                coalesce(text, ''), release, r.answer
            FROM submissions s JOIN releases r USING (submission)
                JOIN questions q USING (question_id) JOIN answers a ON a.answer = r.answer
                LEFT JOIN released_questions USING (question_id)
            WHERE student_id = ? AND shown ORDER BY q.rowid, submission"""
        return student, [_feedback(course, *row) for row in course.rows(query, student.student_id)]


def own_releases(course: Course, student: Student) -> list[tuple[str, str, Release]]:
    """All that a student has been shown, each after its question's and its submission's id.

    Those of version 1 come first, and then the latest.
    """
    query = """SELECT question_id, submission_id, release, submission, r.answer, content
        FROM submissions JOIN releases r USING (submission)
        WHERE student_id = ? ORDER BY upgraded DESC, release DESC"""
    rows = course.rows(query, student.student_id)
    return [(q, s, Release._make((*row, json.loads(content)))) for q, s, *row, content in rows]


def _released_decisions(book: Gradebook, shown: list[Release]) -> np.ndarray:
    """[n, options] int8: `YES`, `NO` or `_FREE`. An option that was added since is `NO`."""
    columns = {option.option_id: i for i, option in enumerate(book.rubric.options)}
    kept, answers = np.full(book.marks.shape, _FREE, np.int8), book.answers.tolist()
    rows = np.searchsorted(book.keys, [release.key for release in shown]).tolist()
    for row, (_, _, answer, content) in zip(rows, shown, strict=True):
        if answer == answers[row] and content["score"] is not None:
            cells = {remark["option_id"]: YES for remark in content["remarks"]}
            cells |= dict.fromkeys([*content["open"], *content["labelled"]], _FREE)
            kept[row] = [cells.get(option_id, NO) for option_id in columns]

    labelled = book.marks != UNCHECKED
    kept[labelled] = _FREE
    for group in book.rubric.exclusive:
        yeses = (kept[:, group] == YES).sum(1)
        rivals = np.ix_(yeses == 1, group)
        kept[rivals] = np.where(kept[rivals] == YES, YES, NO)
        # A person has chosen another option, or has made these exclusive since.
        overruled = (book.marks[:, group] == YES).any(1) | (yeses > 1)
        kept[np.ix_(overruled, group)] = _FREE
    kept[labelled] = _FREE
    return kept


def _risks(book: Gradebook, kept: np.ndarray) -> np.ndarray:
    """`book.risk` for the decisions `kept` [n, options], which may not be the model's likeliest."""
    yes, chance = kept == YES, book.probability
    errors = np.nan_to_num(np.where(yes, 1 - chance, chance)) * (kept != book.decision)
    costly = np.where(yes, -1, 1) * np.array([option.points for option in book.rubric.options]) > 0
    worst = (each.max(1, initial=0) for each in (errors, errors * costly))
    return np.maximum(book.risk, np.stack([*worst], 1))


def _feedback(course: Course, key: int, stored: str, *work: Any) -> Feedback:
    """`work` has the first seven fields."""
    page = page_of(json.loads(stored))._asdict()
    fields = dict(zip(Feedback._fields, work, strict=False))
    fields |= {name: page[name] for name in Feedback._fields if name in page}
    said = responses.read_messages(course, key)
    ratings = [int(m.text) for m in said if m.kind == RATE and m.answer == fields["answer"]]
    threads = responses.as_threads(course, said)
    return Feedback(**fields, threads=threads, rating=ratings[-1] if ratings else None)
