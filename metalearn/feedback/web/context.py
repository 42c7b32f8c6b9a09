"""What every view needs: the site, the question that a request names, and checks of its input."""

import math
from typing import Any

import flask
from flask import request
from werkzeug import Response

from metalearn.errors import InputError
from metalearn.feedback.pages.rendering import link
from metalearn.feedback.workflow.live.site import Site
from metalearn.feedback.workflow.live.standing import Standing


def site() -> Site:
    return flask.current_app.extensions["site"]


def asked_question() -> Standing:
    return site().question(argument("q"))


def argument(name: str) -> str:
    if name not in request.args:
        raise InputError(f"The address is incomplete: it lacks {name!r}")
    return request.args[name]


def page(template: str, question: Standing | None = None, **values: Any) -> str:
    """One of the instructor's pages, about `question` if there is one."""
    if question:
        values |= {"question": question, "q": question.id, "book": question.book}
    name, status = site().course.path.name, site().worker.status()
    return flask.render_template(template, course_name=name, status=status, **values)


def go(path: str, message: str = "", **query: Any) -> Response:
    """Redirects to a page, which shows `message`."""
    if message:
        flask.flash(message)
    return flask.redirect(link(path, **query), 303)


def number(text: str, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{what} must be a number, not {text[:40]!r}")
    return value


def typed(name: str) -> str:
    """A field of the form, without the carriage returns that browsers add."""
    return request.form.get(name, "").replace("\r\n", "\n").strip()
