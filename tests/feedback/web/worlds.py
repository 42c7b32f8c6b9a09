"""People at work on a course, with a record of their own of what each of them meant."""

import collections
import contextlib
import random
from typing import NamedTuple

import numpy as np

from metalearn import feedback as fb
from metalearn.errors import InputError
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.store import samples
from metalearn.feedback.store.gradebook import store_assessment
from metalearn.feedback.store.releases import released_token, student_feedback
from metalearn.feedback.workflow.checks import audits
from metalearn.feedback.workflow.release import disputes
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import on_page
from .screens import Screen, bring, resubmit
from .support import IDS, LOOP, OPTIONS, Q

KEYS = sorted(option.option_id for option in OPTIONS)
NAMES = "first", "second"


class Action(NamedTuple):
    grader: str
    answers: list[int]
    marks: dict
    blind: bool = False


class Grading:
    """Two graders on a bad network. `actions` are those that were acknowledged, and not undone."""

    queue = "label"

    def __init__(self, app, course, seed):
        self.app, self.course, self.random = app, course, random.Random(seed)
        self.screens = {name: Screen(app, name) for name in NAMES}
        self.actions, self.delayed, self.awake, self.imported = [], [], set(), set()
        self.stalled, self.ahead, self.unticked, self.comments = {}, {}, set(), {}
        self.happened = collections.Counter()
        for name in NAMES:
            self.jump(name)

    def run(self, steps, count):
        """A screen whose write is stalled can only wait for it, while all else goes on."""
        for step in self.random.choices(list(steps), list(steps.values()), k=count):
            name = self.random.choice(NAMES)
            if name not in self.stalled:
                step(name)
            elif self.random.random() < 0.5:
                self.stalled.pop(name)()
            self.check()

    def book(self):
        return fb.read_gradebook(self.course, Q)

    def marks(self, answer, *, blind=False):
        marks = dict.fromkeys(KEYS)
        for action in self.actions:
            marks |= action.marks if answer in action.answers and action.blind >= blind else {}
        return marks

    def send(self, name, request, accepted):
        """It may stall, its reply may be lost, and a copy of it may turn up much later."""

        def deliver():
            reply = request()
            assert reply.status_code in (200, 409), reply.text
            self.happened[accepted.__name__ if reply.status_code == 200 else "refused"] += 1
            if reply.status_code == 200:
                accepted(reply.json)
                if self.random.random() < 0.4:
                    assert request().json == reply.json
                    self.delayed.append(request)
            card = self.screens[name].card
            self.show(name, s=card["id"], alike=[each["id"] for each in card["alike"]])

        if self.random.random() < 0.3:
            self.stalled[name] = deliver
        else:
            deliver()

    def show(self, name, **where):
        card = self.screens[name].open(**{"queue": self.queue} | where)
        if card["id"] is None:
            return self.jump(name)
        assert {o["id"]: o["mark"] for o in card["options"]} == self.marks(card["answer"])
        for each in card["alike"]:
            assert each["unticked"] == (
                frozenset([card["answer"], each["answer"]]) in self.unticked
            )
        return self.awake.add(name)

    def jump(self, name):
        self.show(name, s=self.random.choice(IDS[:4]))

    def go_back(self, name):
        self.ahead[name] = self.screens[name].card
        self.jump(name)

    def go_on(self, name):
        """To where Back came from, but never to what another grader has finished meanwhile."""
        if not (left := self.ahead.pop(name, None)):
            return self.show(name, needed=False)
        card = self.screens[name].open(left["id"], queue=self.queue, left_as=left["seen"])
        theirs = [
            option
            for option in card["options"]
            if option["by"] and option["mark"] not in left["seen"].get(option["id"], ())
        ]
        assert not card.get("holder")
        assert not theirs or None in self.marks(card["answer"]).values()
        self.happened["passed over"] += card["id"] != left["id"]
        return self.show(name, s=card["id"])

    def label(self, name):
        marks = {self.random.choice(KEYS): self.random.choice([True, True, False, None])}
        self.give(name, marks, together=self.random.random() < 0.5)

    def finish(self, name):
        options = self.screens[name].card["options"]
        self.give(name, {o["id"]: bool(o["mark"]) for o in options}, together=True)

    def give(self, name, marks, together):
        def labelled(reply):
            book = self.book()
            assert [o["id"] for o in card["options"]] == [o.option_id for o in book.rubric.options]
            for each in shown:
                assert book.answers[book.submission_ids.index(each["id"])] == each["answer"]
                for key, new in reply["marks"].items():
                    old = self.marks(each["answer"])[key]
                    assert old in (None, new, *each["seen"].get(key, ()))
            answers = [each["answer"] for each in shown]
            assert not any(frozenset([answers[0], other]) in self.unticked for other in answers)
            self.actions.append(Action(name, answers, reply["marks"], card["blind"]))
            if len(shown) > 1:  # A correction will find the whole group.
                group = self.screens[name].open(card["id"], queue=self.queue)["alike"]
                assert [each["answer"] for each in group] == answers[1:]
                self.screens[name].card = card
                self.happened["group"] += 1

        card = self.screens[name].card
        shown = [card, *(each for each in card["alike"] if together and not each["unticked"])]
        self.send(name, self.screens[name].label(marks, together), labelled)

    def tick(self, name):
        def ticked(_):
            self.unticked -= {pair}
            self.unticked |= set() if member["unticked"] else {pair}

        if not self.screens[name].card["alike"]:
            self.show(name, skip=IDS[:6])
        if (card := self.screens[name].card)["alike"]:
            member = self.random.choice(card["alike"])
            pair = frozenset([card["answer"], member["answer"]])
            self.send(name, self.screens[name].tick([member], member["unticked"]), ticked)

    def undo(self, name):
        def undone(reply):
            own = [i for i, action in enumerate(self.actions) if action.grader == name]
            assert (reply["id"] is None) == (not own)
            if own:
                del self.actions[own[-1]]
                self.ahead[name] = self.screens[name].card
                self.screens[name].open(reply["id"], reply["alike"], self.queue)

        self.send(name, self.screens[name].undo(), undone)

    def comment(self, name):
        def commented(_):
            assert self.comments.get(card["id"], "") == card["adjustment"]["comment"]
            self.comments[card["id"]] = text

        card, text = self.screens[name].card, f"Comment {self.random.random()}"
        body = {"answer": card["answer"], "seen": card["adjustment"], "comment": text}
        self.send(name, self.screens[name].write("adjust", body, s=card["id"]), commented)

    def arrive_late(self, _):
        if self.delayed:
            assert self.delayed.pop(self.random.randrange(len(self.delayed)))().status_code == 200

    def sleep(self, _):
        """A laptop is shut for so long that its claims end, perhaps with a write on its way."""
        name = self.random.choice(NAMES)
        self.course.write("UPDATE claims SET time = '2000' WHERE grader = ?", name)
        self.awake.discard(name)

    def resubmit(self, _):
        resubmit(self.course, self.random.randrange(3), f"x = {self.random.random()}")

    def import_marks(self, _):
        row, marks = self.random.randrange(3), {LOOP: self.random.random() < 0.5}
        if row not in self.imported:  # A sheet that repeats a mark changes nothing.
            self.imported.add(row)
            bring(self.course, Work(IDS[row], None, marks=marks))
            self.actions.append(Action("import", [self.book().answers[row]], marks))

    def reorder(self, _):
        fb.edit_rubric(self.course, Q, options=self.book().rubric.options[::-1])

    def refit(self, _):
        """The model says yes or no at random to the loop, and no to the rest."""
        book = self.book()
        answers, rows = np.unique(book.answers, return_index=True)
        loop = [option.option_id == LOOP for option in book.rubric.options]
        decision = np.outer(self.random.choices([0, 1], k=len(rows)), loop)
        said = fb.Assessment(0.98 * decision + 0.01, decision, 0 * decision, np.arange(len(rows)))
        store_assessment(self.course, book.rubric, answers, book.marks[rows], said)

    def check(self):
        """Every label and comment is one that somebody gave, and no two hold one answer."""
        book, values = self.book(), {1: True, 0: False, -1: None}
        ids = [option.option_id for option in book.rubric.options]
        for answer, marks in zip(book.answers, book.marks, strict=True):
            assert dict(zip(ids, map(values.get, marks), strict=True)) == self.marks(answer)
        assert list(book.comments) == [self.comments.get(key, "") for key in IDS]
        cards = [self.screens[name].card for name in self.awake]
        held = [x["answer"] for card in cards for x in (card, *card["alike"]) if not x["holder"]]
        assert len(held) == len(set(held))


