"""Autograders' results. They hold for the text that the submission had when they came."""

import json
from collections.abc import Collection, Mapping, Sequence

from metalearn.feedback.records.uploads import TestResult
from metalearn.feedback.store.course import Course

_CURRENT = "results JOIN submissions USING (submission, answer)"
# Each submission `s` with its own results or, if it has none, those of a copy of its text.
_STANDING = f"""submissions s JOIN results r ON r.answer = s.answer AND r.submission = coalesce(
    (SELECT submission FROM results WHERE submission = s.submission AND answer = s.answer),
    (SELECT max(submission) FROM {_CURRENT} WHERE answer = s.answer))"""
_OF_QUESTION = f"SELECT s.submission, tests FROM {_STANDING} WHERE question_id = ? ORDER BY r.rowid"


def read_results(course: Course, question_id: str) -> dict[int, tuple[TestResult, ...]]:
    """By submission's number, its tests or a copy's, if any. No name stands twice in one."""
    texts: dict[int, list[str]] = {}
    for key, text in zip(*course.columns(2, _OF_QUESTION, question_id), strict=True):
        texts.setdefault(key, []).append(text)
    return {key: _tests(own) for key, own in texts.items()}


def read_verdicts(
    course: Course, question_id: str, names: Collection[str]
) -> dict[tuple[int, str], bool | None]:
    """By submission's number and name, whether these tests passed. It builds no other's record."""
    return {
        (key, test[0]): test[1]
        for key, text in zip(*course.columns(2, _OF_QUESTION, question_id), strict=True)
        for test in json.loads(text)
        if test[0] in names
    }


def submission_results(course: Course, key: int) -> tuple[TestResult, ...]:
    """One submission's part of `read_results`."""
    query = f"SELECT tests FROM {_STANDING} WHERE s.submission = ? ORDER BY r.rowid"
    return _tests([text for (text,) in course.rows(query, key)])


def tool_results(course: Course, question_id: str, tool: str) -> dict[int, tuple[TestResult, ...]]:
    """The submissions' own results that came in one format."""
    query = f"SELECT submission, tests FROM {_CURRENT} WHERE question_id = ? AND tool = ?"
    return {key: _tests([text]) for key, text in course.rows(query, question_id, tool)}


def tested_keys(course: Course, question_id: str) -> set[int]:
    """The numbers of the submissions that have results of their own."""
    query = f"SELECT submission FROM {_CURRENT} WHERE question_id = ?"
    return set(*course.columns(1, query, question_id))


def write_results(course: Course, tool: str, tests: Mapping[int, Sequence[TestResult]]) -> None:
    """Replaces what `tool` said of the submissions with these numbers."""
    statement = """INSERT OR REPLACE INTO results (submission, tool, answer, tests)
        SELECT submission, ?, answer, ? FROM submissions WHERE submission = ?"""
    course.write_each(statement, ((tool, json.dumps(own), key) for key, own in tests.items()))


def _tests(texts: Sequence[str]) -> tuple[TestResult, ...]:
    """Where two tools have a test of one name, the later import stands."""
    by_name = {test[0]: TestResult(*test) for text in texts for test in json.loads(text)}
    return tuple(by_name.values())
