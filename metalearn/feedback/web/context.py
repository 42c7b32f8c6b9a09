"""What every page needs: the course, its worker, and the question that a request names."""

import math
from typing import Any

import flask
from flask import request
from werkzeug import Response

from metalearn.feedback.course import Course
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.web.rendering import link
from metalearn.feedback.web.worker import Worker


class Site:
    """One app's state, which its threads share."""

    def __init__(self, course: Course, worker: Worker, base_url: str | None) -> None:
        self.course, self.worker, self.base_url = course, worker, base_url
        self._books: dict[str, tuple[str, Gradebook]] = {}

    def stamp(self, question_id: str) -> str:
        """Changes whenever the question's gradebook does."""
        query = """SELECT q.revision, p.revision FROM questions q
            LEFT JOIN predictions p USING (question_id) WHERE question_id = ?"""
        return str(self.course.rows(query, question_id))

    def book(self, question_id: str) -> Gradebook:
        """The present gradebook, which is shared and must not be changed."""
        stamp, kept = self.stamp(question_id), self._books.get(question_id)
        if not kept or kept[0] != stamp:
            kept = self._books[question_id] = stamp, read_gradebook(self.course, question_id)
        return kept[1]


def site() -> Site:
    return flask.current_app.extensions["site"]


def asked_book() -> Gradebook:
    """The gradebook of the request's question, which becomes the worker's first concern."""
    book = site().book(argument("q"))
    site().worker.refit(book.rubric.question_id)
    return book


def argument(name: str) -> str:
    if name not in request.args:
        raise ValueError(f"The address is incomplete: it lacks {name!r}")
    return request.args[name]


def page(template: str, book: Gradebook | None = None, **values: Any) -> str:
    """One of the instructor's pages, about the question of `book` if there is one."""
    return flask.render_template(
        template,
        course_name=site().course.path.name,
        status=site().worker.status(),
        book=book,
        q=book and book.rubric.question_id,
        **values,
    )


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
        raise ValueError(f"{what} must be a number, not {text[:40]!r}")
    return value


def typed(text: str) -> str:
    """A form's text, without the carriage returns that browsers add."""
    return text.replace("\r\n", "\n").strip()