class Auditing(Grading):
    """`grades` are the sealed ones by audit and text, and `blind` the marks before this step."""

    def __init__(self, app, course, seed):
        super().__init__(app, course, seed)
        self.grades, self.blind = {}, {}
        self.refit(None)
        self.draw(None)

    def grade_blind(self, name):
        skip = self.random.sample(IDS, 3)
        self.show(name, queue="audit", skip=skip)
        self.finish(name)

    def draw(self, _):
        with contextlib.suppress(InputError):  # Nothing may be left that can be graded blind.
            fb.draw_audit(self.course, Q, 4, seed=0, restart=self.random.random() < 0.2)

    def cancel(self, _):
        before = self.graded_texts()
        fb.cancel_audit(self.course, Q)
        assert not len(audits.waiting_rows(self.course, self.book()))
        assert self.graded_texts() == before

    def graded_texts(self):
        """Reads the audits' results, which must be those of their sealed grades."""
        findings, texts = audits.all_findings(self.course, self.book()), set()
        for audit, found in zip(samples.read_audits(self.course, Q)[::-1], findings, strict=True):
            graded = [
                x for x in samples.read_draws(self.course, audit) if x.marks and not x.skipped
            ]
            wrong = [
                x for x in graded if any(d not in (-1, x.marks[k]) for k, d in x.decisions.items())
            ]
            assert (found.report.graded, len(found.wrong_ids)) == (len(graded), len(wrong))
            texts |= {(audit.number, draw.answer) for draw in graded}
        return texts

    def read_result(self, _):
        self.graded_texts()

    def check(self):
        """A grade is what was given blind, and once it is sealed it stays."""
        super().check()
        draws = {
            (audit.number, draw.answer): draw
            for audit in samples.read_audits(self.course, Q)
            for draw in samples.read_draws(self.course, audit)
            if draw.marks
        }
        for key in draws.keys() - self.grades.keys():
            draw = draws[key]
            assert all(draw.marks[o] == self.blind[draw.answer][o] for o in draw.decisions)
            self.grades[key] = draw.marks
        assert {key: draw.marks for key, draw in draws.items()} == self.grades
        self.blind |= {text: self.marks(text, blind=True) for text in self.book().answers.tolist()}


