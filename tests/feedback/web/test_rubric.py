"""The rubric's editor."""

import re

import pytest

from metalearn.feedback import (
    NO,
    YES,
    RubricOption,
    edit_rubric,
    label,
    read_gradebook,
    read_rubric,
)
from metalearn.feedback.records import uploads
from metalearn.feedback.store.results import write_results
from metalearn.feedback.store.rubrics import stored_options

from .support import IDS, LOOP, OPTIONS, Q


def rubric_form(grader):
    form = {"row": ["1", "2"], "id-1": "prints", "name-1": "Renamed", "points-1": "-1.5"}
    form |= {"name-2": "Off by one", "base_points": "7", "language": "python"}
    form |= {"max_wrong": "5"}
    return form | {"version": re.search(r'"version" value="(\w+)"', grader.get("rubric").text)[1]}


def test_the_rubric_is_edited_without_losing_labels_or_another_edit(course, grader):
    label(course, Q, IDS[0], {"prints": True})
    form = rubric_form(grader)
    label(course, Q, IDS[1], {"prints": False})
    refused = grader.post("rubric", form | {"points-2": "many"})
    assert (refused.status_code, "Off by one" in refused.text) == (400, True)
    assert grader.post("rubric", form).status_code == 303
    rubric = read_rubric(course, Q)
    assert rubric.options == (
        RubricOption("prints", "Renamed", points=-1.5),
        RubricOption("off-by-one", "Off by one"),
    )
    assert rubric.base_points == 7
    assert read_gradebook(course, Q).marks[:2, 0].tolist() == [YES, NO]
    assert grader.get("rubric").text.count('aria-label="Removed" checked') == 2

    form = rubric_form(grader)
    added = {"name": "Silent", "item": "", "feedback": "", "points": ""}
    assert grader.api("option", added).json["id"] == "silent-2"
    assert grader.api("option", added).status_code == 400
    stale = grader.post("rubric", form | {"name-1": "Mine"})
    assert (stale.status_code, "Mine" in stale.text, "silent-2" in stale.text) == (409, True, True)
    assert read_rubric(course, Q).options[0].name == "Renamed"


def test_a_double_click_saves_once(course, grader):
    form = rubric_form(grader) | {"write": "1"}
    assert [grader.post("rubric", form).status_code for _ in range(2)] == [303, 303]
    assert [option.name for option in read_rubric(course, Q).options] == ["Renamed", "Off by one"]
    assert grader.get("rubric").text.count("The rubric is saved") == 1


def test_the_promise_limits_references_and_tests_are_saved(course, grader):
    name = "adds  up/1 <b>"
    write_results(course, "junit", {1: [uploads.TestResult(name, False, 0, "")]})
    (choice,) = set(re.findall(r'<option value="([^"]+)"', grader.get("rubric").text))
    form = {"max_wrong": "2.5", "max_points": "10", "floor": "0", "ceiling": ""}
    form |= {"references": ["  x = 1\r\ny = 2", " "], "test-1": choice}
    assert grader.post("rubric", rubric_form(grader) | form).status_code == 303
    saved = read_rubric(course, Q)
    assert saved.options[0].test == name
    assert saved[-5:] == (0.025, ("  x = 1\ny = 2",), 10, 0, None)
    assert 'name="max_wrong" value="2.5"' in grader.get("rubric").text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name-2": "", "points-2": "-3"}, "row 2 has no name"),
        ({"name-2": "", "item-2": "Style"}, "row 2 has no name"),
        ({"name-2": " renamed"}, "already"),
        ({"max_wrong": "100"}, "under 100%"),
        ({"floor": "5", "ceiling": "4"}, "is above the highest"),
    ],
)
def test_a_faulty_form_is_refused_and_shown_again(course, grader, fields, message):
    reply = grader.post("rubric", rubric_form(grader) | fields)
    assert (reply.status_code, message in reply.text, "Renamed" in reply.text) == (400, True, True)
    assert read_rubric(course, Q).options == OPTIONS


def test_twin_names_from_an_import_do_not_block_other_edits(course, grader):
    edit_rubric(course, Q, options=[RubricOption("a", "Correct"), RubricOption("b", "Correct")])
    twins = {"id-1": "a", "name-1": "Correct", "id-2": "b", "name-2": "Correct"}
    assert grader.post("rubric", rubric_form(grader) | twins).status_code == 303


def test_making_two_chosen_options_exclusive_is_reported(course, grader):
    label(course, Q, IDS[0], {LOOP: True, "prints": True})
    form = {"id-2": "a%2Fb%3A%20c%25", "exclusive-1": "on", "exclusive-2": "on"}
    grader.post("rubric", rubric_form(grader) | form)
    assert "both have a yes on 1 submission" in grader.get("rubric").text


def test_a_row_that_is_removed_keeps_its_edits(course, grader):
    form = {"removed-1": "on", "feedback-1": "Return it", "removed-2": "on", "row": list("123")}
    form |= {"id-3": "silent", "points-3": "-4", "removed-3": "on"}
    assert grader.post("rubric", rubric_form(grader) | form).status_code == 303
    assert read_rubric(course, Q).options == ()
    assert set(stored_options(course, Q, removed=True)) == {
        OPTIONS[0],
        RubricOption("prints", "Renamed", "", "Return it", -1.5),
        RubricOption("off-by-one", "Off by one"),
        RubricOption("silent", "Is silent", points=-4),
    }
