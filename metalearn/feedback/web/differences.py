"""An answer as HTML, with what sets it apart from another marked."""

import difflib
import html
import itertools
import re

from markupsafe import Markup

from metalearn.feedback.pages.listings import is_code

_WORDS = r"\w+|\S"
# A string is one token, since its spaces are a program's output.
_STRINGS = r"""(?s:("{3}|'{3}|`).*?\1)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_INDENTATION = r"^[ \t]+(?=\S)"
_BRACED = "c", "c++", "cpp", "c#", "java", "javascript", "typescript", "go", "rust"


def differences(first: str, other: str, language: str) -> Markup:
    """`other`. What `first` lacks is in `ins`, and what only `first` has is in `del`.

    A program's lines are folded away if they have no mark, and are not beside one that has.

    >>> print(differences("it is not so", "it is so!", "text"))
    <div class="listing prose"><div data-line="1">it is <del>not</del> so<ins>!</ins></div></div>
    """
    code = is_code(language)
    kinds = [_INDENTATION] * (code and language not in _BRACED) + [_STRINGS] * code + [_WORDS]
    lines = _marked(first, other.rstrip(), re.compile("|".join(kinds), re.MULTILINE)).split("\n")
    same = [code and "<" not in line for line in lines]  # All but the marks is escaped.
    rows = []
    for folded, run in itertools.groupby(
        range(len(lines)), lambda i: all(same[max(i - 1, 0) : i + 2])
    ):
        part = [f'<div data-line="{i + 1}">{lines[i]}</div>' for i in run]
        if folded and len(part) > 2:
            summary = f"<summary>{len(part)} lines are the same, apart from spacing</summary>"
            part = ["<details>", summary, *part, "</details>"]
        rows += part
    return Markup(f'<div class="listing {"code" if code else "prose"}">{"".join(rows)}</div>')


def _marked(first: str, other: str, token: re.Pattern[str]) -> str:
    old, new = list(token.finditer(first)), list(token.finditer(other))
    matcher = difflib.SequenceMatcher(None, [t[0] for t in old], [t[0] for t in new])
    parts, written = [], 0
    for change, old_start, old_end, start, end in matcher.get_opcodes():
        if change == "equal":
            continue
        at = new[start].start() if start < len(new) else len(other)
        parts.append(html.escape(other[written:at]))
        if change == "delete":
            missing = first[old[old_start].start() : old[old_end - 1].end()]
            parts.append(_tagged("del", " ".join(missing.split()) or "⇤") + " ")
            written = at
        else:
            written = new[end - 1].end()
            parts.append(_tagged("ins", other[at:written]))
    return "".join(parts) + html.escape(other[written:])


def _tagged(tag: str, text: str) -> str:
    return "\n".join(f"<{tag}>{line}</{tag}>" for line in html.escape(text).split("\n"))