class Disputing(Grading):
    """Students have their pages. `words` are what each side has had acknowledged."""

    queue = "disputes"

    def __init__(self, app, course, seed):
        super().__init__(app, course, seed)
        self.refit(None)
        self.release(None)
        self.words, self.forms, self.waiting = collections.defaultdict(list), [], set()

    def page(self, key):
        (work,) = student_feedback(self.course, released_token(self.course, Q, key))[1]
        return work

    def result(self, key):
        return (work := self.page(key)).score, work.base_points, work.remarks, work.comment

    def release(self, _):
        release_question(self.course, Q, None)
        self.rubric, self.results = self.book().rubric, {key: self.result(key) for key in IDS[:4]}

    def edit_points(self, _):
        rubric, points = self.book().rubric, self.random.randrange(1, 9)
        options = [
            option._replace(points=-points, feedback=str(points)) for option in rubric.options
        ]
        fb.edit_rubric(self.course, Q, options=options, base_points=points)

    def respond(self, _):
        """On a page that is freshly loaded. A comment may be one that was made before."""
        key, agrees = self.random.choice(IDS[:3]), self.random.random() < 0.4
        text = "" if agrees else self.random.choice(["Why?", "It is right"])
        form = on_page(self.course, key, {"agrees:": "yes" if agrees else "no", "comment:": text})
        self.forms.append((key, form | {"seen": str(self.page(key).last)}))
        self.send_form(*self.forms[-1])
        self.words[key] += [text] * (not agrees)
        if not agrees:
            self.waiting.add(key)
        elif not any(thread.waiting for thread in disputes.threads(self.course, Q, key)):
            self.waiting.discard(key)

    def send_old_form(self, _):
        if self.forms:
            self.send_form(*self.random.choice(self.forms))

    def send_form(self, key, form):
        address = f"/s/{released_token(self.course, Q, key)}"
        assert self.app.test_client().post(address, data=form).status_code == 303

    def reply(self, name):
        def replied(_):
            self.words[key].append(text)
            self.waiting.discard(key)
            self.results[key] = self.result(key)

        key, text = self.random.choice(IDS[:3]), f"Reply {self.random.random()}"
        self.show(name, s=key)
        for thread in disputes.threads(self.course, Q, key):
            body = {"last": thread.last, "kind": "reply", "text": text}
            self.send(name, self.screens[name].write("thread", body, s=key), replied)

    def check(self):
        """No word is lost or doubled, no dispute closes by itself, and no edit gets out."""
        super().check()
        released = {o.option_id: (o.feedback or o.name, o.points) for o in self.rubric.options}
        for key, result in self.results.items():
            threads = disputes.threads(self.course, Q, key)
            assert [m.text for t in threads for m in t.messages if m.text] == self.words[key]
            assert any(thread.waiting for thread in threads) == (key in self.waiting), threads
            _, base_points, remarks, _ = result
            assert (self.result(key), base_points) == (result, self.rubric.base_points)
            assert all((each.text, each.points) == released[each.option_id] for each in remarks)
