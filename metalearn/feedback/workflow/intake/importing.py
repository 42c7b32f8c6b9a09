"""Putting uploads into a course, all or nothing."""

import collections
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from metalearn._io.text import plain_lines, storable
from metalearn.errors import InputError
from metalearn.feedback.importers import open_uploads
from metalearn.feedback.importers.columns import SheetChoices
from metalearn.feedback.importers.notes import listed
from metalearn.feedback.records.gradebooks import UNCHECKED
from metalearn.feedback.records.uploads import Known, Upload, Work
from metalearn.feedback.store import intake, rubrics, students, submissions
from metalearn.feedback.store.course import is_course
from metalearn.feedback.workflow import Course, PathLike, opened
from metalearn.feedback.workflow.intake import (
    grades,
    marks,
    numbering,
    options as rubric_options,
    placing,
)
from metalearn.feedback.workflow.intake.owners import Owned, find_owners
from metalearn.feedback.workflow.intake.placing import Placed, Placer
from metalearn.feedback.workflow.intake.reports import Imported as Imported
from metalearn.feedback.workflow.intake.rosters import import_roster, read_roll, save_roll
from metalearn.feedback.workflow.intake.undoing import importing, named
from metalearn.feedback.workflow.rubrics import edit_rubric

_HEADINGS = {
    placing.NEW: "New submissions",
    placing.FILLED: "Submissions that get their text",
    placing.CHANGED: "Submissions with another text",
    placing.REREAD: "Submissions whose text is now of other files, and which keep their labels",
    placing.OLDER: "Passed over, as the course has a later text (--revert takes the file's)",
    placing.BLANK: "Passed over, as only the course has a text (--revert takes the file's)",
}


class Rules(NamedTuple):
    """How an import settles what it cannot know. `import_work` describes each."""

    columns: Mapping[str, str] = MappingProxyType({})
    same_students: bool = False
    revert: bool = False
    ids: str | None = numbering.STUDENTS


def import_work(
    course: Course | PathLike,
    path: PathLike,
    *,
    question: str | None = None,
    prompt: str | None = None,
    options: Sequence[str] | None = None,
    id_column: str | None = None,
    text_column: str | None = None,
    score_column: str | None = None,
    comment_column: str | None = None,
    points: Mapping[str, float] | None = None,
    graded: int | str | None = None,
    language: str | None = None,
    encoding: str = "utf-8-sig",
    files: Sequence[str] = (),
    starter: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    ids: str | None = None,
    same_students: bool = False,
    revert: bool = False,
    dry_run: bool = False,
) -> list[Imported]:
    """Adds a file or folder to a course, which is made if need be. A failure changes nothing.

    Args:
        course: The course, or its folder.
        path: In any of the forms of docs/instructors/importing.md. Importing it again is safe.
        question: The question's id, or the one to take from a file of several.
        prompt: What the students were asked.
        options: The columns of a sheet that are rubric options. By default, those with marks.
        id_column: A sheet's column of ids, if it is not called `id`.
        text_column: Its column of answers, if that is not called `text` or `code`, or "none".
        score_column: Its column of scores, verdicts or letters. The values become the options of
            one item, which exclude each other. A number is worth that many points.
        comment_column: Its column of comments for the students to read, or "none". Beside a
            `score_column`, it is by default the one with a name like `comment` or `feedback`.
        points: What each verdict or letter of the `score_column` is worth.
        graded: The rows in which a blank means no: a number for the first so many, "all",
            "marked" for those with any mark, a column that is filled in just those, or "none".
        language: "python", "c", "cpp", "java" and "javascript" are parsed, and any other is
            prose. By default it is guessed.
        encoding: That of a CSV file, and of students' files that are not in Unicode.
        files: Patterns, such as "*.py", for those of a student's files that make the answer.
        starter: The file, folder or zip that was handed out. Unchanged files are set aside.
        columns: For a column, the id or name of the rubric's option that it is, "new" or "none".
        ids: Whether ids such as 1, 2, 3 are those of "students", or only number the "rows".
        same_students: Whether a name or email that clashes with the course's is a correction.
        revert: Whether the file's text replaces a later one.
        dry_run: Whether to change nothing, and only say what would change.
    """
    known, question_ids = _contents(course)
    sheet = SheetChoices(
        options, id_column, text_column, score_column, comment_column, points or {}, graded
    )
    with open_uploads(
        path,
        question=question,
        language=language,
        encoding=encoding,
        files=[files] if isinstance(files, str) else files,
        starter=starter,
        known=known,
        **sheet._asdict(),
    ) as uploads:
        if not (question or prompt or id_column) and _is_roster(uploads, question_ids):
            choices: dict[str, Any] = {"same_students": same_students, "dry_run": dry_run}
            return [import_roster(course, path, encoding=encoding, ids=ids, **choices)]
        rules = Rules(columns or {}, same_students, revert, ids)
        return import_uploads(course, path, uploads, rules, prompt, bool(language), dry_run)


def import_uploads(
    course: Course | PathLike,
    path: PathLike,
    uploads: Sequence[Upload],
    rules: Rules,
    prompt: str | None,
    names_language: bool,
    dry_run: bool = False,
) -> list[Imported]:
    """`import_work`, once the file at `path` is read."""
    if prompt and len(uploads) > 1:
        raise InputError(f"{path} has {len(uploads)} questions. Say which one the prompt is for.")
    _check_columns(path, uploads, rules.columns)
    touched = [upload.question_id for upload in uploads]
    with importing(course, path, dry_run, touched, create=True) as course:
        imported = add_uploads(course, uploads, named(path), rules)
        for upload in uploads:
            language = upload.language if names_language else None
            edit_rubric(course, upload.question_id, prompt=prompt, language=language)
    return imported


