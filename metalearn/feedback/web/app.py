"""The WSGI app: its routes, headers and error pages."""

import functools
import importlib
import mimetypes
import pkgutil
from urllib.parse import urlsplit

import flask
from flask import g, request
from werkzeug import exceptions

from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError, NotFoundError
from metalearn.feedback.pages import rendering
from metalearn.feedback.web import access, repeats, student, views
from metalearn.feedback.web.context import go
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.exporting import checked_base_url
from metalearn.feedback.workflow.live.site import Site
from metalearn.feedback.workflow.live.worker import Worker, explained
from metalearn.feedback.workflow.models import ModelSource

_STATUSES: dict[type, int] = {NotFoundError: 404, ConflictError: 409}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {rendering.STYLE.source}; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def create_app(
    course: Course,
    *,
    base_url: str | None = None,
    model: ModelSource = None,
    use_model: bool = True,
) -> flask.Flask:
    """The app, for one process. `app.extensions["site"].worker.close()` stops its model's thread.

    Args:
        course: The course.
        base_url: Where students reach the app. A proxy may strip its path or pass it on.
        model: What `load_model` takes. It loads in the background.
        use_model: False loads none, and serves the stored predictions.
    """
    base_url = checked_base_url(base_url)
    # Windows may have another type in its registry, and browsers refuse such a script.
    mimetypes.add_type("text/javascript", ".js")
    app = flask.Flask(__name__, static_folder=None)
    rendering.prepare(app.jinja_env)
    access.prepare(app, course)

    graders = _graders_routes()
    assets = flask.Blueprint("assets", __name__, static_folder="static")
    shared = functools.partial(flask.send_from_directory, rendering.FOLDER, "base.css")
    assets.add_url_rule("/static/base.css", "shared", shared)
    # Every link is relative, so the pages work under any prefix.
    prefix = urlsplit(base_url or "").path
    for number, start in enumerate(dict.fromkeys(["", prefix])):
        for routes in (graders, access.exits, student.routes, assets):
            app.register_blueprint(routes, url_prefix=start, name=f"{routes.name}{number}")
    if prefix:
        app.add_url_rule(prefix, "slash", lambda: go(prefix.rpartition("/")[2] + "/"))

    # Otherwise each thread compiles the page for its first student.
    rendering.standalone("student.html", student={"name": "-"}, works=[])
    app.after_request(_with_headers)
    app.register_error_handler(Exception, _error)
    app.extensions["site"] = Site(course, Worker(course, model, enabled=use_model), base_url)
    return app


def _graders_routes() -> flask.Blueprint:
    """The `routes` of every module of `views`, so that none can lack the guard."""
    graders = flask.Blueprint("graders", __name__)
    graders.before_request(access.guard)
    repeats.prepare(graders)
    graders.register_blueprint(access.routes)
    for found in pkgutil.iter_modules(views.__path__, f"{views.__name__}."):
        graders.register_blueprint(importlib.import_module(found.name).routes)
    return graders


def _with_headers(response: flask.Response) -> flask.Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    # A script cannot read a redirect, and following it would use up the next page's message.
    if response.status_code == 303 and "X-Outbox" in request.headers:
        response.status_code = 200
    return response


def _error(error: Exception) -> tuple[flask.Response | str, int]:
    if isinstance(error, exceptions.RequestEntityTooLarge):
        limit = (request.max_content_length or 0) // 10**6
        status, message = 413, f"That is too much to send at once. The limit is {limit} MB."
    elif isinstance(error, exceptions.HTTPException):
        status, message = error.code or 500, str(error.description)
    elif isinstance(error, InputError):
        status, message = _STATUSES.get(type(error), 400), str(error)
    else:
        flask.current_app.logger.error("%s failed", request.endpoint, exc_info=error)
        status, message = 500, "The server could not do that. Try again in a moment."
        if "grader" in g:
            message += f" ({explained(error)})"
    if "X-Outbox" in request.headers or "/api/" in str(request.url_rule):
        return flask.jsonify(error=message), status
    return rendering.standalone("error.html", message=message, home="grader" in g), status
