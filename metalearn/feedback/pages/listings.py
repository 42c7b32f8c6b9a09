"""A submission's text as HTML."""

import functools
import html
from collections.abc import Collection, Sequence
from typing import Any

from markupsafe import Markup
from pygments import highlight, lexers, util
from pygments.formatters.html import HtmlFormatter

_PROSE = "", "text", "markdown", "md", "rst", "tex", "latex"
_MAX_COLOURED = 20_000
_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


def is_code(language: str) -> bool:
    return _lexer(language) is not None


def marks_part(text: str, lines: Collection[int]) -> bool:
    """Whether these lines, from 1, are some of the text's but not all, which would say nothing."""
    filled = (number for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return bool(lines) and any(number not in lines for number in filled)


def listing(
    text: str,
    language: str,
    marked: Collection[int] = (),
    *,
    spans: Sequence[Sequence[int]] = (),
    excerpt: bool = False,
    coloured: bool = False,
) -> Markup:
    """The text in lines that wrap, with numbers if it is code.

    Args:
        text: Any text. It is escaped.
        language: Prose, unless Pygments knows it as code.
        marked: The lines to highlight, from 1.
        spans: Or else the passages to highlight, each a start and a stop in `text`.
        excerpt: Whether to leave out the rest.
        coloured: Whether to colour the syntax, which takes longer than all the rest of a page.
    """
    lexer, text = _lexer(language), text.rstrip()
    if spans:
        return _with_passages(text, spans, excerpt)
    marked = marked if marks_part(text, marked) else ()
    if coloured and lexer and len(text) <= _MAX_COLOURED:
        escaped = highlight(text, lexer(stripnl=False), _FORMATTER).removesuffix("\n")
    else:
        escaped = html.escape(text)
    lines = (
        f'<div data-line="{n}">{f"<mark>{line}</mark>" if n in marked else line}</div>'
        for n, line in enumerate(escaped.split("\n"), 1)
        if n in marked or not excerpt
    )
    return Markup(f'<div class="listing {"code" if lexer else "prose"}">{"".join(lines)}</div>')


def _with_passages(text: str, spans: Sequence[Sequence[int]], excerpt: bool) -> Markup:
    """Passages that overlap become one."""
    parts, done = list[str](), 0
    for start, stop in sorted(map(tuple, spans)):
        start, stop = max(start, done), max(stop, done)
        between = (" … " if parts and start > done else "") if excerpt else text[done:start]
        lines = map(html.escape, text[start:stop].split("\n"))
        parts += [
            html.escape(between),
            "\n".join(line and f"<mark>{line}</mark>" for line in lines),
        ]
        done = stop
    whole = "".join(parts) + ("" if excerpt else html.escape(text[done:]))
    divisions = "".join(f"<div>{line}</div>" for line in whole.split("\n"))
    return Markup(f'<div class="listing prose passages">{divisions}</div>')


@functools.lru_cache(64)
def _lexer(language: str) -> Any:
    try:
        return None if language in _PROSE else lexers.find_lexer_class_by_name(language)
    except util.ClassNotFound:
        return None
