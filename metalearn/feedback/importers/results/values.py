"""Numbers, words and lists of tests from a report whose fields may be of any type."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import click

from metalearn._io.cells import number
from metalearn._io.text import storable
from metalearn.errors import check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.records.uploads import TestResult

CRASH = "The autograder ran"
"""The name of the test that fails when the tool itself did."""

_NAME_CHARACTERS = 200


def amount(value: Any) -> float | None:
    found = number(str(value)) if isinstance(value, int | float | str) else None
    return found if found is not None and math.isfinite(found) else None


def lines(*values: Any) -> str:
    """The values that are words or numbers, one below the other."""
    texts = (str(value).strip() for value in values if isinstance(value, str | int | float))
    return "\n".join(filter(None, texts))


def records(value: Any) -> list[dict]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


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
