"""JUnit XML, as pytest and Surefire write it."""

from xml.etree import ElementTree

from metalearn.feedback.importers.results.values import lines, tidy
from metalearn.feedback.records.uploads import TestResult


def read_tests(content: bytes) -> tuple[TestResult, ...]:
    """Its tests, each named after its class too. Nothing if it is some other XML."""
    tests: dict[str, TestResult] = {}
    for case in ElementTree.fromstring(content).iterfind(".//{*}testcase"):
        name = ".".join(filter(None, (case.get("classname"), case.get("name")))) or "Test"
        # A test that passed on a rerun has only children named flakyFailure or flakyError.
        faults = [*case.iterfind("{*}failure"), *case.iterfind("{*}error")]
        passed = False if faults else None if case.find("{*}skipped") is not None else True
        output = lines(*(part for fault in faults for part in _described(fault)))
        # A fault in a test's teardown comes as a second case of that name.
        if (earlier := tests.get(name)) and earlier.passed is False:
            passed, output = False, lines(earlier.output, output)
        tests[name] = TestResult(name, passed, None, output)
    return tidy(tests.values())


def _described(fault: ElementTree.Element) -> list[str]:
    message, detail = fault.get("message", ""), fault.text or ""
    return [detail] if message in detail else [message, detail]
