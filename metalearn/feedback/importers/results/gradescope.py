"""The `results.json` of Gradescope's autograders, and of Otter."""

from typing import Any

from metalearn.feedback.importers.results.values import CRASH, amount, lines, records, tidy
from metalearn.feedback.records.uploads import TestResult

TOOL = "results.json"

_OTTER_REMARKS = "Public Tests", "PDF Generation Failed"
_OTTER_CRASHES = "Autograder Failed", "Autograder Exception", "Autograder Error"
_OTTER_PASS, _OTTER_FAILURE = "All test cases passed", "Test case failed"
_STATUS = {"passed": True, "failed": False, "error": False, "skipped": None}


def read_tests(report: Any) -> tuple[TestResult, ...]:
    """Its tests, or else its one score. Nothing if it is some other JSON."""
    if not isinstance(report, dict):
        return ()
    tests = [_test(place, each) for place, each in enumerate(records(report.get("tests")), 1)]
    if found := [test for test in tests if test]:
        return tidy(found)
    score = amount(report.get("score"))
    output = lines(report.get("output"))
    return () if score is None else tidy([TestResult("Score", None, score, output)])


def _test(place: int, test: dict) -> TestResult | None:
    name = lines(test.get("name")) or f"Test {lines(test.get('number')) or place}"
    score, most = amount(test.get("score")), amount(test.get("max_score"))
    output, status = lines(test.get("output")), lines(test.get("status")).lower()
    if score is None and name in _OTTER_CRASHES:
        return TestResult(CRASH, False, None, output)
    if score is None and name in _OTTER_REMARKS:
        return None
    passed = None if score is None or most is None else score >= most - 1e-9
    if passed and not most:  # A test of no points has them all. Otter says in words how it went.
        passed = True if _OTTER_PASS in output else False if _OTTER_FAILURE in output else None
    return TestResult(name, _STATUS.get(status, passed), score, output)
