"""Numbers, words and lists of tests from a report whose fields may be of any type."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import click

from metalearn._io.cells import number
from metalearn._io.text import storable
from metalearn.errors import check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.records.uploads import Results, TestResult

CRASH = "The autograder ran"
"""The name of the test that fails when the tool itself did."""

NOTHING_RAN = (TestResult(CRASH, False, None, "The report has no tests"),)

_NAME_CHARACTERS = 200
_THOUSANDS = re.compile(r"[1-9]\d*,\d{3}$")
_COPY = re.compile(r"(.*) \(\d+\)")


def amount(value: Any) -> float | None:
    """A number, or None. That includes a text such as 1,500, which may be 1500 or 1.5."""
    is_plain = isinstance(value, int | float | str) and not _THOUSANDS.search(str(value))
    found = number(str(value)) if is_plain else None
    return found if found is not None and math.isfinite(found) else None


def lines(*values: Any) -> str:
    """The values that are words or numbers, one below the other."""
    texts = (str(value).strip() for value in values if isinstance(value, str | int | float))
    return "\n".join(filter(None, texts))


def records(value: Any) -> list[dict]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def without_mix_ups(found: Sequence[Results]) -> list[Results]:
    """Tests of one name are told apart by their order, which says nothing where one is missing."""
    names = {test.name for each in found for test in each.tests}
    copies = {name: m[1] for name in names if (m := _COPY.fullmatch(name)) and m[1] in names}
    copies |= {first: first for first in copies.values()}
    most, told = Counter(copies.values()), []
    for each in found:
        own = Counter(copies[test.name] for test in each.tests if test.name in copies)
        unsure = {name for name, first in copies.items() if own[first] < most[first]}
        tests = (t._replace(passed=None, score=None) if t.name in unsure else t for t in each.tests)
        told.append(each._replace(tests=tuple(tests)))
    return told


def tidy(tests: Iterable[TestResult]) -> tuple[TestResult, ...]:
    """The tests with names that differ, no terminal colours, and long output cut in the middle."""
    found, seen, half = [], Counter[str](), limits.MAX_OUTPUT_CHARACTERS // 2
    for name, passed, score, output in tests:
        name, output = (storable(click.unstyle(text)) for text in (name, output))
        name = " ".join(name[:_NAME_CHARACTERS].split())
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        output = output if len(output) <= 2 * half else f"{output[:half]}\n...\n{output[-half:]}"
        found.append(TestResult(name, passed, score, output))
        check_limit("A report", len(found), limits.MAX_TESTS, "tests")
    return tuple(found)
