"""JUnit XML, as pytest, Surefire, Gradle, GoogleTest, Mocha and Jest write it."""

import collections
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from metalearn.feedback.importers.results.values import CRASH, NOTHING_RAN, amount, lines, tidy
from metalearn.feedback.records.uploads import TestResult

_RAN = "", "run", "completed", "pass", "passed", "success", "ok"
_FAILED = "fail", "failed", "failure", "error"
_NOT_LOADED = re.compile(
    r"^collection failure|Test suite failed to run|\binitializationError$|loader\._FailedTest"
)
"""What each runner calls the case that it makes up for a suite that it cannot load."""


def read_tests(content: bytes) -> tuple[TestResult, ...]:
    """Its tests, each named after its class too. Nothing if it is some other XML."""
    root = ElementTree.fromstring(content)
    suites = [each for each in root.iter() if each.find("{*}testcase") is not None]
    tests: list[tuple[str, TestResult]] = []
    crashes = list(_unclaimed_errors(root))
    for suite, case in ((s, case) for s in suites for case in s.iterfind("{*}testcase")):
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        # A test that passed on a rerun has only children named flakyFailure or flakyError.
        faults = [*case.iterfind("{*}failure"), *case.iterfind("{*}error")]
        output = lines(*(part for fault in faults for part in _described(fault)))
        message = faults[0].get("message", "") if faults else ""
        if not case.get("name", "").strip():
            crashes.append(output or "The run was interrupted")
        elif faults and any(map(_NOT_LOADED.search, (name, message))):
            crashes.append(output or name)
        elif tests and tests[-1][1].name == name and _is_teardown(faults):
            output = lines(tests[-1][1].output, output)
            tests[-1] = tests[-1][0], TestResult(name, False, None, output)
        else:
            passed = False if faults else _verdict(case)
            tests.append((suite.get("name", ""), TestResult(name, passed, None, output)))
    homes = collections.Counter(name for _, name in {(suite, t.name) for suite, t in tests})
    named = [t._replace(name=f"{s}.{t.name}") if homes[t.name] > 1 else t for s, t in tests]
    if crashes:
        named.append(TestResult(CRASH, False, None, lines(*crashes)))
    return tidy(named) or (NOTHING_RAN if _is_suite(root) else ())


def _is_suite(element: Element) -> bool:
    return element.tag.rpartition("}")[2] in ("testsuite", "testsuites")


def _unclaimed_errors(root: Element) -> list[str]:
    """The errors that a suite has, or counts, and that are no case's."""
    found = []
    for suite in filter(_is_suite, root.iter()):
        found += [lines(*_described(each)) for each in suite.iterfind("{*}error")]
        faults = suite.find(".//{*}error"), suite.find(".//{*}failure")
        if amount(suite.get("errors")) and faults == (None, None):
            found.append("A suite of tests could not be run")
    return found


def _verdict(case: Element) -> bool | None:
    """That of a case without a fault. Some runners say only in an attribute that it did not run."""
    said = [case.get(name, "").casefold() for name in ("status", "result")]
    if any(word in _FAILED for word in said):
        return False
    return True if case.find("{*}skipped") is None and all(w in _RAN for w in said) else None


def _is_teardown(faults: list[Element]) -> bool:
    """pytest reports an error in a test's teardown as a second case of that name."""
    return any(f.tag.endswith("error") and "teardown" in f.get("message", "") for f in faults)


def _described(fault: Element) -> list[str]:
    message, detail = fault.get("message", ""), fault.text or ""
    return [detail] if message in detail else [message, detail]
