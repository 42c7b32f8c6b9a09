"""The release page's files: what to know of each, and its download."""

import base64
from typing import Any

import flask
from flask import request

from metalearn.errors import InputError
from metalearn.feedback.exporters import FORMATS
from metalearn.feedback.exporters.contents import Template
from metalearn.feedback.web.context import Reply, argument, asked_question, page, site, typed
from metalearn.feedback.workflow import exporting

routes = flask.Blueprint("exports", __name__)


@routes.get("/download")
def download() -> flask.Response:
    content, _ = exporting.download(site().course, _order(name := argument("file")))
    disposition = {"Content-Disposition": f"attachment; filename={name}"}
    return flask.Response(content, mimetype=_media_type(name), headers=disposition)


@routes.get("/export")
def report() -> Reply:
    """A file's warnings with its link, since a download alone would hide them."""
    return _report(_order(argument("file")))


@routes.post("/export")
def upload_template() -> Reply:
    """The same for a file that the form describes. A field that its format lacks is ignored."""
    order = _order(typed("file"))._replace(questions=request.form.getlist("questions"))
    if not order.questions:
        return _page(problem="Choose at least one question."), 400
    takes, file = FORMATS[order.format].template, request.files.get("template")
    if takes and file and file.filename:
        template = Template(file.filename, file.read(), typed("encoding") or None)
        order = order._replace(template=template)
    if takes == "needed":
        column = typed("column") if order.format != "moodle" else ""
        order = order._replace(column=column or None, scale=typed("scale") or None)
    if order.format == "moodle":
        order = order._replace(overwrite_comments=bool(typed("overwrite_comments")))
    return _report(order)


def _report(order: exporting.Order) -> Reply:
    try:
        content, made = exporting.download(site().course, order, with_content=bool(order.template))
    except InputError as error:
        return _page(problem=str(error)), 400
    # The server keeps no template, so a file that was made from one travels within the page.
    name = FORMATS[order.format].download
    inline = content and f"data:{_media_type(name)};base64,{base64.b64encode(content).decode()}"
    return _page(file=made, name=name, inline=inline, chosen=order.questions)


def _page(**values: Any) -> str:
    return page("release/export.html", asked_question(), **values)


def _order(name: str) -> exporting.Order:
    """If links have no `base_url`, they start with the address in the browser."""
    format, here = exporting.format_of(name), request.base_url.rpartition("/")[0]
    base_url = site().base_url or (here if format == "links" else None)
    return exporting.Order(format, request.args.getlist("questions"), base_url=base_url)


def _media_type(name: str) -> str:
    return "text/csv" if name.endswith(".csv") else "application/zip"
