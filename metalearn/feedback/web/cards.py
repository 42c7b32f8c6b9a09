"""What the grading screen shows of one submission, or of the end of a queue."""

import collections
import itertools
import math
from typing import Any

import flask

from metalearn.feedback.records.gradebooks import NO, UNCHECKED, YES, Gradebook, Reason
from metalearn.feedback.web.differences import differences
from metalearn.feedback.workflow.live.cards import (
    Card,
    Left,
    Shown,
    is_check,
    left_to_tests,
    score_if_finished,
    untested,
)
from metalearn.feedback.workflow.live.standing import BLIND_QUEUES, Standing
from metalearn.feedback.workflow.live.writing import layout_version

Json = dict[str, Any]

QUEUES = {
    "label": "The riskiest and most instructive answers come first.",
    "disputes": "Students have written about this feedback.",
    "audit": "A random sample. The model's view is hidden, so that it cannot sway you.",
    "trial": "The trial gave these to a person. The model's view is hidden.",
}
_RANDOM_CHECK = "Drawn at random to check the model, whose view is hidden."
_REASONS = {
    Reason.FEW_LABELS: "too few labels",
    Reason.CONFLICT: "options conflict",
    Reason.UNREAD: "not read",
    Reason.COPIES_DIFFER: "copies differ",
}
_VALUES = {YES: True, NO: False}


def end_json(question: Standing, queue: str, left: Left) -> Json:
    """The screen's content when the queue has nothing for this grader."""
    html = {"end": _part("end", question, queue, left), "progress": _part("progress", question)}
    return _common(question) | {"id": None, "options": [], "alike": [], "html": html}


def card_json(question: Standing, card: Card, queue: str, *, blind: bool = False) -> Json:
    """With `blind`, the model's view stays hidden: a refit may end a check that is half done."""
    book, row = question.book, card.own.row
    blind |= queue in BLIND_QUEUES or bool(question.blind[row]) or is_check(book, row)
    if queue in BLIND_QUEUES:  # A student's dispute quotes the model's remark.
        card = card._replace(threads=[])
    html = _html(question, card, queue, blind)
    html["purpose"] = _RANDOM_CHECK if blind and queue == "label" else QUEUES[queue]
    return {
        **_common(question),
        **_sight(card.own),
        "alike": [_sight(x) | {"unticked": x.work.answer in card.unticked} for x in card.alike],
        "layout": layout_version(book.rubric),
        "blind": blind,
        "adjustment": card.adjustment._asdict(),
        "options": _options(question, card, blind),
        "disputes": [thread.option_id for thread in card.threads if thread.waiting],
        "html": html,
    }


def revealed(card: Json) -> list[str]:
    """The options on which a `card_json` gives the model's view away. A dispute quotes it."""
    return [
        option["id"]
        for option in card["options"]
        if (option["model"] or {}).get("suggestion") is not None
        or (card["html"]["disputes"] and option["mark"] is None)
    ]


def _common(question: Standing) -> Json:
    return {
        "stamp": question.stamp,
        "waiting": question.waiting,
        "to_open": str(question.outlook.to_open).replace(" to ", "–"),
    }


def _sight(shown: Shown) -> Json:
    """What a write sends back, to say what it saw."""
    given = collections.defaultdict(set)
    for each in shown.labels:
        given[each.option_id].add(bool(each.value))
    seen = {key: sorted(values) for key, values in given.items()}
    work = shown.work
    return {"id": work.submission_id, "answer": work.answer, "seen": seen, "holder": shown.holder}


def _options(question: Standing, card: Card, blind: bool) -> list[Json]:
    book, me, row = question.book, flask.g.grader, card.own.row
    options, tested = book.rubric.options, left_to_tests(question, row).tolist()
    waits = untested(book)[row].tolist()
    givers = {each.option_id: each.grader for each in card.own.labels}
    rivals = {i: [j for j in group if j != i] for group in book.rubric.exclusive for i in group}
    return [
        {
            "id": option.option_id,
            "name": option.name,
            "item": option.item,
            "points": option.points,
            "rivals": [options[j].option_id for j in rivals.get(i, [])],
            "mark": _VALUES.get(book.marks[row, i]),
            "by": None if givers.get(option.option_id) == me else givers.get(option.option_id),
            "verdict": _VALUES.get(book.tied[row, i]),
            "left_to_test": tested[i],
            "untested": waits[i],
            "model": None if blind or tested[i] else _view(book, row, i),
        }
        for i, option in enumerate(options)
    ]


def _view(book: Gradebook, row: int, column: int) -> Json | None:
    """The model's decision or its reason for deferring, and its probability where that is sound."""
    if book.marks[row, column] != UNCHECKED:
        return None
    chance, reason = float(book.probability[row, column]), Reason(book.reason[row, column])
    guess = math.isnan(chance) or reason in (Reason.FEW_LABELS, Reason.COPIES_DIFFER)
    decision = _VALUES.get(book.decision[row, column])
    return {
        "decision": decision,
        # Answers are deferred whole, so a deferred option may well be one that it is sure of.
        "suggestion": chance > 0.5 if decision is None and not guess else decision,
        "probability": None if guess else round(chance, 4),
        "reason": _REASONS.get(reason, ""),
    }


def _html(question: Standing, card: Card, queue: str, blind: bool) -> dict[str, str]:
    rubric, work, row = question.book.rubric, card.own.work, card.own.row
    names = {option.option_id: option.name for option in rubric.options}
    actions = itertools.groupby(reversed(card.history), lambda x: (x.grader, x.time, x.undone))
    alike = [
        (each, differences(work.text or "", each.work.text or "", rubric.language))
        for each in card.alike
    ]
    book = question.book
    by_model = bool(book.left_to_model[row].any())
    score = None if math.isnan(card.score) or (blind and by_model) else card.score
    finished = score_if_finished(book, card)
    unknown = math.isnan(finished) or (blind and untested(book)[row].any())
    if_finished = None if unknown else finished
    return {
        "progress": _part("progress", question),
        "about": _part("about", question.id, card, question.released_at and not blind),
        "conflicts": _part("conflicts", _differing_copies(card, names), _clashes(question, row)),
        "work": _part("text", question.id, work, card.files, rubric.language),
        "tests": _part("tests", card.tests),
        "alike": _part("alike", alike),
        "disputes": _part("disputes", card.threads, work, rubric.language),
        "history": _part("history", [(*key, list(group)) for key, group in actions], names),
        "score": _part("score", rubric, score, by_model, if_finished, queue),
        "adjusted": _part("adjusted", card.adjustment),
    }


def _differing_copies(card: Card, names: dict[str, str]) -> list[tuple[str, list, list]]:
    """Each option on which the text's copies differ, with its yes labels and its no labels."""
    sides: dict[str, tuple[list, list]] = collections.defaultdict(lambda: ([], []))
    for each in card.own.labels:
        sides[each.option_id][0 if each.value else 1].append(each)
    return [
        (names[key], yes, no) for key, (yes, no) in sides.items() if yes and no and key in names
    ]


def _clashes(question: Standing, row: int) -> list[list[str]]:
    """The names of options that exclude each other, and are all labelled yes."""
    rubric, marks = question.book.rubric, question.book.marks[row]
    chosen = ([rubric.options[i].name for i in g if marks[i] == YES] for g in rubric.exclusive)
    return [names for names in chosen if len(names) > 1]


def _part(name: str, *values: Any) -> str:
    return str(flask.get_template_attribute("grading/card.html", name)(*values)).strip()
