"""Adding an autograder's results to a question."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.importers.files.folders import gradescope_id
from metalearn.feedback.importers.notes import note
from metalearn.feedback.importers.results import id_forms, read_result_files
from metalearn.feedback.records.uploads import Results, TestResult
from metalearn.feedback.store import intake, results, rubrics, students
from metalearn.feedback.store.intake import Slot
from metalearn.feedback.workflow import Course, PathLike
from metalearn.feedback.workflow.intake import reports
from metalearn.feedback.workflow.intake.owners import slots_by_id
from metalearn.feedback.workflow.intake.undoing import importing


class ImportedResults(NamedTuple):
    """What an import of results did. The first three lists have submissions' ids.

    Attributes:
        new, changed, unchanged: Those that the results were for.
        unmatched: The files or rows that match no submission, or several.
        missing: The submissions that still have no results.
        tests: The tests' names.
        notes: Sentences on what was left out.
    """

    question_id: str
    new: list[str]
    changed: list[str]
    unchanged: list[str]
    unmatched: list[str]
    missing: list[str]
    tests: list[str]
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        return (
            f"{self.question_id}: new results for {len(self.new):,} submissions, changed ones for "
            f"{len(self.changed):,}, and the same for {len(self.unchanged):,}."
        )

    @property
    def lists(self) -> dict[str, list[str]]:
        lists = {
            "Tests": self.tests,
            "New results": self.new,
            "Changed results": self.changed,
            "Results that match no submission": self.unmatched,
            "Submissions without results": self.missing,
        }
        return {heading: names for heading, names in lists.items() if names}

    def describe(self, most: int | None = reports.SHOWN) -> str:
        """The report, with at most `most` names in each list. None shows them all."""
        return "\n  ".join([self.headline, *self.notes, *reports.lines(self.lists.items(), most)])

    def __str__(self) -> str:
        return self.describe()


def import_results(
    course: Course | PathLike,
    path: PathLike,
    *,
    question: str,
    encoding: str = "utf-8-sig",
    dry_run: bool = False,
) -> ImportedResults:
    """Adds an autograder's results to a question's submissions, as evidence. Nothing is run.

    They replace a submission's earlier ones in that format, and lapse if its text changes.

    Args:
        course: The course, or its folder.
        path: In any of the forms of docs/instructors/results.md.
        question: The question's id.
        encoding: That of a CSV file.
        dry_run: Whether to change nothing, and only say what would change.
    """
    found, notes = read_result_files(path, encoding)
    with importing(course, f"import of {Path(path).name}", dry_run, [question]) as course:
        rubrics.read_rubric(course, question)
        slots = intake.read_slots(course, question)
        names, owners = {s.key: s.submission_id for s in slots}, _Owners(course, slots).of(found)
        states: dict[int, str] = {}
        by_tool, passed_over = _by_tool(found, owners)
        notes += note("Left out, as a file above it has the same tests", passed_over)
        for tool, tests in by_tool.items():
            stored = results.tool_results(course, question, tool)
            fresh = {key: own for key, own in tests.items() if own != stored.get(key)}
            results.write_results(course, tool, fresh)
            states = dict.fromkeys(tests, "same") | states
            states |= {key: "changed" if key in stored else "new" for key in fresh}
        if set(states.values()) - {"same"}:
            rubrics.touch(course, question)
        tested = results.tested_keys(course, question)
    new, changed, same = (
        [name for key, name in names.items() if states.get(key) == state]
        for state in ("new", "changed", "same")
    )
    unmatched = [each.place for each, own in zip(found, owners, strict=True) if not own]
    missing = [name for key, name in names.items() if key not in tested]
    tests_named = list(dict.fromkeys(test.name for each in found for test in each.tests))
    return ImportedResults(question, new, changed, same, unmatched, missing, tests_named, notes)


def _by_tool(
    found: Sequence[Results], owners: Sequence[list[Slot]]
) -> tuple[dict[str, dict[int, tuple[TestResult, ...]]], list[str]]:
    """Each submission's tests, from all its files. Also returns the files that were passed over."""
    files = collections.defaultdict(list)
    for each, slots in zip(found, owners, strict=True):
        for slot in slots:
            files[each.tool, slot.key, slot.submission_id].append(each)
    tools: dict[str, dict[int, tuple[TestResult, ...]]] = collections.defaultdict(dict)
    passed_over: list[str] = []
    for (tool, key, name), own in files.items():
        tools[tool][key], left = _joined(name, own)
        passed_over += left
    return tools, list(dict.fromkeys(passed_over))


