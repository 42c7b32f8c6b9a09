"""What a submission contains, as sets of small patterns that are each tied to their lines.

Variables lose their names, so that two students who wrote the same thing share its patterns.
"""

import collections
import dataclasses
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from metalearn.prototransformer.code import syntax
from metalearn.prototransformer.code.languages import TABLES

if TYPE_CHECKING:
    from tree_sitter import Node

VIEWS = ("words", "characters", "tokens", "roles", "subtrees", "nesting", "flow", "health")
"""The kinds of pattern.

words: runs of one to three words, as written.
characters: runs of characters, in prose or in a program's string literals.
tokens: runs of tokens, with all variables alike.
roles: runs of tokens, with each variable known by how it first appears.
subtrees: the top three levels of each node of the parse tree.
nesting: each token with the loops and branches around it.
flow: the successive uses of one variable.
health: syntax errors, and names that are unknown, never read, or read before they are set.
"""

_CALLS = frozenset({"call", "call_expression"})
_NOT_VARIABLES = ("member", "keyword", "called", "function")
_CONTROL = ("for", "while", "do", "if", "elif", "else", "switch", "try")
_BINDERS = ("param", "declar", "pattern", "dotted", "import", "definition", "preproc", "enumerator")
_TARGETS = frozenset({"assignment", "named_expression"})
_MAX_NESTING = 4


class Pattern(NamedTuple):
    """One occurrence of a pattern, on lines `first` to `last`, counted from 0."""

    view: str
    key: Hashable
    first: int
    last: int


class _Piece(NamedTuple):
    key: Hashable
    line: int


def find_patterns(text: str, language: str) -> list[Pattern]:
    """Every occurrence in `text`. Keys can be compared within one process only.

    Time and memory are linear in the text, which `Encoder.embed` limits.
    """
    lines = text.lower().split("\n")
    words = [_Piece(t.text, t.line) for t in syntax.tokens(text.lower(), "text")]
    found = list(_runs("words", words, (1, 2, 3)))
    if language in syntax.LANGUAGES:
        return found + _Program(text, language).patterns
    for number, line in enumerate(lines):
        found += _characters(f" {' '.join(line.split())} ", number, (3, 4, 5))
    return found


def _runs(view: str, pieces: Sequence[_Piece], sizes: Sequence[int]) -> Iterator[Pattern]:
    keys = [piece.key for piece in pieces]
    for size in sizes:
        for i in range(len(keys) - size + 1):
            yield Pattern(
                view, tuple(keys[i : i + size]), pieces[i].line, pieces[i + size - 1].line
            )


def _characters(text: str, line: int, sizes: Sequence[int]) -> Iterator[Pattern]:
    for size in sizes:
        for i in range(len(text) - size + 1):
            yield Pattern("characters", text[i : i + size], line, line)


class _Use(NamedTuple):
    role: Hashable
    action: str
    line: int


@dataclasses.dataclass
class _Frame:
    """A node whose children are being read. `shapes` has their hashes at each depth."""

    node: "Node"
    children: list["Node"]
    fields: list[str | None]
    nesting: tuple[str, ...]
    shapes: list[tuple[int, ...]] = dataclasses.field(default_factory=list)


