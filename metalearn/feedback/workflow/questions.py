"""Renaming, merging and deleting questions. None of these can be undone as an import can."""

import functools
import hashlib
from collections.abc import Mapping

from metalearn.errors import InputError, check_limit
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.records.uploads import Original, Upload, Work
from metalearn.feedback.store import intake, journal, questions, rubrics, submissions, tables
from metalearn.feedback.store.intake import Slot, Text
from metalearn.feedback.store.releases import released_at
from metalearn.feedback.workflow import Course, PathLike, opened
from metalearn.feedback.workflow.erasing import erasing, forget_embeddings
from metalearn.feedback.workflow.intake import grades
from metalearn.feedback.workflow.intake.answers import seal_of
from metalearn.feedback.workflow.intake.importing import Imported, add_owned
from metalearn.feedback.workflow.intake.owners import Owned, slots_by_id
from metalearn.feedback.workflow.intake.placing import Placer
from metalearn.feedback.workflow.intake.undoing import counted
from metalearn.feedback.workflow.rubrics import edit_rubric

MAX_ID = 200

_SCALE = "base_points", "max_points", "floor", "ceiling"


def rename_question(course: Course | PathLike, question: str, new_id: str) -> None:
    """Gives a question another id, with all that it has."""
    if not (new_id := " ".join(new_id.split())):
        raise InputError("A question needs a name")
    check_limit("The name", len(new_id), MAX_ID, "characters")
    with opened(course) as course:
        with course.writing():
            if rubrics.read_rubric(course, question).question_id == new_id:
                return
            if new_id in rubrics.question_ids(course):
                raise ConflictError(
                    f"The course has {new_id!r} already. To join the two, merge them."
                )
            questions.rename(course, question, new_id)
            journal.forget(course)
        # Its features would otherwise pass for those of a later question with its old id.
        forget_embeddings(course, rubrics.question_ids(course))


def delete_question(course: Course | PathLike, question: str, *, force: bool = False) -> None:
    """Deletes a question with its submissions. If people have worked on it, that takes `force`.

    Nothing of its texts stays in the course's folder.
    """
    with opened(course) as course, erasing(course):
        rubrics.read_rubric(course, question)
        had = tables.count_work(course)
        questions.delete(course, question)
        lost = had - tables.count_work(course)
        del lost["options"]
        if lost and not force:
            raise ConflictError(
                f"Deleting {question!r} would delete {counted(lost)}. To delete it all the same, "
                "use --force."
            )


def merge_questions(
    course: Course | PathLike,
    question: str,
    into: str,
    *,
    columns: Mapping[str, str] | None = None,
    dry_run: bool = False,
) -> Imported:
    """Moves a question's submissions into another, as if imported there, and deletes it.

    They keep their labels, adjustments and results. A student's text replaces the one in `into`.

    Args:
        course: The course, or its folder.
        question: The question that goes. It must not be released.
        into: The question that stays, with its rubric and points if it has a rubric.
        columns: For an option of `question`, the one of `into` that it is, if its name differs.
            "new" adds it to a question that has labels, and "none" drops it with its labels.
        dry_run: Whether to change nothing, and only say what would change.
    """
    with opened(course) as course, course.rehearsing() if dry_run else erasing(course):
        rubric, theirs = (rubrics.read_rubric(course, key) for key in (question, into))
        if question == into:
            raise InputError("Name two different questions")
        if released_at(course, question):
            raise ConflictError(f"{question!r} is released. Withdraw it before you merge it.")
        teams = _teams(course, question, into)
        texts = intake.read_texts(course, question)
        owned = [_owned(course, team, texts[team[0].answer]) for team in teams]
        upload = Upload(into, (), rubric.options, rubric.prompt, rubric.language)
        upload = upload._replace(unconfirmed=frozenset(o.option_id for o in rubric.options))
        before = grades.read_grades(course, into)
        if rubric.options and not theirs.options:  # Their points mean nothing without these.
            edit_rubric(course, into, **{name: getattr(rubric, name) for name in _SCALE})
        placer = Placer(course, into, revert=False)
        report, placed, ids = add_owned(placer, upload, owned, question, columns or {})
        moves = [
            (new.key, new.answer, old.key, old.answer)
            for team, each in zip(teams, placed, strict=True)
            for old in team
            for new in each.slots
            if new.student_id == old.student_id
        ]
        had = tables.count_work(course)
        labels = questions.move_grading(course, question, into, moves, ids)
        questions.delete(course, question)
        lost = had - tables.count_work(course)
        del lost["options"]
        rubrics.touch(course, into)
        relabelled = grades.changed_labels(before, grades.read_grades(course, into))
    gone = {"Deleted": [f"the question {question}", *filter(None, [counted(lost)])]}
    changes = {**report.changes, "Submissions that lose labels": [], **relabelled, **gone}
    return report._replace(
        labels=labels, changes={k: names for k, names in changes.items() if names}
    )


def _teams(course: Course, question: str, into: str) -> list[list[Slot]]:
    """The rows of each submission. Refuses one whose id is another student's in `into`."""
    theirs, teams = slots_by_id(intake.read_slots(course, into)), dict[object, list[Slot]]()
    for slot in intake.read_slots(course, question):
        teams.setdefault(slot.team or slot.key, []).append(slot)
    for team in teams.values():
        name = team[0].team or team[0].submission_id
        others = {slot.student_id for slot in theirs.get(name, ())}
        if others and others.isdisjoint(slot.student_id for slot in team):
            raise ConflictError(
                f"The submission {name!r} is by {team[0].student_id!r} in {question!r}, and by "
                f"{min(others)!r} in {into!r}"
            )
    return list(teams.values())


def _owned(course: Course, team: list[Slot], stored: Text) -> Owned:
    slot, originals = team[0], []
    unread = (n.removeprefix("unreadable: ") for n in slot.notes if n.startswith("unreadable: "))
    for name in unread:
        if name in submissions.original_names(course, slot.answer):
            fetch = functools.partial(submissions.read_original, course, slot.answer, name)
            originals.append(Original(name, hashlib.sha256(fetch()).digest(), fetch))
        else:
            originals.append(Original(name, name.encode(), None))
    whole = seal.whole if (seal := seal_of(stored)) else b""
    work = Work(slot.team or slot.submission_id, stored.text, notes=slot.notes, whole=whole)
    work = work._replace(lms_ids=slot.lms_ids, originals=tuple(originals))
    return Owned(work, [each.student_id for each in team], len(team) > 1)
