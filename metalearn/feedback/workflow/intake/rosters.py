"""Importing a list of the class, and joining two records of one student."""

from metalearn.errors import InputError
from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.importers.rosters import read_roster
from metalearn.feedback.records.matching import LOCAL, Identity
from metalearn.feedback.records.uploads import Person, Student
from metalearn.feedback.store import journal, rubrics, students
from metalearn.feedback.workflow import Course, PathLike, opened
from metalearn.feedback.workflow.intake import numbering
from metalearn.feedback.workflow.intake.people import Claim, Roll
from metalearn.feedback.workflow.intake.reports import Imported
from metalearn.feedback.workflow.intake.undoing import importing


def read_roll(course: Course, trusting: bool = False, ids: str | None = None) -> Roll:
    if ids and ids not in numbering.ANSWERS:
        raise InputError(f"--ids is 'students' or 'rows', not {ids[:40]!r}")
    known, questions = students.read_identities(course), students.questions_by_student(course)
    return Roll(known, questions, trusting, ids or "")


def save_roll(course: Course, roll: Roll) -> dict[str, list[str]]:
    """Writes and returns what has changed since the last call, unless the roll has a question."""
    changes = roll.take_changes()
    if roll.changed:
        students.write_identities(course, roll.changed, roll.stored)
        if any(each in roll.stored for each in roll.changed):
            rubrics.touch_students(course)
        roll.stored |= {each: each.student_id for each in roll.changed if not each.successor}
        roll.changed = {}
    return changes


def import_roster(
    course: Course | PathLike,
    path: PathLike,
    *,
    encoding: str = "utf-8-sig",
    same_students: bool = False,
    ids: str | None = None,
    dry_run: bool = False,
) -> Imported:
    """Adds a list of the class to a course, which is made if need be. Nobody is removed.

    Args:
        course: The course, or its folder.
        path: A sheet with a row for each student, or the gradebook that an LMS exports.
        encoding: That of a CSV file.
        same_students: Whether a name or email that clashes with the course's is a correction.
        ids: Whether the course's ids such as 1, 2, 3 are those of "students", or only of "rows".
        dry_run: Whether to change nothing, and only say what would change.
    """
    people, notes = read_roster(path, encoding)
    with importing(course, path, dry_run, create=True) as course:
        roll = read_roll(course, same_students, ids)
        present = set(roll.identify([Claim(_listed(person)) for person in people]))
        changes = save_roll(course, roll)
        active = students.submission_counts(course)
        absent = [key for key in active if roll.by_id[key] not in present]
        changes["With work in the course, and not on this roster"] = absent
    new, changed = (len(changes.get(k, ())) for k in ("New students", "Students with new details"))
    changes = {heading: names for heading, names in changes.items() if names}
    return Imported("", new, changed, len(people) - new - changed, 0, {}, notes, changes)


def merge_students(course: Course | PathLike, student: str, into: str) -> None:
    """Makes two records of one person one, with the id `into`. `undo_import` parts them again.

    Either's link then opens all their work.
    """
    source = f"merge of {student} into {into}"
    with opened(course) as course, journal.recording(course, source):
        roll = read_roll(course)
        if unknown := [key for key in (student, into) if key not in roll.by_id]:
            raise NotFoundError(f"The course has no student with the id {unknown[0]!r}")
        if student == into:
            raise InputError("Name two different students")
        gone, kept = roll.by_id[student], roll.by_id[into]
        if both := roll.questions[gone] & roll.questions[kept]:
            raise InputError(f"{student!r} and {into!r} have each handed in work for {min(both)!r}")
        roll.merge(gone, kept)
        save_roll(course, roll)


def class_list(course: Course) -> list[tuple[Student, int]]:
    """Each student, with the number of their submissions."""
    counts = students.submission_counts(course)
    return [(each, counts.get(each.student_id, 0)) for each in students.read_students(course)]


def _listed(person: Person) -> Identity:
    listed = Identity.of(person)
    if not person.student_id:
        listed.student_id = next(
            filter(None, (person.email, *person.aliases.values(), person.name))
        )
        listed.source = LOCAL
    listed.on_roster = True
    return listed