class _Program:
    """Reads a parse tree once, without recursion, into `patterns`."""

    def __init__(self, text: str, language: str) -> None:
        self.patterns: list[Pattern] = []
        self._table = TABLES[language]
        self._tokens: list[_Piece] = []
        self._roles: list[_Piece] = []
        self._uses: dict[str, list[_Use]] = collections.defaultdict(list)

        self._stack = [self._frame(syntax.parse(text, language).root_node, ())]
        while self._stack:
            top = self._stack[-1]
            if len(top.shapes) == len(top.children):
                self._leave(self._stack.pop())
                continue
            node = top.children[len(top.shapes)]
            if node.is_error or node.is_missing:
                self._add("health", node, "error", ("error", node.type, top.node.type))
            if node.child_count and node.type not in self._table.strings:
                self._stack.append(self._frame(node, top.nesting))
            else:
                top.shapes.append(self._leaf(node, top))

        self.patterns += _runs("tokens", self._tokens, (1, 2, 3, 4, 6))
        self.patterns += _runs("roles", self._roles, (2, 3, 5))
        for name, uses in self._uses.items():
            self._variable(name, uses)

    def _frame(self, node: "Node", nesting: tuple[str, ...]) -> _Frame:
        if node.type.removeprefix("enhanced_").partition("_")[0] in _CONTROL:
            nesting = (*nesting, node.type)[-_MAX_NESTING:]
        children, fields = [], []
        cursor = node.walk()
        more = cursor.goto_first_child()
        while more and (child := cursor.node) is not None:
            if child.type not in self._table.comments:
                children.append(child)
                fields.append(cursor.field_name)
            more = cursor.goto_next_sibling()
        return _Frame(node, children, fields, nesting)

    def _place(self, parent: _Frame) -> str:
        """What the language makes of an identifier as `parent`'s next child."""
        return self._table.use(parent.node.type, parent.fields[len(parent.shapes)])

    def _add(self, view: str, node: "Node", *keys: Hashable) -> None:
        line = node.start_point[0]
        self.patterns += (Pattern(view, key, line, line) for key in keys)

    def _leave(self, frame: _Frame) -> None:
        kind = frame.node.type
        deeper = (hash((kind, *(shape[depth] for shape in frame.shapes))) for depth in range(3))
        shape = (hash(kind), *deeper)
        self._add("subtrees", frame.node, *shape)
        if self._stack:
            self._stack[-1].shapes.append(shape)

    def _leaf(self, node: "Node", parent: _Frame) -> tuple[int, ...]:
        """Records a token, and returns its hash at each depth."""
        text, line = (node.text or b"").decode(), node.start_point[0]
        token: Any = text
        role: Any = text
        kind = text
        if node.type in self._table.strings:
            self.patterns += _characters(text, line, (1, 2, 3, len(text)))
            kind = "string"
        elif node.type == "identifier" and self._place(parent) not in _NOT_VARIABLES:
            self._uses[text].append(self._use(node, parent))
            token, kind, role = None, "variable", self._uses[text][0].role
        self._tokens.append(_Piece(token, line))
        self._roles.append(_Piece(role, line))
        self._add("nesting", node, (token, parent.node.type), (token, parent.nesting))
        return hash(kind), *(hash((role,)),) * 3

    def _use(self, node: "Node", parent: _Frame) -> _Use:
        kind, siblings, position = parent.node.type, parent.children, len(parent.shapes)
        operator = siblings[1].type if len(siblings) == 3 and not siblings[1].is_named else ""
        callee = b""
        for frame in self._stack[-3:]:
            if frame.node.type in _CALLS and frame.shapes:
                function = frame.children[0].child_by_field_name("attribute") or frame.children[0]
                callee = b"" if function.child_count else function.text or b""
        role = kind, min(position, 7), operator, callee
        is_bound = self._place(parent) in ("variable", "parameter") and "assignment" not in kind
        action = "binds" if is_bound else _action(node, parent, operator)
        return _Use(role, action, node.start_point[0])

    def _variable(self, name: str, uses: list[_Use]) -> None:
        first, last = uses[0].line, uses[-1].line
        roles = [_Piece("start", first), *(_Piece(u.role, u.line) for u in uses)]
        self.patterns += _runs("flow", [*roles, _Piece("end", last)], (2,))
        self.patterns.append(Pattern("flow", frozenset(use.role for use in uses), first, last))

        active = [use for use in uses if use.action != "declares"]
        problem: Hashable = None
        if not any(use.action in ("binds", "declares") for use in uses):
            is_given = re.fullmatch(self._table.given, name) or (len(name) > 1 and name.isupper())
            problem = None if is_given else "unknown"
        elif not any(use.action == "reads" for use in uses):
            problem = "never read", uses[0].role
        elif active[0].action == "reads":
            problem, first = "read before it is set", active[0].line
        if problem:
            self.patterns.append(Pattern("health", problem, first, first))


def _action(node: "Node", parent: _Frame, operator: str) -> str:
    """Whether a variable's occurrence "declares" it, "sets" it, does both ("binds") or "reads"."""
    kind, field = parent.node.type, parent.node.child_by_field_name
    if node in (field("value"), field("size")):
        return "reads"
    if kind == "declaration":
        return "declares"
    if any(part in kind for part in _BINDERS) or (kind in _TARGETS and node == parent.children[0]):
        return "binds"
    if node == field("left"):
        assigns = kind == "assignment_expression" and operator == "="
        return "binds" if kind.startswith("for_") else "sets" if assigns else "reads"
    return "sets" if kind == "pointer_expression" and parent.children[0].type == "&" else "reads"
