"""What the templates share, and the pages that need nothing else from the server."""

import base64
import hashlib
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup

from metalearn.feedback.pages import figures
from metalearn.feedback.pages.listings import is_code, listing, marks_part
from metalearn.feedback.records.feedback import MAX_COMMENT

FOLDER = Path(__file__).parent


class Inline(NamedTuple):
    """A style or script within a page, and the `source` by which a content policy allows it."""

    text: Markup
    source: str


def _inline(*names: str) -> Inline:
    text = "".join((FOLDER / name).read_text("utf-8") for name in names)
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return Inline(Markup(text), f"'sha256-{digest}'")


STYLE, SCRIPT = _inline("base.css", "student.css"), _inline("offline.js")


def link(path: str, **query: Any) -> str:
    """A relative URL. Ids go in the query, where any character is safe.

    >>> link("grade", q="a/b", s=None)
    'grade?q=a%2Fb'
    """
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{path}?{given}" if given else path


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "answer"), counted(1200, "answer")
    ('1 answer', '1,200 answers')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def prepare(environment: jinja2.Environment) -> jinja2.Environment:
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.globals.update(
        link=link,
        listing=listing,
        is_code=is_code,
        marks_part=marks_part,
        STYLE=STYLE,
        MAX_COMMENT=MAX_COMMENT,
    )
    environment.filters.update(
        counted=counted,
        thousands="{:,}".format,
        figure=figures.figure,
        signed=figures.signed,
        percent=figures.percent,
        exact_percent=figures.exact_percent,
        field=lambda key: quote(key, safe=""),
    )
    return environment


_STANDALONE = prepare(
    jinja2.Environment(loader=jinja2.FileSystemLoader(FOLDER), autoescape=True, auto_reload=False)
)


def standalone(template: str, **values: Any) -> str:
    """Renders a page that has its style within it, and no access to the app's secrets."""
    return _STANDALONE.get_template(template).render(values)
