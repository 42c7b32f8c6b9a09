"""The grading screen, and the requests that its script makes."""

import io
from pathlib import PurePosixPath
from typing import Any

import flask
from flask import g, request

from metalearn.errors import InputError
from metalearn.feedback.errors import NotFoundError
from metalearn.feedback.records.rubrics import RubricOption
from metalearn.feedback.web.cards import QUEUES, Json, card_json, end_json
from metalearn.feedback.web.context import argument, asked_question, number, page, site
from metalearn.feedback.workflow import rubrics
from metalearn.feedback.workflow.live import cards
from metalearn.feedback.workflow.live.writing import Adjustment, Seat, Sight, adjust_seen
from metalearn.feedback.workflow.release import disputes, responses

routes = flask.Blueprint("grading", __name__)

_REQUIRED = object()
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
def open_card() -> Json:
    """Claims and returns the submission `s`, or else the queue's next that is not in `skip`.

    With `needed`, the queue "label" ends where the grader can stop. With `grouped`, its next
    answer comes with those that are like it.
    """
    queue, seat = _queue(), _seat()
    with site().looking(argument("q"), claiming=True) as question:
        if "s" in request.args:
            take_over = _sent("take_over", bool, False)
            card = cards.open_card(question, argument("s"), seat, _alike(), take_over=take_over)
            return card_json(question, card, queue, blind="blind" in request.args)
        skip, grouped = _skipped(), _sent("grouped", bool, False)
        needed = queue == "label" and _sent("needed", bool, False)
        source = "review" if needed and question.book.rubric.options else queue
        if found := cards.next_card(question, source, seat, skip, grouped=grouped):
            return card_json(question, found, queue)
        return end_json(question, queue, cards.left_in(question, source, g.grader, skip))


@routes.get("/api/card")
def read_card() -> Json:
    queue = _queue()
    with site().looking(argument("q")) as question:
        if "s" not in request.args:
            return end_json(question, queue, cards.left_in(question, queue, g.grader, ()))
        card = cards.read_card(question, argument("s"), g.grader, _alike())
        return card_json(question, card, queue, blind="blind" in request.args)


@routes.post("/api/leave")
def leave() -> Json:
    """A screen that is closed frees its answers."""
    site().leave(_seat())
    return {}


@routes.post("/api/label")
def save_marks() -> Json:
    """Gives `marks` to the submission `s`, and to those in `alike`."""
    own = Sight(argument("s"), _sent("answer", int), _seen_marks(_sent("seen", dict, None)))
    alike = [_sight(each) for each in _sent("alike", list, [])]
    _check_group(alike)
    layout, marks = _sent("layout", str, None), _sent("marks", dict)
    return {"marks": site().label(argument("q"), [own, *alike], layout, marks, g.grader)}


@routes.post("/api/undo")
def undo_marks() -> Json:
    undone = site().undo(argument("q"), _seat())
    return {"id": next(iter(undone), None), "alike": undone[1:]}


@routes.post("/api/option")
def new_option() -> Json:
    name, item, feedback = (_sent(key, str).strip() for key in ("name", "item", "feedback"))
    points = number(_sent("points", str).strip() or "0", "The points")
    option = RubricOption("", name, item, feedback, points)
    return {"id": rubrics.add_option(site().course, argument("q"), option)}


@routes.get("/api/comments")
def earlier_comments() -> Json:
    return {"comments": [each._asdict() for each in asked_question().earlier_comments]}


@routes.post("/api/adjust")
def adjust() -> Json:
    match _sent("seen", dict):
        case {"points": int(points) | float(points), "comment": str(comment)}:
            seen = Adjustment(points, comment)
        case _:
            raise InputError("`seen` must have the `points` and `comment` that were shown")
    points = number(_sent("points", str).strip() or "0", "The adjustment")
    sight, new = (
        Sight(argument("s"), _sent("answer", int)),
        Adjustment(points, _sent("comment", str)),
    )
    return adjust_seen(site().course, argument("q"), sight, seen, new, g.grader)._asdict()


@routes.post("/api/thread")
def write_in_thread() -> Json:
    """Replies to, closes or reopens the thread whose latest message is `last`."""
    thread = site().course, argument("q"), argument("s"), _sent("last", int)
    match _sent("kind", str):
        case "reply":
            disputes.reply(*thread, _sent("text", str), g.grader)
        case "close":
            disputes.close(*thread, g.grader)
        case "reopen":
            disputes.reopen(*thread, g.grader)
        case _:
            raise InputError("`kind` must be reply, close or reopen")
    return {}


@routes.post("/api/resolve")
def resolve() -> Json:
    """One reply to all of a submission's threads, for scripts."""
    course, seen, reply = site().course, _sent("seen", list), _sent("reply", str)
    count = responses.resolve_disputes(course, argument("q"), argument("s"), seen, reply, g.grader)
    return {"resolved": count}


def _queue() -> str:
    if (queue := request.args.get("queue", "label")) not in QUEUES:
        raise NotFoundError(f"There is no queue {queue!r}")
    return queue


def _seat() -> Seat:
    return Seat(g.grader, request.args.get("screen", "")[:40])


def _alike() -> list[str]:
    _check_group(ids := request.args.getlist("alike"))
    return ids


def _check_group(alike: list) -> None:
    if len(alike) > cards.MAX_ALIKE:
        raise InputError(f"At most {cards.MAX_ALIKE} alike answers are graded with another")


def _sight(sent: object) -> Sight:
    match sent:
        case {"id": str(submission_id), "answer": int(answer), "seen": dict(seen)}:
            return Sight(submission_id, answer, _seen_marks(seen))
    raise InputError("Each of `alike` needs an `id`, an `answer` and `seen`")


def _seen_marks(seen: dict | None) -> dict[str, list[bool]] | None:
    if seen and not all(isinstance(marks, list) for marks in seen.values()):
        raise InputError("`seen` must have a list of marks for each option")
    return seen


def _skipped() -> set[str]:
    if not all(isinstance(key, str) for key in _sent("skip", list)):
        raise InputError("`skip` must be a list of ids")
    return set(_sent("skip", list))


def _sent(name: str, kind: type, default: Any = _REQUIRED) -> Any:
    try:
        body = request.get_json(silent=default is not _REQUIRED)
    except RecursionError:
        body = None
    value = body.get(name) if isinstance(body, dict) else None
    if value is None and default is not _REQUIRED:
        return default
    if not isinstance(value, kind):
        raise InputError(f"The request needs `{name}`, of type {kind.__name__}")
    return value
