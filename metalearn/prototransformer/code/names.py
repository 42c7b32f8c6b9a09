"""Finds the variables and functions that a program binds, and where it mentions them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from metalearn.prototransformer.code.languages import TABLES, Language
from metalearn.prototransformer.code.syntax import Place, offsets, parse, places

_BINDS = ("variable", "parameter", "function")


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
    character, table = offsets(text), TABLES[language]
    scoping = {*table.functions, *table.classes}
    wanted = {"identifier", "type_identifier", *scoping, *table.verbatim}
    scopes, stack = [_Scope(0, len(text) + 1, False, set())], [0]
    mentions: list[Name] = []
    marked: dict[str, set[str]] = {
        use: set() for use in ("kept", "called", "keyword", "parameter", "function")
    }
    for place in places(parse(text, language)):
        kind = place.node.type
        if kind not in wanted:
            continue
        start, end = character[place.node.start_byte], character[place.node.end_byte]
        while scopes[stack[-1]].end <= start:
            stack.pop()
        if kind in table.verbatim:
            marked["kept"].update(re.findall(r"\w+", text[start:end]))
        elif kind in scoping:
            stack.append(len(scopes))
            scopes.append(_Scope(start, end, kind in table.classes, set()))
        elif start < end and (use := _use(place, table)) != "member":
            name, binds = text[start:end], use in _BINDS
            home = stack[-2:][0] if use == "function" else stack[-1]
            marked.get(use, set()).add(name)
            if binds or use == "global":
                scopes[0 if use == "global" else home].names.add(name)
            if use != "keyword":
                mentions.append(Name(name, start, end, "variable", binds, stack[-1]))
    kept = {"main"} | marked["kept"] | (marked["keyword"] & marked["parameter"])
    kept.update(name for scope in scopes if scope.is_class for name in scope.names)
    # After `max = max(a, b)` at the top level, the name means both.
    kept.update(n for n in scopes[0].names & marked["called"] if re.fullmatch(table.given, n))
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


def _use(place: Place, table: Language) -> str:
    """How an identifier is used, in the words of `Language.uses`."""
    if place.node.type == "type_identifier":  # C's grammar may take `(n) - 1` for a cast.
        return "read" if place.within in ("type_descriptor", "parameter_declaration") else "member"
    if place.within in table.imports or (place.parent and place.parent.within in table.imports):
        return "kept"
    use = table.use(place.within, place.field)
    return _declared(place) if table.declarators and use in ("read", "function") else use


def _declared(place: Place) -> str:
    """How an identifier of C or C++ is used, by what its declarators belong to."""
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
