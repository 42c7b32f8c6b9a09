"""Two graders, a bad network and imports, in random order: no label is lost or given unseen."""

import collections
import random
from typing import NamedTuple

import pytest

from metalearn.feedback import edit_rubric, read_gradebook, read_rubric
from metalearn.feedback.records.uploads import Work

from .screens import Screen, bring, group_answers, resubmit
from .support import IDS, LOOP, OPTIONS, Q

KEYS = sorted(option.option_id for option in OPTIONS)
NAMES = "first", "second"


class Action(NamedTuple):
    grader: str
    answers: list[int]
    marks: dict


class World:
    """Keeps its own list of the actions that were acknowledged, and not undone."""

    def __init__(self, app, course, seed):
        self.course, self.random = course, random.Random(seed)
        self.screens = {name: Screen(app, name) for name in NAMES}
        self.actions, self.delayed, self.awake = [], [], set()
        self.happened = collections.Counter()
        for name in NAMES:
            self.go_back(name)

    def marks(self, answer):
        marks = dict.fromkeys(KEYS)
        for action in self.actions:
            marks |= action.marks if answer in action.answers else {}
        return marks

    def deliver(self, send):
        """The reply may be lost, and a copy of the request may turn up much later."""
        reply = send()
        if reply.status_code == 200 and self.random.random() < 0.4:
            assert send().json == reply.json
            self.delayed.append(send)
        return reply

    def show(self, name, **where):
        card = self.screens[name].open(**where)
        if card["id"] is None:
            return self.go_back(name)
        assert {o["id"]: o["mark"] for o in card["options"]} == self.marks(card["answer"])
        return self.awake.add(name)

    def go_on(self, name):
        self.show(name)

    def go_back(self, name):
        self.show(name, s=self.random.choice(IDS[:3]))

    def label(self, name):
        screen, together = self.screens[name], self.random.random() < 0.5
        marks = {self.random.choice(KEYS): self.random.choice([True, True, False, None])}
        shown = [screen.card, *(screen.card["alike"] if together else [])]
        reply = self.deliver(screen.label(marks, together))
        assert reply.status_code in (200, 409)
        self.happened[reply.status_code] += 1
        if reply.status_code == 200:
            book, layout = read_gradebook(self.course, Q), screen.card["options"]
            assert [o["id"] for o in layout] == [o.option_id for o in book.rubric.options]
            for each in shown:
                assert book.answers[book.submission_ids.index(each["id"])] == each["answer"]
                for key, new in reply.json["marks"].items():
                    old = self.marks(each["answer"])[key]
                    assert old in (None, new, *each["seen"].get(key, ()))
            self.actions.append(Action(name, [x["answer"] for x in shown], reply.json["marks"]))
        self.show(name, s=screen.card["id"], alike=[x["id"] for x in screen.card["alike"]])

    def undo(self, name):
        undone = self.deliver(self.screens[name].undo()).json
        own = [i for i, action in enumerate(self.actions) if action.grader == name]
        assert (undone["id"] is None) == (not own)
        if own:
            del self.actions[own[-1]]
            self.show(name, s=undone["id"], alike=undone["alike"])

    def arrive_late(self, _):
        if self.delayed:
            assert self.delayed.pop(self.random.randrange(len(self.delayed)))().status_code == 200

    def sleep(self, name):
        """The laptop is shut for so long that its claims end."""
        self.course.write("UPDATE claims SET time = '2000' WHERE grader = ?", name)
        self.awake.discard(name)

    def resubmit(self, _):
        resubmit(self.course, self.random.randrange(3), f"x = {self.random.random()}")

    def import_marks(self, _):
        row, marks = self.random.randrange(3), {LOOP: self.random.random() < 0.5}
        answer = read_gradebook(self.course, Q).answers[row]
        if not any(each.grader == "import" and answer in each.answers for each in self.actions):
            bring(self.course, Work(IDS[row], None, marks=marks))
            self.actions.append(Action("import", [answer], marks))

    def reorder(self, _):
        edit_rubric(self.course, Q, options=read_rubric(self.course, Q).options[::-1])

    def check(self):
        book, values = read_gradebook(self.course, Q), {1: True, 0: False, -1: None}
        ids = [option.option_id for option in book.rubric.options]
        for answer, marks in zip(book.answers, book.marks, strict=True):
            assert dict(zip(ids, map(values.get, marks), strict=True)) == self.marks(answer)
        cards = [self.screens[name].card for name in self.awake]
        held = [x["answer"] for card in cards for x in (card, *card["alike"]) if not x["holder"]]
        assert len(held) == len(set(held))


@pytest.mark.parametrize("seed", range(3))
def test_no_label_is_lost_or_given_unseen(app, course, monkeypatch, seed):
    group_answers(monkeypatch)
    world = World(app, course, seed)
    steps = {
        world.label: 9,
        world.go_on: 2,
        world.go_back: 2,
        world.undo: 2,
        world.arrive_late: 2,
        world.sleep: 2,
        world.resubmit: 1,
        world.import_marks: 1,
        world.reorder: 0.5,
    }
    for step in world.random.choices(list(steps), list(steps.values()), k=100):
        step(world.random.choice(NAMES))
        world.check()
    assert world.happened[200] > 10
    assert world.happened[409] > 3
