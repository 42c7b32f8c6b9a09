"""A submission's text as HTML."""

import functools
import html
from collections.abc import Collection
from typing import Any

from markupsafe import Markup
from pygments import lexers, token, util

_PROSE = "", "text", "markdown", "md", "rst", "tex", "latex"
_MAX_COLOURED = 20_000
_CLASSES = {
    token.Comment: "comment",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.String: "string",
    token.Number: "number",
    token.Name.Function: "name",
    token.Name.Builtin: "name",
}


def is_code(language: str) -> bool:
    return _lexer(language) is not None


def listing(
    text: str,
    language: str,
    marked: Collection[int] = (),
    *,
    excerpt: bool = False,
    coloured: bool = False,
) -> Markup:
    """The text in lines that wrap, with numbers if it is code.

    Args:
        text: Any text. It is escaped.
        language: Prose, unless Pygments knows it as code.
        marked: The lines to highlight, from 1.
        excerpt: Whether to leave out the other lines.
        coloured: Whether to colour the syntax, which takes longer than all the rest of a page.
    """
    lexer, text = _lexer(language), text.rstrip()
    if coloured and lexer and len(text) <= _MAX_COLOURED:
        tokens = lexer(stripnl=False, ensurenl=False).get_tokens(text)
        escaped = "".join(_span(kind, value) for kind, value in tokens)
    else:
        escaped = html.escape(text)
    lines = (
        f'<div data-line="{n}">{f"<mark>{line}</mark>" if n in marked else line}</div>'
        for n, line in enumerate(escaped.split("\n"), 1)
        if n in marked or not excerpt
    )
    return Markup(f'<div class="listing {"code" if lexer else "prose"}">{"".join(lines)}</div>')


def _span(kind: Any, value: str) -> str:
    name = next((name for parent, name in _CLASSES.items() if kind in parent), None)
    lines = html.escape(value).split("\n")
    return "\n".join(f'<span class="t-{name}">{x}</span>' if name and x else x for x in lines)


@functools.lru_cache(64)
def _lexer(language: str) -> Any:
    try:
        return None if language in _PROSE else lexers.find_lexer_class_by_name(language)
    except util.ClassNotFound:
        return None