def add_uploads(
    course: Course, uploads: Sequence[Upload], source: str, rules: Rules | None = None
) -> list[Imported]:
    """Adds what is new. `source` names the giver of the marks.

    A repeated import changes nothing, and undoes no later edit, label or resubmission. A
    submission whose text has changed loses its labels, which stay in its history.
    """
    rules, imported = rules or Rules(), []
    with course.writing():
        roll = read_roll(course, rules.same_students, rules.ids)
        for upload in uploads:
            is_new = upload.question_id not in rubrics.question_ids(course)
            rubrics.add_question(course, upload.question_id)
            placer = Placer(course, upload.question_id, rules.revert)
            works, slots = list(map(_storable, upload.work)), list(placer.before.values())
            owned = find_owners(roll, works, slots, placer.is_other_text)
            people = save_roll(course, roll)
            for key in (key for each in owned for key in each.student_ids):
                roll.questions[roll.by_id[key]].add(upload.question_id)
            if slots and people:  # Their students may have other ids now.
                placer = Placer(course, upload.question_id, rules.revert)
            report, _, _ = add_owned(placer, upload, owned, source, rules.columns)
            first = {"New question": [upload.question_id]} if is_new else {}
            imported.append(report._replace(changes=first | dict(report.changes) | people))
    return imported


def add_owned(
    placer: Placer, upload: Upload, owned: Sequence[Owned], source: str, columns: Mapping[str, str]
) -> tuple[Imported, list[Placed], dict[str, str]]:
    """Adds work whose students are known. Also returns where it went, and the options' ids."""
    course, question_id = placer.course, upload.question_id
    is_graded = intake.is_graded(course, question_id)
    before = grades.read_grades(course, question_id) if is_graded else None
    offered, upload = upload.options, rubric_options.without_unwanted(upload, columns)
    ids, matched = rubric_options.match_options(course, upload, columns)
    unwanted = [option.option_id for option in offered if option.option_id not in ids]
    if before and (before.marks != UNCHECKED).any():
        rubric_options.check_new_options(course, before.rubric, upload, ids, columns)
    edited = rubric_options.update_rubric(course, upload, ids)
    placed = placer.place(owned, rubrics.read_rubric(course, question_id).language)
    if placer.dropped or any(s != placer.before.get(s.key) for each in placed for s in each.slots):
        rubrics.touch(course, question_id)
    labels, stale = marks.add_marks(placer, placed, ids, unwanted, source)
    adjusted = marks.add_adjustments(placer, placed, source)
    is_touched = before and before.rubric.revision != rubrics.revision(course, question_id)
    after = grades.read_grades(course, question_id) if is_touched or upload.limits else None
    changes = {
        **_placements(placer, placed),
        "Marks passed over, as they were for an earlier text (--revert takes them)": stale,
        **(grades.changed_labels(before, after) if before and after else {}),
        **(grades.differing_scores(after, placed) if after and upload.limits else {}),
        "New adjustments and comments": adjusted,
        **matched,
        "Left out by --columns": unwanted,
        **edited,
    }
    states = collections.Counter(each.state for each in placed)
    new = states[placing.NEW]
    changed = states[placing.CHANGED] + states[placing.FILLED] + states[placing.REREAD]
    counts = new, changed, len(placed) - new - changed, labels
    noted = submissions.noted_submissions(course, question_id)
    changes = {heading: names for heading, names in changes.items() if names}
    return Imported(question_id, *counts, noted, upload.notes, changes), placed, ids


def _placements(placer: Placer, placed: Sequence[Placed]) -> dict[str, list[str]]:
    changes: dict[str, list[str]] = {heading: [] for heading in _HEADINGS.values()}
    teams, moved = [], []
    for work, state, slots in placed:
        if state in _HEADINGS:
            changes[_HEADINGS[state]].append(
                slots[0].submission_id if slots else work.submission_id
            )
        if len(slots) > 1 and any(slot.key not in placer.before for slot in slots):
            teams.append(f"{work.submission_id}: {' + '.join(s.student_id for s in slots)}")
        for slot in slots:
            if (old := placer.before.get(slot.key)) and old.student_id != slot.student_id:
                moved.append(f"{slot.submission_id} from {old.student_id} to {slot.student_id}")
    changes[_HEADINGS[placing.OLDER]] += [slot.submission_id for slot in placer.kept_back]
    return changes | {
        "Groups": teams,
        "Submissions that go to another student": moved,
        "Dropped from a group's work": [f"{s.student_id} from {s.team}" for s in placer.dropped],
    }


def _storable(work: Work) -> Work:
    text = work.text and storable(plain_lines(work.text))
    name, email = storable(work.name), storable(work.email)
    is_same = (text, name, email) == (work.text, work.name, work.email)
    return work if is_same else work._replace(text=text, name=name, email=email)


def _contents(course: Course | PathLike) -> tuple[Known, list[str]]:
    if not is_course(course):
        return Known(), []
    with opened(course) as course:
        return students.known_people(course), rubrics.question_ids(course)


def _is_roster(uploads: Sequence[Upload], question_ids: list[str]) -> bool:
    """Whether a sheet has people and nothing else, and is not named after a question."""
    (first, *others), works = uploads, uploads[0].work
    if others or first.question_id in question_ids or first.options:
        return False
    has_work = any(work.text is not None or work.lms_ids or work.adjustment for work in works)
    return not has_work and any(work.name or work.email for work in works)


def _check_columns(path: PathLike, uploads: Sequence[Upload], columns: Mapping[str, str]) -> None:
    have = {o.option_id.casefold(): o.option_id for upload in uploads for o in upload.options}
    if unknown := [column for column in columns if column.casefold() not in have]:
        raise InputError(
            f"{path} has no option {unknown[0]!r} for --columns; it has {listed(have.values())}"
        )
