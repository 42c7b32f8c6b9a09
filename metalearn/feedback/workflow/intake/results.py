"""Adding an autograder's results to a question."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.importers.notes import note
from metalearn.feedback.importers.results import read_result_files, sheets
from metalearn.feedback.importers.results.values import CRASH
from metalearn.feedback.records.uploads import Results, TestResult
from metalearn.feedback.store import intake, results, rubrics
from metalearn.feedback.store.intake import Slot
from metalearn.feedback.workflow import Course, PathLike
from metalearn.feedback.workflow.intake import reports
from metalearn.feedback.workflow.intake.result_owners import ResultOwners
from metalearn.feedback.workflow.intake.undoing import importing

Tests = Mapping[int, tuple[TestResult, ...]]
"""By submission's number."""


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

    They replace a submission's earlier ones in that format, and lapse if its text changes. A sheet
    replaces only the tests that it has.

    Args:
        course: The course, or its folder.
        path: In any of the forms of docs/instructors/results.md.
        question: The question's id.
        encoding: That of a CSV file.
        dry_run: Whether to change nothing, and only say what would change.
    """
    found, notes = read_result_files(path, encoding)
    with importing(course, f"import of {Path(path).name}", dry_run, [question]) as course:
        tied = {option.test for option in rubrics.read_rubric(course, question).options}
        before = _names(results.read_results(course, question))
        slots = intake.read_slots(course, question)
        names = {slot.key: slot.submission_id for slot in slots}
        owners = ResultOwners(course, slots).of(found)
        states: dict[int, str] = {}
        by_tool, passed_over = _by_tool(found, owners)
        notes += note("Left out, as a file above it has the same tests", passed_over)
        for tool, tests in by_tool.items():
            stored = results.tool_results(course, question, tool)
            if tool == sheets.TOOL:
                tests, unscaled = _beside_earlier_sheets(tests, stored)
                notes += note("A score of 1 is no pass, as others have more, in", unscaled)
            fresh = {key: own for key, own in tests.items() if own != stored.get(key)}
            results.write_results(course, tool, fresh)
            states = dict.fromkeys(tests, "same") | states
            states |= {key: "changed" if key in stored else "new" for key in fresh}
        gone = before - _names(results.read_results(course, question))
        if needed := gone & tied:
            raise InputError(
                f"These results would replace all those of the test {min(needed)!r}, to which an "
                "option is tied. Import the two together, or first untie the option."
            )
        notes += note("Tests that no submission has any more", sorted(gone))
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


def _names(tests: Tests) -> set[str]:
    return {test.name for own in tests.values() for test in own}


def _beside_earlier_sheets(tests: Tests, stored: Tests) -> tuple[Tests, list[str]]:
    """`tests` with the stored ones of other columns, and the columns in which 1 does not pass.

    A late sheet of a few rows may have only 0 and 1 in a column that runs to 5.
    """
    others = (test for key in stored.keys() - tests.keys() for test in stored[key])
    larger = {test.name for test in others if (test.score or 0) > 1}
    replaced, merged, unscaled = {CRASH, *_names(tests)}, {}, set()
    for key, own in tests.items():
        doubted = {t.name for t in own if t.name in larger and t.score == 1 and t.passed}
        new = {t.name: t._replace(passed=None) if t.name in doubted else t for t in own}
        old = () if CRASH in new else stored.get(key, ())
        kept = {t.name: t for t in old if t.name in new or t.name not in replaced}
        merged[key] = tuple((kept | new).values())
        unscaled |= doubted
    return merged, sorted(unscaled)


def _by_tool(
    found: Sequence[Results], owners: Sequence[list[Slot]]
) -> tuple[Mapping[str, Tests], list[str]]:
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
