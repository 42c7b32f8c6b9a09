"""The grading screen, and the requests that its script makes."""

import io
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Annotated

import flask
from flask import g, request
from pydantic import Field, FiniteFloat, StrictBool

from metalearn.errors import check_limit
from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.records.rubrics import RubricOption
from metalearn.feedback.web.cards import QUEUES, Json, card_json, end_json, revealed
from metalearn.feedback.web.context import argument, asked_question, page, site, with_body
from metalearn.feedback.workflow import rubrics
from metalearn.feedback.workflow.checks import sealing
from metalearn.feedback.workflow.live import cards, writing
from metalearn.feedback.workflow.live.standing import BLIND_QUEUES
from metalearn.feedback.workflow.live.writing import Adjustment, Seat, Sight
from metalearn.feedback.workflow.release import disputes

routes = flask.Blueprint("grading", __name__)

Members = Annotated[Sequence[Sight], Field(max_length=cards.MAX_ALIKE)]

# A browser shows these without running anything of the student's. Any other file is a download.
_SHOWN_TYPES = {
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
# A browser's viewer uses inline styles to fit a photo to the window.
_FILE_POLICY = (
    "default-src 'none'; img-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'"
)


@routes.get("/grade")
def screen() -> str:
    queue = _queue()
    with site().looking(argument("q")) as question:
        if "s" in request.args:  # An unknown submission gets an error page, not an empty screen.
            cards.read_card(question, argument("s"), g.grader)
        return page("grading/grade.html", question, queue=queue, queues=QUEUES)


@routes.get("/original")
def original() -> flask.Response:
    """A submission's file that could not be read as text."""
    content = cards.read_file(site().course, argument("q"), argument("s"), argument("name"))
    path = PurePosixPath("".join(filter(str.isprintable, argument("name"))))
    shown = _SHOWN_TYPES.get(path.suffix.lower())
    response = flask.send_file(
        io.BytesIO(content),
        shown or "application/octet-stream",
        as_attachment=not shown,
        download_name=path.name or "file",
    )
    response.headers.update({"Content-Security-Policy": _FILE_POLICY, "Cache-Control": "no-store"})
    return response


@routes.get("/api/status")
def status() -> Json:
    """Cheap enough to poll. The script asks for its card again when `stamp` changes."""
    stamp = site().poll(argument("q")) if "q" in request.args else None
    return site().worker.status()._asdict() | {"stamp": stamp}


@routes.post("/api/open")
@with_body
def open_card(
    skip: frozenset[str],
    needed: bool = False,
    untested: bool = False,
    grouped: bool = False,
    take_over: bool = False,
    left_as: dict[str, list[bool]] | None = None,
) -> Json:
    """Claims and returns the submission `s`, or else the queue's next that is not in `skip`.

    Args:
        skip: The ids that the grader has skipped.
        needed: Whether the queue "label" ends where the grader can stop.
        untested: Whether it offers answers that lack only the verdict of a test.
        grouped: Whether an answer comes with those that are like it, where its queue has groups.
        take_over: Whether to take `s` from a grader who has it open.
        left_as: The labels that `s` had when the grader left it. If another has worked on it
            since, the queue's next comes in its place.
    """
    queue, seat, key = _queue(), _seat(), request.args.get("s")
    with site().looking(argument("q"), claiming=True) as question:
        grouped &= queue not in BLIND_QUEUES
        if key is not None and (
            left_as is None or cards.is_as_left(question, key, g.grader, left_as)
        ):
            card = cards.open_card(
                question, key, seat, _alike(), grouped=grouped, take_over=take_over
            )
            return _noted(card_json(question, card, queue, blind="blind" in request.args))
        rows = cards.queue_rows(question, queue, needed=needed)
        if not untested:
            rows = rows[~cards.only_untested(question, queue)[rows]]
        if found := cards.next_card(question, rows, seat, skip, grouped=grouped):
            return _noted(card_json(question, found, queue))
        left = cards.left_in(question, queue, g.grader, skip, needed=needed)
        return end_json(question, queue, left)


@routes.get("/api/card")
def read_card() -> Json:
    queue = _queue()
    with site().looking(argument("q")) as question:
        if "s" not in request.args:
            return end_json(question, queue, cards.left_in(question, queue, g.grader, ()))
        card = cards.read_card(question, argument("s"), g.grader, _alike())
        shown = card_json(question, card, queue, blind="blind" in request.args)
    return _noted(shown)


@routes.post("/api/leave")
def leave() -> Json:
    """A screen that is closed frees its answers."""
    cards.leave(site().course, _seat())
    return {}


@routes.post("/api/label")
@with_body
def save_marks(
    answer: int,
    seen: dict[str, list[bool]],
    layout: str,
    marks: dict[str, StrictBool | None],
    alike: Members = (),
    blind: bool | None = None,
) -> Json:
    """Gives `marks` to the submission `s`, and to those in `alike`."""
    sights = [Sight(argument("s"), answer, seen), *alike]
    marks = writing.label_seen(site().course, argument("q"), sights, layout, marks, g.grader, blind)
    site().worker.refit(argument("q"))
    return {"marks": marks}


@routes.post("/api/tick")
@with_body
def tick(answer: int, alike: Members, ticked: bool) -> Json:
    sights = [Sight(argument("s"), answer, {}), *alike]
    writing.tick_seen(site().course, argument("q"), sights, ticked)
    return {}


@routes.post("/api/undo")
def undo_marks() -> Json:
    undone = writing.undo(site().course, argument("q"), _seat())
    site().worker.refit(argument("q"))
    return {"id": next(iter(undone), None), "alike": undone[1:]}


@routes.post("/api/option")
@with_body
def new_option(name: str, item: str = "", feedback: str = "", points: FiniteFloat = 0) -> Json:
    option = RubricOption("", name.strip(), item.strip(), feedback.strip(), points)
    return {"id": rubrics.add_option(site().course, argument("q"), option)}


@routes.get("/api/comments")
def earlier_comments() -> Json:
    return {"comments": [each._asdict() for each in asked_question().earlier_comments]}


@routes.post("/api/adjust")
@with_body
def adjust(answer: int, seen: Adjustment, points: float = 0, comment: str = "") -> Json:
    sight, new = Sight(argument("s"), answer, {}), Adjustment(points, comment)
    return writing.adjust_seen(site().course, argument("q"), sight, seen, new, g.grader)._asdict()


@routes.post("/api/thread")
@with_body
def write_in_thread(last: int, kind: disputes.Kind, text: str = "") -> Json:
    disputes.write(site().course, argument("q"), argument("s"), last, kind, text, g.grader)
    return {}


def _noted(card: Json) -> Json:
    sealing.note_shown(site().course, argument("q"), card["answer"], revealed(card))
    return card


def _queue() -> str:
    if (queue := request.args.get("queue", "label")) not in QUEUES:
        raise NotFoundError(f"There is no queue {queue!r}")
    return queue


def _seat() -> Seat:
    return Seat(g.grader, request.args.get("screen", "")[:40])


def _alike() -> list[str]:
    ids = request.args.getlist("alike")
    check_limit("The request", len(ids), cards.MAX_ALIKE, "alike answers")
    return ids
