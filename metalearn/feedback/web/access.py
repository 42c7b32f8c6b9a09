"""Who may use the instructor's pages: the token, the cookie, the grader's name, and forgery."""

import hmac
from typing import Any
from urllib.parse import urlsplit

import flask
from flask import g, request, session
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue

from metalearn.feedback.course import Course
from metalearn.feedback.web.context import go, page, site

MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES = 4 * 10**6, 200 * 10**6
_MAX_NAME = 60

routes = flask.Blueprint("access", __name__)


class _Cookie(SecureCookieSessionInterface):
    def get_cookie_path(self, app: flask.Flask) -> Any:
        """With none, the browser keeps it to the prefix under which it sees the app."""

    def get_cookie_secure(self, app: flask.Flask) -> bool:
        public = urlsplit(site().base_url or "")
        return public.scheme == "https" and public.hostname == urlsplit(request.host_url).hostname


def prepare(app: flask.Flask, course: Course) -> None:
    """Sets the app's secrets, from which the token cannot be worked out, and its size limits."""

    def derived(purpose: bytes) -> str:
        return hmac.new(course.token.encode(), purpose, "sha256").hexdigest()

    app.session_interface = _Cookie()
    app.config.update(
        SECRET_KEY=derived(b"cookie"),
        CSRF_TOKEN=derived(b"forms"),
        # Browsers share a host's cookies between its ports, and so between courses.
        SESSION_COOKIE_NAME=f"course-{derived(b'name')[:12]}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES,
        MAX_FORM_PARTS=5_000,
        MAX_UPLOAD_BYTES=MAX_UPLOAD_BYTES,
    )


def guard() -> ResponseReturnValue | None:
    """Runs before each of the instructor's routes, and sets `g.grader`."""
    if "token" in request.args and request.method == "GET":
        if not _same(request.args["token"], site().course.token):
            flask.abort(403, "This is not the course's token. Use the link that `serve` printed.")
        session.permanent = True
        session.setdefault("grader", "")
        query = {name: request.args[name] for name in ("q", "s", "queue") if name in request.args}
        return go(request.path.rpartition("/")[2] or "./", **query)
    if "grader" not in session:
        flask.abort(
            403,
            "This page is for graders, who open the link that `serve` printed. "
            "If you are a student, open the private link that you were sent.",
        )
    g.grader, view = session["grader"], str(request.endpoint).rpartition(".")[2]
    if request.method == "POST":
        if view.startswith("upload_"):
            request.max_content_length = MAX_UPLOAD_BYTES
        given = request.headers.get("X-CSRF-Token") or request.form.get("csrf", "")
        if not _same(given, flask.current_app.config["CSRF_TOKEN"]):
            flask.abort(403, "This form did not come from the course's pages. Load it again.")
    if g.grader or view in ("sign_in", "sign_out"):
        return None
    if "/api/" in str(request.url_rule):
        flask.abort(403, "Give your name first, on the course's page.")
    return go("sign-in")


@routes.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    if request.method != "POST":
        return page("sign_in.html", longest=_MAX_NAME)
    name = " ".join(request.form.get("name", "").split())
    if not 0 < len(name) <= _MAX_NAME:
        raise ValueError(f"Give a name of 1 to {_MAX_NAME} characters")
    session["grader"] = name
    return go("./")


@routes.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    site().course.rows("DELETE FROM claims WHERE grader = ?", g.grader)
    session.clear()
    return go("./")


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
