"""Adding an autograder's results to a question."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.importers.files.folders import gradescope_id
from metalearn.feedback.importers.notes import note
from metalearn.feedback.importers.results import read_result_files, sheets
from metalearn.feedback.importers.results.values import CRASH, NOTHING_RAN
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
        outdated: The submissions whose results were passed over, as those of an earlier text.
    """

    question_id: str
    new: list[str]
    changed: list[str]
    unchanged: list[str]
    unmatched: list[str]
    missing: list[str]
    tests: list[str]
    notes: tuple[str, ...]
    outdated: Sequence[str] = ()

    @property
    def headline(self) -> str:
        return (
            f"{self.question_id}: new results for {len(self.new):,} submissions, changed ones for "
            f"{len(self.changed):,}, and the same for {len(self.unchanged):,}."
        )

    @property
    def lists(self) -> dict[str, Sequence[str]]:
        lists = {
            "Tests": self.tests,
            "New results": self.new,
            "Changed results": self.changed,
            "Passed over, as an earlier text had the very same (--rerun takes them)": self.outdated,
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
    tests: Sequence[str] | None = None,
    rerun: bool = False,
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
        tests: The columns of a sheet that are tests, by name or by a pattern such as "test_*".
        rerun: Whether results that a submission's earlier text had too are those of its new one.
        encoding: That of a CSV file.
        dry_run: Whether to change nothing, and only say what would change.
    """
    found, notes = read_result_files(path, question, tests, encoding)
    with importing(course, path, dry_run, [question]) as course:
        tied = {option.test for option in rubrics.read_rubric(course, question).options}
        before = _names(results.read_results(course, question))
        slots = intake.read_slots(course, question)
        names = {slot.key: slot.submission_id for slot in slots}
        owners = ResultOwners(course, slots).of(found)
        states: dict[int, str] = {}
        by_tool, passed_over = _by_tool(found, owners)
        notes += note("Left out, as a file above it has the same tests", passed_over)
        former, old = {} if rerun else _former(course, question, found, owners), set[int]()
        for tool, given in by_tool.items():
            stored = results.tool_results(course, question, tool)
            repeated = {k for k in former.keys() & given.keys() if _repeats(given[k], former[k])}
            old |= {key for key in repeated if not _repeats(given[key], [stored.get(key, ())])}
            given = {key: own for key, own in given.items() if key not in old}
            if tool == sheets.TOOL:
                given, unscaled = _beside_earlier_sheets(given, stored)
                notes += note("A score of 1 is no pass, as others have more, in", unscaled)
            fresh = {key: own for key, own in given.items() if own != stored.get(key)}
            results.write_results(course, tool, fresh)
            states = dict.fromkeys(given, "same") | states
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
    named = list(dict.fromkeys(test.name for each in found for test in each.tests))
    outdated = [name for key, name in names.items() if key in old]
    return ImportedResults(question, new, changed, same, unmatched, missing, named, notes, outdated)


def _former(
    course: Course, question: str, found: Sequence[Results], owners: Sequence[list[Slot]]
) -> dict[int, list[tuple[TestResult, ...]]]:
    """The results of earlier texts, where no id of Gradescope's shows which text is meant."""
    former = results.former_results(course, question)
    for each, slots in zip(found, owners, strict=True) if former else ():
        attempts = set(map(gradescope_id, (*each.ids[:1], *each.path)))
        for slot in (slot for slot in slots if slot.lms_ids.get("gradescope") in attempts):
            former.pop(slot.key, None)
    return former


def _repeats(tests: Sequence[TestResult], runs: Sequence[Sequence[TestResult]]) -> bool:
    """Whether one of `runs` has some of these tests, and says just the same of each."""
    own = {test.name: test for test in tests}
    shared = ([(test, own[test.name]) for test in run if test.name in own] for run in runs)
    # A score's verdict depends on its sheet's row of maxima, which may have been added since.
    return any(
        pairs and all(a[2:] == b[2:] and (a.score is not None or a == b) for a, b in pairs)
        for pairs in shared
    )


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
    left, files = [], [file for file in files if file.tests != NOTHING_RAN] or files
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
