"""Answers are grouped only if they say the same."""

import pytest

from metalearn import data
from metalearn.feedback.workflow.grouping import alike_answers

LONG = "Since the block is less dense than the water that it pushes aside, I think that it {}"


def groups(*texts):
    work = tuple(data.Submission(str(n), str(n), text, frozenset()) for n, text in enumerate(texts))
    question = data.Question("q", exam="", prompt="", language="text", options=(), submissions=work)
    return alike_answers(question, None, None).tolist()


@pytest.mark.parametrize(
    "pair",
    [
        ("will float", "will sink"),
        ("will float", "will not float"),
        ("will float", "will float?"),
        ("is soluble", "is insoluble"),
        ("pushes the water", "the water pushes"),
        ("weighs 1.5 kg", "weighs 15 kg"),
        ("moves by 3", "moves by -3"),
        ("is n", "is n!"),
        ("is 10", "is 10!"),
    ],
)
def test_prose_that_may_mean_something_else_is_no_group(pair):
    assert groups(*map(LONG.format, pair)) == [0, 1]


def test_prose_that_differs_in_case_spacing_or_its_last_stop_is_a_group():
    assert groups("It will float", "it sinks", "it  will\nFLOAT. ", "It sinks!") == [0, 1, 0, 1]
