"""The WSGI app: its routes, headers and error pages."""

import mimetypes
from urllib.parse import urlsplit

import flask
from flask import g, request
from werkzeug import exceptions

from metalearn.feedback.course import Course
from metalearn.feedback.exports import checked_base_url
from metalearn.feedback.predictions import Model
from metalearn.feedback.web import (
    access,
    checks,
    grading,
    home,
    overview,
    release,
    rendering,
    rubric,
    student,
)
from metalearn.feedback.web.context import Site, go
from metalearn.feedback.web.worker import Worker

_HEADERS = {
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
    course: Course, *, base_url: str | None = None, model: Model = None, use_model: bool = True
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

    graders = flask.Blueprint("graders", __name__)
    graders.before_request(access.guard)
    for module in (access, home, rubric, grading, checks, overview, release):
        graders.register_blueprint(module.routes)
    assets = flask.Blueprint("assets", __name__, static_folder="static")
    # Every link is relative, so the pages work under any prefix.
    prefix = urlsplit(base_url or "").path
    for number, start in enumerate(dict.fromkeys(["", prefix])):
        for routes in (graders, student.routes, assets):
            app.register_blueprint(routes, url_prefix=start, name=f"{routes.name}{number}")
    if prefix:
        app.add_url_rule(prefix, "slash", lambda: go(prefix.rpartition("/")[2] + "/"))

    # Otherwise each thread compiles the page for its first student.
    rendering.standalone("student.html", student={"name": "-"}, works=[], shown=[])
    app.after_request(_with_headers)
    app.register_error_handler(Exception, _error)
    app.extensions["site"] = Site(course, Worker(course, model, enabled=use_model), base_url)
    return app


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _error(error: Exception) -> tuple[flask.Response | str, int]:
    if isinstance(error, exceptions.RequestEntityTooLarge):
        limit = (request.max_content_length or 0) // 10**6
        status, message = 413, f"That is too much to send at once. The limit is {limit} MB."
    elif isinstance(error, exceptions.HTTPException):
        status, message = error.code or 500, str(error.description)
    elif isinstance(error, ValueError):
        status, message = 400, str(error)
    elif type(error) is LookupError:
        status, message = 404, str(error)
    else:
        flask.current_app.logger.error("%s failed", request.endpoint, exc_info=error)
        status, message = 500, "The server could not do that. Try again in a moment."
        if "grader" in g:
            message += f" ({type(error).__name__}: {error})"
    if request.url_rule and "/api/" in request.url_rule.rule:
        return flask.jsonify(error=message), status
    return rendering.standalone("error.html", message=message, home="grader" in g), status
