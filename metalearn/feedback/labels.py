"""Human labels: giving them, taking them back, and who gave them when."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from metalearn.feedback.course import Course, now
from metalearn.feedback.records import NO, OPEN, YES
from metalearn.feedback.rubrics import read_rubric, touch
from metalearn.feedback.submissions import read_submission

_MARKS = {True: YES, False: NO, None: OPEN}


class Label(NamedTuple):
    """One entry in an answer's history. `value` is None where a label was cleared."""

    submission_id: str
    option_id: str
    value: bool | None
    grader: str
    time: str
    undone: bool


def label(
    course: Course,
    question_id: str,
    submission_id: str,
    marks: Mapping[str, bool | None],
    /,
    *,
    grader: str = "instructor",
) -> dict[str, bool | None]:
    """Records `marks` by option id, for a submission and its duplicates. None is "not checked".

    Returns:
        What was recorded. A yes to an exclusive option adds a no to each of its rivals.
    """
    if wrong := [value for value in marks.values() if value not in (True, False, None)]:
        raise ValueError(f"A mark is True, False or None, not {wrong[0]!r}")
    with course.writing():
        rubric, marks = read_rubric(course, question_id), dict(marks)
        ids = [option.option_id for option in rubric.options]
        if unknown := set(marks) - set(ids):
            raise LookupError(f"The rubric of {question_id!r} has no option {min(unknown)!r}")
        for group in rubric.exclusive:
            chosen = [i for i in group if marks.get(ids[i])]
            if len(chosen) > 1:
                first, second = (rubric.options[i].name for i in chosen[:2])
                raise ValueError(f"{first!r} and {second!r} exclude each other")
            marks |= {ids[i]: i in chosen for i in group if chosen}
        own = read_submission(course, question_id, submission_id)
        # A duplicate with no label of its own follows this one. The others must be told.
        others = course.rows(
            "SELECT DISTINCT submission FROM labels WHERE answer = ? AND submission != ?",
            *(own.answer, own.key),
        )
        entries = (
            (key, own.answer, option_id, _MARKS[value])
            for (key,) in [*others, (own.key,)]
            for option_id, value in marks.items()
        )
        record(course, question_id, grader, entries)
    return marks


def record(
    course: Course,
    question_id: str,
    grader: str,
    entries: Iterable[tuple[int, int, str, int]],
    *,
    imported: bool = False,
) -> None:
    """Adds one action of (submission, answer, option id, mark) entries, if there are any."""
    if not (entries := list(entries)):
        return
    with course.writing() as db:
        action = db.execute(
            "INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, NULL)",
            (question_id, grader, now(), imported),
        ).lastrowid
        db.executemany(
            "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?)", ((action, *e) for e in entries)
        )
        touch(course, question_id)


def undo(course: Course, question_id: str, /, *, grader: str = "instructor") -> str | None:
    """Takes back this grader's latest `label` call. Returns its submission's id, or None."""
    with course.writing() as db:
        found = course.rows(
            """SELECT action, submission_id FROM labels JOIN submissions USING (submission)
            WHERE action = (SELECT max(action) FROM actions
                WHERE question_id = ? AND grader = ? AND NOT imported AND undone IS NULL)
            ORDER BY label DESC LIMIT 1""",
            *(question_id, grader),
        )
        if not found:
            return None
        db.execute("UPDATE actions SET undone = ? WHERE action = ?", (now(), found[0][0]))
        touch(course, question_id)
        return found[0][1]


def label_history(course: Course, question_id: str, submission_id: str, /) -> list[Label]:
    """Every label ever given to a submission or to its duplicates, oldest first."""
    own = read_submission(course, question_id, submission_id)
    rows = course.rows(
        """SELECT submission_id, option_id, mark, grader, time, undone
        FROM labels l JOIN actions USING (action) JOIN submissions USING (submission)
        WHERE l.answer = ? OR submission = ? ORDER BY label""",
        *(own.answer, own.key),
    )
    values = {mark: value for value, mark in _MARKS.items()}
    return [Label(s, o, values[m], who, time, bool(undone)) for s, o, m, who, time, undone in rows]
