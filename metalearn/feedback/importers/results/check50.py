"""What `check50 -o json` writes."""

from typing import Any

from metalearn.feedback.importers.results.values import CRASH, lines, records, tidy
from metalearn.feedback.records.uploads import TestResult


def is_report(report: Any) -> bool:
    return (
        isinstance(report, dict) and "slug" in report and bool({"results", "error"} & set(report))
    )


def read_tests(report: dict) -> tuple[TestResult, ...]:
    """A check that could not run, because one before it failed, neither passes nor fails."""
    if isinstance(error := report.get("error"), dict):
        return tidy([TestResult(CRASH, False, None, lines(error.get("type"), error.get("value")))])
    return tidy(map(_test, records(report.get("results"))))


def _test(check: dict) -> TestResult:
    cause = found if isinstance(found := check.get("cause"), dict) else {}
    compared = (f"{key}: {cause[key]}" for key in ("expected", "actual") if key in cause)
    output = lines(cause.get("rationale"), *compared, cause.get("help"))
    passed = check["passed"] if isinstance(check.get("passed"), bool) else None
    return TestResult(lines(check.get("name") or check.get("description")), passed, None, output)
