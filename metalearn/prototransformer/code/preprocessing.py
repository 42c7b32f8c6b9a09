"""Rewrites of identifiers that hide differences of taste between students' programs."""

import itertools
import re
from collections.abc import Iterable

from metalearn.data.rubrics import Question
from metalearn.errors import InputError
from metalearn.prototransformer.code.names import own_names
from metalearn.prototransformer.code.syntax import LANGUAGES, tokens

PREPROCESSING_MODES = ("none", "snake_case", "rename")

_PREFIXES = {"variable": "var", "function": "func"}


def preprocess(question: Question, mode: str) -> Question:
    """The question with its programs rewritten, each line in its place. Prose is left as it is.

    Args:
        question: Its labels and `fault_lines` stay true.
        mode: "none"; "snake_case", which turns `maxValue` into `max_value`; or "rename", which
            calls the program's own variables `var1`, `var2`, ... and its functions `func1`, ...
            in order of appearance. Two names never become one.
    """
    check_mode(mode)
    if mode == "none" or question.language not in LANGUAGES:
        return question
    rewrite = _rename if mode == "rename" else _snake_case
    submissions = (
        s._replace(text=rewrite(s.text, question.language)) for s in question.submissions
    )
    return question._replace(submissions=tuple(submissions))


def check_mode(mode: str) -> None:
    """Raises InputError unless `mode` is one of `PREPROCESSING_MODES`."""
    if mode not in PREPROCESSING_MODES:
        choices = ", ".join(PREPROCESSING_MODES)
        raise InputError(f"Unknown preprocessing {mode!r}: choose from {choices}")


def _rename(text: str, language: str) -> str:
    names = own_names(text, language)
    taken = set(re.findall(r"\w+", _replace(text, ((n.start, n.end, " ") for n in names))))
    counts = {role: itertools.count(1) for role in _PREFIXES}
    new: dict[str, str] = {}
    for name in names:
        if name.text not in new:
            candidates = (f"{_PREFIXES[name.role]}{i}" for i in counts[name.role])
            new[name.text] = next(word for word in candidates if word not in taken)
    return _replace(text, ((name.start, name.end, new[name.text]) for name in names))


def _snake_case(text: str, language: str) -> str:
    found = tokens(text, language)
    names = [token for token in found if token.kind.endswith("identifier")]
    in_macros = {w for t in found if t.kind == "preproc_arg" for w in re.findall(r"\w+", t.text)}
    taken = {name.text for name in names} | in_macros
    camel = {name.text: _snake(name.text) for name in names if name.text not in in_macros}
    camel = {old: snake for old, snake in camel.items() if snake != old}
    # `MaxValue` changes if it is the program's variable, and `ValueError` does not.
    capitals = {old for old in camel if old[0].isupper()}
    if capitals:
        capitals -= {name.text for name in own_names(text, language)}
    new = {}
    for old, snake in camel.items():
        if old not in capitals and snake not in taken:
            new[old] = snake
            taken.add(snake)
    return _replace(text, ((n.start, n.end, new[n.text]) for n in names if n.text in new))


def _snake(name: str) -> str:
    """A name of several humps in snake case, and any other as it is.

    >>> [_snake(name) for name in ("parseHTTPLine", "MAX_2D", "Total", "últimoÍndice")]
    ['parse_http_line', 'MAX_2D', 'Total', 'último_índice']
    """
    if name.isupper() or name.islower():
        return name
    humps = [
        "_" * (c.isupper() and before.isalnum() and (not before.isupper() or after.islower())) + c
        for before, c, after in zip(f" {name}", name, f"{name[1:]} ", strict=False)
    ]
    snake = "".join(humps)
    return name if snake == name else snake.lower()


def _replace(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    parts, position = [], 0
    for start, end, new in edits:
        parts += [text[position:start], new]
        position = end
    return "".join([*parts, text[position:]])
