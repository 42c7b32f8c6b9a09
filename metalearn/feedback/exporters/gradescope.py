"""Results in the form that a Gradescope autograder writes, and an autograder that serves them."""

import json
from importlib import resources
from typing import Any

from metalearn.errors import InputError
from metalearn.feedback.exporters.contents import Contents, Folder, Grade, Made, naming
from metalearn.feedback.exporters.files import file_names
from metalearn.feedback.exporters.scores import check_as_released, feedback_lines, scored, totals
from metalearn.feedback.pages.rendering import counted
from metalearn.feedback.records.uploads import Student

Json = dict[str, Any]

FOLDER = Folder("*/results.json", b'"name_format": "text"')

_SETUP = """#!/usr/bin/env bash
set -e
command -v python3 || { apt-get update && apt-get install -y python3; }
"""


def results_files(contents: Contents) -> Made:
    """For each student who has a score, STUDENT/results.json."""
    results, warnings = _results(contents)
    if not results:
        raise InputError("\n".join(["There is no score to write.", *warnings]))
    warnings += naming(
        "Students left out, because a result must have a score",
        _lacking(contents, results),
        in_full=False,
    )
    names = file_names(contents.people)
    files = ((f"{names[key]}/results.json", _encoded(own)) for key, own in results.items())
    return Made(files, f"The results of {counted(len(results), 'student')}.", warnings)


def autograder(contents: Contents) -> Made:
    """The files of an autograder that looks up each submitter's result, and runs nothing."""
    check_as_released(contents.questions())
    results, warnings = _results(contents)
    for problem in naming("Students who have no score", _lacking(contents, results), in_full=False):
        raise InputError(
            f"{problem}. Gradescope needs one for each, and would count 0. Finish their grading, "
            "or end the trial, first."
        )
    for problem in naming(
        "Groups whose members' results differ", _divided_groups(contents, results)
    ):
        raise InputError(
            f"{problem}. A group has one result in Gradescope, so choose only the questions that "
            "they handed in together."
        )
    people = [contents.people[key] for key in results]
    students = [
        {"sid": person.student_id, "email": _email(person), "results": results[person.student_id]}
        for person in people
    ]
    script = resources.files(__package__).joinpath("run_autograder.py").read_text("utf-8")
    files = {
        "setup.sh": _SETUP.encode(),
        "run_autograder": script.encode(),
        "students.json": _encoded(students),
    }
    warnings += naming(
        "Gradescope knows students by their email, so import a roster for those who have none",
        (person for person in people if not _email(person)),
    )
    summary = f"An autograder with the results of {counted(len(results), 'student')}."
    return Made(iter(files.items()), summary, warnings)


def _lacking(contents: Contents, results: dict[str, Json]) -> list[Student]:
    return [p for p in contents.people_of(contents.questions()) if p.student_id not in results]


def _divided_groups(contents: Contents, results: dict[str, Json]) -> list[str]:
    """A group's submission has one result, which all of its members read."""
    groups: dict[tuple[str, str], list[str]] = {}
    for question in contents.questions():
        for student_id, grade in question.by_student.items():
            if submission := grade.lms_ids.get("gradescope"):
                groups.setdefault((question.id, submission), []).append(student_id)
    return [
        " and ".join(str(contents.people[key]) for key in members)
        for members in dict.fromkeys(map(tuple, groups.values()))
        if any(results[key] != results[members[0]] for key in members)
    ]


def _results(contents: Contents) -> tuple[dict[str, Json], list[str]]:
    """The results.json of each student who has a total, with a test for each question."""
    questions = contents.questions()
    scored(questions)
    total, results = totals(questions, contents.people), {}
    for student_id, score in total.scores.items():
        own = {q.id: q.by_student[student_id] for q in questions if student_id in q.by_student}
        if score is not None:
            results[student_id] = {
                "score": score,
                "tests": [_test(name, grade) for name, grade in own.items()],
                "visibility": _visibility(any(grade.released for grade in own.values())),
            }
    return results, total.warnings


def _test(name: str, grade: Grade) -> Json:
    page = grade.page
    test: Json = {"name": name, "visibility": _visibility(grade.released)}
    passed = not page.pending and all(remark.points > 0 for remark in page.remarks)
    if page.score is not None:
        test["score"] = page.score
        if page.out_of is not None:
            test["max_score"], passed = page.out_of, page.score >= page.out_of
    return test | {
        "status": "passed" if passed else "failed",
        "output": "\n".join(feedback_lines(page)),
        "output_format": "text",
        "name_format": "text",
    }


def _visibility(released: bool) -> str:
    return "visible" if released else "after_published"


def _email(person: Student) -> str:
    return person.email or (person.student_id if "@" in person.student_id else "")


def _encoded(value: object) -> bytes:
    return json.dumps(value, indent=2).encode()