def _joined(submission_id: str, files: list[Results]) -> tuple[tuple[TestResult, ...], list[str]]:
    """Of two files with one test, that in a deeper folder is an old run, or the student's own."""
    tests: dict[str, tuple[TestResult, Results]] = {}
    left = []
    for file in sorted(files, key=lambda file: len(file.path)):
        twins = [(test, *tests[test.name]) for test in file.tests if test.name in tests]
        if any(len(other.path) < len(file.path) for _, _, other in twins):
            left.append(file.place)
            continue
        for test, twin, other in twins:
            if (test.passed, test.score) != (twin.passed, twin.score):
                raise InputError(
                    f"{other.place!r} and {file.place!r} are both for the submission "
                    f"{submission_id!r}, and disagree on the test {test.name!r}. Remove one."
                )
        tests |= {test.name: (test, file) for test in file.tests}
    return tuple(test for test, _ in tests.values()), left


class _Owners:
    """Finds submissions by their ids, by an LMS's, and by their students' ids and emails."""

    def __init__(self, course: Course, slots: Sequence[Slot]) -> None:
        self.by_id = slots_by_id(slots)
        self.by_other: dict[str, dict[int, Slot]] = collections.defaultdict(dict)
        self.by_student: dict[str, dict[int, Slot]] = collections.defaultdict(dict)
        self.students_first = False
        people = {each.student_id: each for each in students.read_identities(course)}
        for slot in slots:
            self.by_student[slot.student_id][slot.key] = slot
            person = people[slot.student_id]
            others = (alias for system, alias in person.aliases if system != "moodle")
            own = (slot.lms_ids.get(system, "") for system in ("canvas", "moodle"))
            for key in filter(None, (person.student_id, person.email, *others, *own)):
                self.by_other[key.casefold() if "@" in key else key][slot.key] = slot

    def of(self, found: Sequence[Results]) -> list[list[Slot]]:
        """For each, the rows of its submission: a group has several."""
        # One student's id may also be that of another's work, so the others settle it.
        names = {name for each in found for name in (*each.ids[:1], *each.path)}
        keys = {key for name in names for key in id_forms(name)}
        lead = len(keys & self.by_student.keys()) - len(keys & self.by_id.keys())
        self.students_first = lead > 0 or (lead == 0 and any(each.of_student for each in found))
        along = [[self._named(part) for part in each.path] for each in found]
        # A folder such as "1" may be a student's, or an exercise's. Of all the levels of folders,
        # the students' is the one that names the most.
        matched: dict[int, set[int]] = collections.defaultdict(set)
        for parts in along:
            for level, slots in enumerate(parts):
                matched[level].update(slot.key for slot in slots)
        level = max(matched, key=lambda level: (len(matched[level]), level > 0, -level), default=0)
        return [
            self._stated(each.ids) if each.ids else (parts[level] if level < len(parts) else [])
            for each, parts in zip(found, along, strict=True)
        ]

    def _stated(self, ids: Sequence[str]) -> list[Slot]:
        slots = next(filter(None, map(self._named, ids)), [])
        if attempt := gradescope_id(ids[0]):
            return _of_attempt(slots, attempt)
        by_email = (self._named(each) for each in ids if "@" in each)
        return slots if all(own in ([], slots) for own in by_email) else []

    def _named(self, name: str) -> list[Slot]:
        attempt = gradescope_id(name)
        for key in (*id_forms(name), attempt):
            own = self.by_student.get(key) if self.students_first and not attempt else None
            if key in self.by_id and not own:
                return _of_attempt(self.by_id[key], attempt)
            if own := own or self.by_other.get(key.casefold() if "@" in key else key):
                first, *others = own.values()
                return [] if others else self.by_id[first.team or first.submission_id]
        return []


def _of_attempt(slots: list[Slot], attempt: str) -> list[Slot]:
    """Gradescope's results are for one submission, and not for another of the same student."""
    if not attempt:
        return slots
    own = (slot for slot in slots if slot.lms_ids.get("gradescope", attempt) == attempt)
    return [slot for slot in own if slot.lms_ids.get("superseded") != attempt]
