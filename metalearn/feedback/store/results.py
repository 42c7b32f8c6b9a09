"""Autograders' results. They hold for the text that the submission had when they came."""

import json
from collections.abc import Collection, Mapping, Sequence

from metalearn.feedback.records.uploads import TestResult
from metalearn.feedback.store.course import Course

# The + keeps SQLite from joining by the text, which would pair each copy of it with every other.
_OWN = "results r ON r.submission = s.submission AND +r.answer = +s.answer"
_CURRENT = f"submissions s JOIN {_OWN}"


def read_results(course: Course, question_id: str) -> dict[int, tuple[TestResult, ...]]:
    """By submission's number, its tests or a copy's, if any. No name stands twice in one."""
    standing = _standing(course, "question_id = ?", question_id)
    return {key: _tests(texts) for key, texts in standing.items()}


def read_verdicts(
    course: Course, question_id: str, names: Collection[str]
) -> dict[tuple[int, str], bool | None]:
    """By submission's number and name, whether these tests passed. It builds no other's record."""
    return {
        (key, test[0]): test[1]
        for key, texts in _standing(course, "question_id = ?", question_id).items()
        for text in texts
        for test in json.loads(text)
        if test[0] in names
    }


def submission_results(course: Course, key: int) -> tuple[TestResult, ...]:
    """One submission's part of `read_results`."""
    copies = "s.answer = (SELECT answer FROM submissions WHERE submission = ?)"
    return _tests(_standing(course, copies, key).get(key, ()))


def tool_results(course: Course, question_id: str, tool: str) -> dict[int, tuple[TestResult, ...]]:
    """The submissions' own results that came in one format."""
    query = f"SELECT s.submission, tests FROM {_CURRENT} WHERE question_id = ? AND tool = ?"
    return {key: _tests([text]) for key, text in course.rows(query, question_id, tool)}


def former_results(course: Course, question_id: str) -> dict[int, list[tuple[TestResult, ...]]]:
    """By submission's number, the results of the texts that it had before."""
    query = """SELECT submission, tests FROM submissions s JOIN results r USING (submission)
        WHERE question_id = ? AND r.answer != s.answer"""
    found: dict[int, list[tuple[TestResult, ...]]] = {}
    for key, text in course.rows(query, question_id):
        found.setdefault(key, []).append(_tests([text]))
    return found


def tested_keys(course: Course, question_id: str) -> set[int]:
    """The numbers of the submissions that have results of their own."""
    query = f"SELECT s.submission FROM {_CURRENT} WHERE question_id = ?"
    return set(*course.columns(1, query, question_id))


def write_results(course: Course, tool: str, tests: Mapping[int, Sequence[TestResult]]) -> None:
    """Replaces what `tool` said of the present texts of the submissions with these numbers."""
    statement = """INSERT OR REPLACE INTO results (submission, tool, answer, tests)
        SELECT submission, ?, answer, ? FROM submissions WHERE submission = ?"""
    course.write_each(statement, ((tool, json.dumps(own), key) for key, own in tests.items()))


def _standing(course: Course, condition: str, value: str | int) -> dict[int, list[str]]:
    """Each tool's JSON for the submissions that meet `condition`: their own, or the last copy's."""
    query = f"""SELECT s.submission, s.answer, tests FROM submissions s LEFT JOIN {_OWN}
        WHERE {condition} ORDER BY r.rowid"""
    own: dict[int, list[str]] = {}
    answers = {}
    for key, answer, text in zip(*course.columns(3, query, value), strict=True):
        answers[key] = answer
        if text is not None:
            own.setdefault(key, []).append(text)
    by_text = {answers[key]: own[key] for key in sorted(own)}
    lacking = (key for key in answers if key not in own and answers[key] in by_text)
    return own | {key: by_text[answers[key]] for key in lacking}


def _tests(texts: Sequence[str]) -> tuple[TestResult, ...]:
    """Where two tools have a test of one name, the later import stands."""
    by_name = {test[0]: TestResult(*test) for text in texts for test in json.loads(text)}
    return tuple(by_name.values())
