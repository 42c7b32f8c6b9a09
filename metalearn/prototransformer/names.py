"""Finds the variables and functions that a program binds, and where it mentions them."""

import builtins
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from metalearn.prototransformer.syntax import Place, offsets, parse, places

_BUILTINS = frozenset(dir(builtins))
_SCOPES = frozenset({"function_definition", "lambda", "class_definition"})
_BINDING_FIELDS = frozenset(
    {
        ("assignment", "left"),
        ("augmented_assignment", "left"),
        ("for_statement", "left"),
        ("for_in_clause", "left"),
        ("named_expression", "name"),
        ("default_parameter", "name"),
        ("typed_default_parameter", "name"),
        ("typed_parameter", None),
    }
)
_PATTERNS = frozenset(
    {
        "parameters",
        "lambda_parameters",
        "pattern_list",
        "tuple_pattern",
        "list_pattern",
        "list_splat_pattern",
        "dictionary_splat_pattern",
        "as_pattern_target",
    }
)
_IMPORTS = frozenset({"import_statement", "import_from_statement", "aliased_import"})


class Name(NamedTuple):
    """A mention, at the characters `start:end`, of a name that the program binds.

    Attributes:
        role: "variable" or "function".
        binds: Whether this mention declares or assigns it.
        scope: The innermost function around it, numbered from 1, or 0 at the top level.
    """

    text: str
    start: int
    end: int
    role: str
    binds: bool
    scope: int


class _Scope(NamedTuple):
    start: int
    end: int
    is_class: bool
    names: set[str]


def own_names(text: str, language: str) -> list[Name]:
    """The mentions, in order, of the names that can be changed without changing the program.

    That leaves out built-ins, imports, attributes, classes, macros and what they mention, `main`,
    and parameters that are passed by keyword. A local variable called `sum` is the program's own.
    """
    character = offsets(text)
    scopes, stack = [_Scope(0, len(text) + 1, False, set())], [0]
    mentions: list[Name] = []
    marked: dict[str, set[str]] = {
        use: set() for use in ("kept", "called", "keyword", "parameter", "function")
    }
    for place in places(parse(text, language)):
        kind = place.node.type
        if kind not in _SCOPES and kind not in ("identifier", "type_identifier", "preproc_arg"):
            continue
        start, end = character[place.node.start_byte], character[place.node.end_byte]
        while scopes[stack[-1]].end <= start:
            stack.pop()
        if kind == "preproc_arg":
            marked["kept"].update(re.findall(r"\w+", text[start:end]))
        elif kind in _SCOPES:
            stack.append(len(scopes))
            scopes.append(_Scope(start, end, kind == "class_definition", set()))
        elif start < end and (use := _python_use(place) if language == "python" else _c_use(place)):
            name, binds = text[start:end], use in ("variable", "parameter", "function")
            home = stack[-2:][0] if use == "function" else stack[-1]
            marked.get(use, set()).add(name)
            if binds or use == "global":
                scopes[0 if use == "global" else home].names.add(name)
            if use != "keyword":
                mentions.append(Name(name, start, end, "variable", binds, stack[-1]))
    kept = {"main"} | marked["kept"] | (marked["keyword"] & marked["parameter"])
    kept.update(name for scope in scopes if scope.is_class for name in scope.names)
    if language == "python":  # After `max = max(a, b)` at the top level, the name means both.
        kept |= scopes[0].names & marked["called"] & _BUILTINS
    return [
        name._replace(role="function") if name.text in marked["function"] else name
        for name in _visible(mentions, scopes)
        if name.text not in kept and not name.text.startswith("__")
    ]


def _visible(mentions: Sequence[Name], scopes: Sequence[_Scope]) -> Iterator[Name]:
    """The mentions of a name that some scope around them binds."""
    edges = [(scope.start, 1, i) for i, scope in enumerate(scopes)]
    edges += [(scope.end, -1, i) for i, scope in enumerate(scopes)]
    edges.sort(reverse=True)
    bound: Counter[str] = Counter()
    for mention in mentions:
        while edges[-1][0] <= mention.start:
            _, change, index = edges.pop()
            bound.update(dict.fromkeys(scopes[index].names, change))
        if bound[mention.text]:
            yield mention


def _python_use(place: Place) -> str | None:
    """How an identifier is used, or None for an attribute."""
    within, field = place.within or "", place.field
    outer = (place.parent and place.parent.within) or ""
    if field == "attribute" or within == "keyword_pattern":
        return None
    if within in _IMPORTS or outer in _IMPORTS or within == "class_definition":
        return "kept"
    if field == "name" and within in ("function_definition", "keyword_argument"):
        return "function" if within == "function_definition" else "keyword"
    if within in _PATTERNS or (within, field) in _BINDING_FIELDS:
        return "parameter" if "parameter" in within else "variable"
    if within == "global_statement":
        return "global"
    return "called" if field == "function" else "read"


def _c_use(place: Place) -> str | None:
    """How an identifier is used, or None for a type."""
    if place.node.type == "type_identifier":  # The grammar may take `(n) - 1` for a cast.
        return "read" if place.within == "type_descriptor" else None
    if place.field != "declarator" and place.within != "parenthesized_declarator":
        return "read"
    owner = place.parent
    while owner is not None and owner.node.type.endswith("declarator"):
        owner = owner.parent
    if owner is not None and owner.node.type == "function_definition":
        return "function"
    first = None if owner is None else owner.node.child(0)
    if first is not None and first.type == "storage_class_specifier" and first.text == b"extern":
        return "kept"
    # A prototype binds nothing, since it may be of a library's function.
    return "read" if place.within == "function_declarator" else "variable"
