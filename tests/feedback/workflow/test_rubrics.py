"""Editing a rubric."""

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.store.rubrics import former_names

from ..support import OPTIONS


def test_an_edit_changes_only_what_it_is_given(course):
    new = fb.read_rubric(course, "q")
    assert new.max_wrong == 0.05
    fb.edit_rubric(course, "q", max_wrong=0.1, references=["x = 1", " ", "x = 1"], floor=0)
    fb.edit_rubric(course, "q", max_points=10, ceiling=12)
    edited = fb.edit_rubric(course, "q", prompt="Set x", ceiling=None)
    assert edited[6:] == (0.1, ("x = 1",), 10, 0, None)
    assert fb.edit_rubric(course, "q", references="y = 2").references == ("y = 2",)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"max_wrong": 5}, "such as 0.05"),
        ({"max_wrong": float("nan")}, "such as 0.05"),
        ({"floor": 3, "ceiling": 2}, "lowest score, 3, is above"),
        ({"floor": float("-inf")}, "finite"),
        ({"max_points": 0}, "above 0"),
        ({"references": [42]}, "a text, not 42"),
        ({"references": ["x" * 32_001]}, "32,000 bytes"),
        ({"references": [str(n) for n in range(51)]}, "limit is 50"),
    ],
)
def test_a_bad_edit_is_refused(course, edit, message):
    before = fb.read_rubric(course, "q")
    with pytest.raises(InputError, match=message):
        fb.edit_rubric(course, "q", **edit)
    assert fb.read_rubric(course, "q") == before


def test_an_option_keeps_its_former_names(course):
    for name in ("Second name", "Third name", "Third name"):
        fb.edit_rubric(course, "q", options=[OPTIONS[0]._replace(name=name), OPTIONS[1]])
    assert former_names(course, "q") == [("a", "", "Off by one"), ("a", "", "Second name")]
