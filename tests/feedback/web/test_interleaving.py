"""Graders, students, imports and a bad network, in random order. `worlds.py` has the invariants."""

import pytest

from .screens import group_answers
from .worlds import Auditing, Disputing, Grading

seeds = pytest.mark.parametrize("seed", range(2))


@pytest.fixture(autouse=True)
def _groups(monkeypatch):
    group_answers(monkeypatch)


def graders_steps(world):
    return {
        world.label: 5,
        world.finish: 2,
        world.go_on: 3,
        world.go_back: 2,
        world.undo: 2,
        world.comment: 1,
        world.arrive_late: 1,
        world.sleep: 2,
    }


@seeds
def test_a_label_is_what_a_person_meant_and_none_is_recorded_by_default(app, course, seed):
    world = Grading(app, course, seed)
    others = {world.tick: 2, world.resubmit: 0.5, world.import_marks: 0.5, world.reorder: 0.5}
    world.run(graders_steps(world) | others | {world.go_on: 6}, 120)
    assert {"labelled", "refused", "undone", "group", "ticked"} <= set(+world.happened)


@seeds
def test_an_audit_is_blind_and_stays_as_it_was_graded(app, course, seed):
    world = Auditing(app, course, seed)
    audit = {world.draw: 3, world.grade_blind: 5, world.cancel: 1, world.read_result: 2}
    world.run(graders_steps(world) | audit | {world.refit: 1, world.import_marks: 0.5}, 80)
    assert len(world.grades) > 1


@seeds
def test_no_word_is_dropped_and_students_see_only_what_was_released(app, course, seed):
    world = Disputing(app, course, seed)
    talk = {world.respond: 5, world.send_old_form: 4, world.reply: 7, world.edit_points: 2}
    world.run(graders_steps(world) | talk | {world.refit: 1, world.release: 0.5}, 80)
    assert world.happened["replied"] > 1
