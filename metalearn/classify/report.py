"""One self-contained page: the hypotheses that the examples allow, and where they disagree."""

import base64
import collections
import io
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from metalearn._io.archives import Entry
from metalearn.classify.assessment import Accuracy
from metalearn.classify.estimator import FewShotClassifier
from metalearn.classify.folders import printable
from metalearn.classify.hypotheses import Hypothesis, disputed, find_hypotheses, telling
from metalearn.classify.outcome import Learned, Outcome
from metalearn.data.images.loading import decode_files

_PICTURE_SIZE = 128
_A_ROW = 10
_NEARLY_ALL = 0.75
_SLACK = 0.25
"""How far a hypothesis's leave-one-out accuracy may be below the best one's."""


class Draws(NamedTuple):
    """What a `classifier`'s samples say of some `files` [m].

    Attributes:
        probabilities: [samples, m, classes].
        turns: The names of the labels that the samples took in turn, after none.
        label: The names of the label that all of them had.
    """

    classifier: FewShotClassifier
    files: list[Entry]
    probabilities: np.ndarray
    turns: Sequence[str]
    label: Sequence[str]


class _Rule(NamedTuple):
    """A `hypothesis`, with the `labels` whose samples are mostly in it. "" is no label.

    Its `name` is the attributes that nearly all of its samples ask for, or "".
    """

    hypothesis: Hypothesis
    labels: list[str]
    accuracy: Accuracy | None
    name: str


def report_page(outcome: Outcome, learned: Learned, examples: list[Entry], draws: Draws) -> bytes:
    """The page, for the files of the `learned` `examples`."""
    allowed, ruled_out = _rules(draws)
    hypotheses, classes = [rule.hypothesis for rule in allowed], range(len(outcome.classes))
    votes, contested = [h.probabilities.argmax(1) for h in hypotheses], disputed(hypotheses)

    def pictures(files: list[Entry], rows: Sequence[int]) -> list[dict[str, Any]]:
        return [{"row": row, **_picture(files[row])} for row in rows[:_A_ROW]]

    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        outcome=outcome,
        learned=learned,
        draws=draws,
        examples=[pictures(examples, np.flatnonzero(learned.y == c).tolist()) for c in classes],
        allowed=allowed,
        ruled_out=ruled_out,
        votes=votes,
        counts=[np.bincount(vote, minlength=len(classes)) for vote in votes],
        telling=[
            [pictures(draws.files, telling(hypotheses, i, c, _A_ROW)) for c in classes]
            for i in range(len(hypotheses))
        ],
        contested=len(contested),
        disputed=pictures(draws.files, contested),
    )
    return page.encode()


def _rules(draws: Draws) -> tuple[list[_Rule], list[_Rule]]:
    """The hypotheses that the examples allow, and those that do far worse on them."""
    names = ["", *draws.turns] if draws.turns else []
    turns = draws.classifier.draws_ % max(len(names), 1)
    rules = []
    for found in find_hypotheses(draws.probabilities, most=min(max(len(names), 4), 8)):
        own, sizes = (np.bincount(t, minlength=len(names)) for t in (turns[found.members], turns))
        labels = [name for i, name in enumerate(names) if 2 * own[i] > sizes[i]]
        asked = collections.Counter(a for i in found.members for a in draws.classifier.rules_[i])
        shared = sorted(
            a for a, count in asked.items() if count >= _NEARLY_ALL * len(found.members)
        )
        accuracy = draws.classifier.leave_one_out(found.members)
        rules.append(_Rule(found, labels, accuracy, " and ".join(shared)))
    best = max(rule.accuracy.right if rule.accuracy else 0 for rule in rules)

    def is_allowed(rule: _Rule) -> bool:
        return not rule.accuracy or best - rule.accuracy.right <= _SLACK * rule.accuracy.total

    return [r for r in rules if is_allowed(r)], [r for r in rules if not is_allowed(r)]


def _picture(file: Entry) -> dict[str, str]:
    (pixels,), content = decode_files([file], _PICTURE_SIZE), io.BytesIO()
    if not isinstance(pixels, str):  # It may have been deleted since it was classified.
        Image.fromarray(pixels).save(content, "JPEG", quality=85)
    return {"name": printable(file.name), "data": base64.b64encode(content.getvalue()).decode()}
