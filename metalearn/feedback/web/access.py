"""Who may use the instructor's pages: the token, the cookie, the grader's name, and forgery."""

import hmac
from typing import Any
from urllib.parse import urlsplit

import flask
from flask import g, request, session
from flask.sessions import SecureCookieSessionInterface

from metalearn.feedback.errors import ConflictError
from metalearn.feedback.pages.rendering import standalone
from metalearn.feedback.web.context import Reply, go, page, site
from metalearn.feedback.workflow import Course, access

MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES = 4 * 10**6, 200 * 10**6

routes = flask.Blueprint("access", __name__)
exits = flask.Blueprint("exits", __name__)
"""These are not behind the guard, so that signing out works from a tab that is already out."""


class _Cookie(SecureCookieSessionInterface):
    def get_cookie_path(self, app: flask.Flask) -> Any:
        """With none, the browser keeps it to the prefix under which it sees the app."""

    def get_cookie_secure(self, app: flask.Flask) -> bool:
        public = urlsplit(site().base_url or "")
        return public.scheme == "https" and public.hostname == urlsplit(request.host_url).hostname


def prepare(app: flask.Flask, course: Course) -> None:
    """Sets the app's secrets, which no link gives away, and its size limits."""
    secret = access.signing_secret(course).encode()

    def derived(purpose: bytes) -> str:
        return hmac.new(secret, purpose, "sha256").hexdigest()

    app.session_interface = _Cookie()
    app.config.update(
        SECRET_KEY=derived(b"cookie"),
        # Flask-WTF's token ends with its session, so a tab could not send the labels that it
        # holds once its grader had signed in again.
        CSRF_TOKEN=derived(b"forms"),
        # Browsers share a host's cookies between its ports, and so between courses.
        SESSION_COOKIE_NAME=f"course-{derived(b'name')[:12]}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=access.LIFETIME,
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES,
        MAX_FORM_PARTS=5_000,
        MAX_UPLOAD_BYTES=MAX_UPLOAD_BYTES,
    )


def own_secret() -> str:
    """What this browser's cookie holds of its sign-in, or ""."""
    return session.get("sign_in", "")


def guard() -> Reply | None:
    """Runs before each of the instructor's routes, and sets `g.grader`."""
    if "token" in request.args and request.method == "GET":
        return _enter(request.args["token"])
    if (grader := access.signed_in_as(site().course, own_secret())) is None:
        flask.abort(403, _why_shut_out())
    g.grader, view = grader, str(request.endpoint).rpartition(".")[2]
    if request.method == "POST":
        if view.startswith("upload_"):
            request.max_content_length = MAX_UPLOAD_BYTES
        _refuse_forgery()
    if g.grader or view == "sign_in":
        return None
    if request.method == "POST" or "/api/" in str(request.url_rule):
        flask.abort(403, "This browser needs a name. Give one on the course's page.")
    return go("sign-in")


@routes.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> Reply:
    if request.method != "POST":
        return page("sign_in.html", longest=access.MAX_NAME)
    name = request.form.get("name", "")
    try:
        access.give_name(site().course, own_secret(), name, take_over="take_over" in request.form)
    except ConflictError as error:
        return page("sign_in.html", longest=access.MAX_NAME, taken=error), 409
    return go("./")


@exits.post("/sign-out")
def sign_out() -> Reply:
    _refuse_forgery()
    access.sign_out(site().course, own_secret())
    session.clear()
    return go("signed-out")


@exits.get("/signed-out")
def signed_out() -> Reply:
    if access.signed_in_as(site().course, own_secret()) is not None:
        return go("./")
    return standalone("signed_out.html")


def _enter(token: str) -> Reply:
    """Exchanges the link's token for a cookie, and takes it out of the address."""
    if not (secret := access.sign_in(site().course, token, own_secret())):
        flask.abort(
            403,
            "This link is incomplete, or it has been replaced. "
            "Ask for the new one, which `serve` also prints when it starts.",
        )
    session.permanent, session["sign_in"] = True, secret
    query = {name: request.args[name] for name in ("q", "s", "queue") if name in request.args}
    return go(request.path.rpartition("/")[2] or "./", **query)


def _why_shut_out() -> str:
    if own_secret():
        return (
            "You have been signed out. Open the instructor's link again. "
            "If it has been replaced, ask for the new one."
        )
    return (
        "This page is for graders, who open the link that `serve` printed. "
        "If you are a student, open the private link that you were sent."
    )


def _refuse_forgery() -> None:
    given = request.headers.get("X-CSRF-Token") or request.form.get("csrf", "")
    # A former grader still knows the token, but cannot make a browser lie about a form's origin.
    from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if from_elsewhere or not access.same_secret(given, flask.current_app.config["CSRF_TOKEN"]):
        flask.abort(403, "This form did not come from the course's pages. Load it again.")
