#!/usr/bin/env python3
"""Gives a Gradescope submission the result that its students already have. It runs no student code.

This file is the `run_autograder` of the exported zip. Gradescope starts it in /autograder, where
only the standard library is installed.
"""

import json
from pathlib import Path

UNKNOWN = "There is no result for this submission."
DIFFERENT = "The members of this group have different results."
ADVICE = "Gradescope needs a score, but this 0 is not your grade. Please ask your instructor."


def results_of(user: dict, students: list) -> list:
    """Those of the students who have this user's email, or else their school id."""
    for field in ("email", "sid"):
        sought = str(user.get(field) or "").strip().casefold()
        found = [each["results"] for each in students if each[field].casefold() == sought]
        if sought and found:
            return found
    return []


def main() -> None:
    users = json.loads(Path("submission_metadata.json").read_bytes())["users"]
    students = json.loads(Path("source/students.json").read_bytes())
    found = [results for user in users for results in results_of(user, students)]
    # A group has one result, which all of its members read.
    if found and all(results == found[0] for results in found):
        results = found[0]
    else:
        words = f"{DIFFERENT if found else UNKNOWN} {ADVICE}"
        results = {"score": 0, "output": words, "output_format": "text", "tests": []}
    Path("results").mkdir(exist_ok=True)
    Path("results/results.json").write_text(json.dumps(results), encoding="utf-8")


if __name__ == "__main__":
    main()
