"""An introductory Python course generated in code, for demonstrations and tests."""

import re
import string
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from metalearn.data.rubrics.course_templates import COMMENTS, EXERCISES, NAMES, Exercise
from metalearn.data.rubrics.episodes import with_episodes
from metalearn.data.rubrics.records import Option, Question, RubricSet, Submission
from metalearn.errors import InputError

_T = TypeVar("_T")

_SYNTAX_ERROR = ("syntax-error", "Syntax", "Has a syntax error", 0.04)
_FEWEST_STUDENTS = 12
_BLANK_LINE_CHANCE, _COMMENT_CHANCE = 0.06, 0.08  # Before each line, so that programs differ.
_CHOICE = re.compile("«(.*?)»")
_FAULTY = re.compile("@([a-z-]+):(.*)")


def generate_course(*, students: int = 120, seed: int = 0) -> RubricSet:
    """Eight questions in four exams, each answered once by every student.

    Labels and `fault_lines` are true by construction. Students keep their habits of naming and
    layout from question to question, and the weaker ones have more faults. There are all four
    splits, and episodes of 10 shots and 10 queries a class, or of `students // 12` if that is less.

    >>> course = generate_course(students=24)
    >>> course.questions["temperature"].options[0].name
    'Does not convert the input to a number'
    """
    if not isinstance(students, int | np.integer) or students < _FEWEST_STUDENTS:
        raise InputError(f"students must be an integer of {_FEWEST_STUDENTS} or more: {students!r}")
    rng = np.random.default_rng(seed)
    weakness = rng.lognormal(size=students)
    habits = [_habits(rng) for _ in range(students)]
    questions = {e.question_id: _question(rng, e, weakness, habits) for e in EXERCISES}
    splits: dict[str, tuple[str, ...]] = {}
    for exercise in EXERCISES:
        splits[exercise.split] = (*splits.get(exercise.split, ()), exercise.question_id)
    size = min(10, students // _FEWEST_STUDENTS)
    course = RubricSet("course", questions, splits, ())
    return with_episodes(course, seed=seed, shots=size, queries=size)


def _habits(rng: np.random.Generator) -> dict[str, str]:
    """A student's name for each variable's role, their "indent" and their "quote"."""
    layout = {"indent": ("    ", "    ", "    ", "  ", "\t"), "quote": ("'", '"')}
    return {role: _pick(rng, choices) for role, choices in (NAMES | layout).items()}


def _question(
    rng: np.random.Generator,
    exercise: Exercise,
    weakness: np.ndarray,
    habits: Sequence[dict[str, str]],
) -> Question:
    rubric = (*exercise.faults, _SYNTAX_ERROR)
    faults: list[set[str]] = [set() for _ in habits]
    for option_id, _, _, share in rubric:
        count = round(share * len(habits))
        for student in rng.choice(len(habits), count, replace=False, p=weakness / weakness.sum()):
            faults[student].add(option_id)
    submissions = []
    for number, (own, habit) in enumerate(zip(faults, habits, strict=True), 1):
        text, lines = _program(rng, _pick(rng, exercise.programs), own, habit)
        student_id = f"s{number:03d}"
        submission_id = f"{exercise.question_id}-{student_id}"
        submissions.append(Submission(submission_id, student_id, text, frozenset(own), lines))
    options = tuple(Option(key, name, item) for key, item, name, *_ in rubric)
    return Question(
        exercise.question_id, exercise.exam, exercise.prompt, "python", options, tuple(submissions)
    )


def _program(
    rng: np.random.Generator, template: str, faults: set[str], habits: dict[str, str]
) -> tuple[str, tuple[int, ...]]:
    """A student's text, and its faulty lines from 1."""
    lines: list[str] = []
    faulty: set[int] = set()
    for pattern in string.Template(template).substitute(habits).split("\n"):
        line, has_fault = _choose(rng, pattern, faults)
        code = line.lstrip(" ")
        indent = habits["indent"] * ((len(line) - len(code)) // 4)
        if lines and code and rng.random() < _BLANK_LINE_CHANCE:
            lines.append("")
        if code and rng.random() < _COMMENT_CHANCE:
            lines.append(f"{indent}# {_pick(rng, COMMENTS)}")
        lines.append(indent + code.replace("'", habits["quote"]))
        if has_fault:
            faulty.add(len(lines))
    if _SYNTAX_ERROR[0] in faults:
        ends = [i for i, line in enumerate(lines) if line.endswith(":")]
        index = _pick(rng, ends or [i for i, line in enumerate(lines) if line.endswith(")")])
        lines[index] = lines[index][:-1]
        faulty.add(index + 1)
    return "\n".join(lines) + "\n", tuple(sorted(faulty))


def _choose(rng: np.random.Generator, pattern: str, faults: set[str]) -> tuple[str, bool]:
    """A line with its choices made, and whether one of them is a fault."""
    parts, has_fault = _CHOICE.split(pattern), False
    for index in range(1, len(parts), 2):
        choices = parts[index].split("|")
        wrong = [m[2] for m in map(_FAULTY.fullmatch, choices) if m and m[1] in faults]
        parts[index] = _pick(rng, wrong or [c for c in choices if not _FAULTY.fullmatch(c)])
        has_fault |= bool(wrong)
    return "".join(parts), has_fault


def _pick(rng: np.random.Generator, choices: Sequence[_T]) -> _T:
    return choices[int(rng.integers(len(choices)))]
