"""The generated programs are run, and must behave as their labels say."""

import ast
import copy

import pytest

from metalearn import InputError
from metalearn.data.rubrics.courses import generate_course


@pytest.fixture(scope="module")
def course():
    return generate_course()


def given(value, faults):
    """What is printed and what is returned."""
    return ([value], None) if "prints" in faults else ([], value)


def temperature(faults, typed):
    scaled = float(typed) * 9 // 5 if "floor-division" in faults else float(typed) * 9 / 5
    return [scaled + (-32 if "wrong-offset" in faults else 32)], None


def ticket_price(faults, typed):
    child = int(typed) < 12 + ("child-boundary" in faults)
    senior = int(typed) >= 65 + ("senior-boundary" in faults)
    return [5 if child else 7 if senior else 10], None


def sum_to(faults, n):
    n -= "stops-short" in faults
    total = n * (n + 1) // 2 + ("starts-at-one" in faults)
    return given(n if "overwrites" in faults else total, faults)


def count_vowels(faults, text):
    vowels = "aeio" if "missing-vowel" in faults else "aeiou"
    vowels += "" if "ignores-capitals" in faults else vowels.upper()
    return [], sum(map((text[:1] if "early-return" in faults else text).count, vowels))


def largest(faults, numbers):
    seen = numbers[:-1] if "skips-last" in faults else numbers
    seen = [*seen, 0] if "starts-at-zero" in faults else seen
    return given(min(seen) if "reversed" in faults else max(seen), faults)


def average(faults, numbers):
    if not numbers:
        return ZeroDivisionError if "empty-list" in faults else ([], 0)
    mean = sum(numbers) / len(numbers)
    return given(int(mean) if "floor-division" in faults else mean, faults)


def count_above(faults, numbers, limit):
    seen = numbers[:1] if "early-return" in faults else numbers
    count = sum(x > limit - ("counts-equal" in faults) for x in seen)
    return [], count + ("starts-at-one" in faults)


def sum_even(faults, typed):
    terms = range("odd-numbers" in faults, int(typed) + ("stops-short" not in faults), 2)
    return [terms[-1] if "overwrites" in faults else sum(terms)], None


CASES = {
    temperature: [("21.5",), ("-3",)],
    ticket_price: [("11",), ("12",), ("13",), ("64",), ("65",), ("66",)],
    sum_to: [(4,), (9,)],
    count_vowels: [("Education",), ("a QUIET room",), ("xyz",)],
    largest: [([3, 1, 8],), ([-4, -2, -9],), ([2, 7, 1],)],
    average: [([],), ([1, 2, 4],)],
    count_above: [([5, 3, 9, 1], 3), ([1, 4], 2)],
    sum_even: [("8",), ("11",)],
}


def behaviour(code, name, arguments):
    printed = []
    scope = {"print": printed.append, "input": lambda prompt="": arguments[0]}
    try:
        exec(code, scope)
        return printed, scope[name](*copy.deepcopy(arguments)) if name in scope else None
    except (TypeError, ZeroDivisionError) as error:
        return type(error)


def repaired(submission):
    """The text with the one character put back that a faulty line lacks."""
    lines = submission.text.split("\n")
    for number in submission.fault_lines:
        for mark in ":)":
            text = "\n".join([*lines[: number - 1], lines[number - 1] + mark, *lines[number:]])
            try:
                return compile(text, "<generated>", "exec")
            except SyntaxError:
                continue
    raise AssertionError(submission)


@pytest.mark.parametrize("oracle", CASES, ids=lambda oracle: oracle.__name__)
def test_programs_behave_as_labelled(course, oracle):
    question = course.questions[oracle.__name__.replace("_", "-")]

    def expected(faults):
        return [
            TypeError if "no-conversion" in faults else oracle(faults, *c) for c in CASES[oracle]
        ]

    for option in question.options[:-1]:
        assert expected({option.option_id}) != expected(set())
    for submission in question.submissions:
        if "syntax-error" in submission.labels:
            with pytest.raises(SyntaxError):
                ast.parse(submission.text)
            code = repaired(submission)
        else:
            code = compile(submission.text, "<generated>", "exec")
        found = [behaviour(code, oracle.__name__, case) for case in CASES[oracle]]
        assert found == expected(submission.labels), submission.text


def test_fault_lines_point_at_the_faults(course):
    signs = {"floor-division": "//", "prints": "print(", "early-return": "return", "reversed": "<"}
    for question in course.questions.values():
        for submission in question.submissions:
            lines = submission.text.split("\n")
            assert bool(submission.fault_lines) == bool(submission.labels)
            assert len(submission.fault_lines) <= len(submission.labels)
            for label in submission.labels & signs.keys():
                assert any(signs[label] in lines[n - 1] for n in submission.fault_lines)


def test_the_course_is_varied_and_has_every_split(course):
    assert set(course.splits) == {"train", "validation", "held-out-question", "held-out-exam"}
    assert {e.split for e in course.episodes} == set(course.splits) - {"train"}
    assert {(len(e.task.positive), len(e.task.query)) for e in course.episodes} == {(10, 20)}
    exams = {s: {course.questions[q].exam for q in ids} for s, ids in course.splits.items()}
    assert not exams["held-out-exam"] & exams["train"]
    assert exams["held-out-question"] <= exams["train"]
    for question in course.questions.values():
        assert 3 <= len(question.options) <= 5
        assert len({s.text for s in question.submissions}) > 110
        assert 20 < sum(not s.labels for s in question.submissions) < 80


def test_a_seed_repeats_a_small_course():
    first, again, other = (generate_course(students=12, seed=seed) for seed in (1, 1, 2))
    assert first.questions == again.questions != other.questions
    assert {e.split for e in first.episodes} == set(first.splits) - {"train"}
    with pytest.raises(InputError, match="12 or more"):
        generate_course(students=11)
