"""What a submission contains, as sets of small patterns that are each tied to their lines.

Variables lose their names, so that two students who wrote the same thing share its patterns.
"""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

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

_WORDS, _CHARACTERS, _TOKENS, _ROLES, _SUBTREES, _NESTING, _FLOW, _HEALTH = range(len(VIEWS))
_CALLS = frozenset({"call", "call_expression"})
_NOT_VARIABLES = ("member", "keyword", "called", "function")
_CONTROL = ("for", "while", "do", "if", "elif", "else", "switch", "try")
_BINDERS = ("param", "declar", "pattern", "dotted", "import", "definition", "preproc", "enumerator")
_TARGETS = frozenset({"assignment", "named_expression"})
_MAX_NESTING = 4


class Patterns:
    """The occurrences of patterns in one text, as lists of one length.

    Attributes:
        views: Each one's index in `VIEWS`.
        keys: What tells it from the view's other patterns. They can be compared within one process.
        lines: Its line from 0, or -1 if it lies on several.
        tokens: Each token of a program, as it is written, with its line.
    """

    def __init__(self) -> None:
        self.views: list[int] = []
        self.keys: list[Hashable] = []
        self.lines: list[int] = []
        self.tokens: list[tuple[str, int]] = []

    @property
    def hashes(self) -> np.ndarray:
        """int64 [occurrences], of which the remainder by `len(VIEWS)` is the view."""
        hashes = np.fromiter(map(hash, self.keys), np.int64, len(self.keys))
        return hashes - hashes % len(VIEWS) + np.array(self.views, np.int64)

    def add(self, view: int, line: int, keys: Sequence[Hashable]) -> None:
        self.views += [view] * len(keys)
        self.keys += keys
        self.lines += [line] * len(keys)

    def add_runs(
        self, view: int, keys: Sequence[Hashable], lines: Sequence[int], sizes: Sequence[int]
    ) -> None:
        """Adds every run of `sizes` of the `keys`, which lie on `lines`."""
        for size in sizes:
            ends = lines[size - 1 :]
            self.views += [view] * len(ends)
            self.keys += zip(*(keys[i:] for i in range(size)), strict=False)
            self.lines += [a if a == b else -1 for a, b in zip(lines, ends, strict=False)]

    def add_characters(self, text: str, line: int, sizes: Sequence[int]) -> None:
        runs = [text[i : i + size] for size in sizes for i in range(len(text) - size + 1)]
        self.add(_CHARACTERS, line, runs)


def find_patterns(text: str, language: str) -> Patterns:
    """Every occurrence in `text`. Time and memory are linear in its length."""
    found, lines = Patterns(), text.lower().split("\n")
    words = [*map(syntax.words, lines)]
    numbers = [number for number, own in enumerate(words) for _ in own]
    found.add_runs(_WORDS, [*itertools.chain(*words)], numbers, (1, 2, 3))
    if language in syntax.LANGUAGES:
        _Program(text, language, found)
    else:
        for number, line in enumerate(lines):
            found.add_characters(f" {' '.join(line.split())} ", number, (3, 4, 5))
    return found


class _Use(NamedTuple):
    role: Hashable
    action: str
    line: int


@dataclasses.dataclass(slots=True)
class _Frame:
    """A node whose children are being read. `shapes` has their hashes at each depth."""

    node: "Node"
    kind: str
    children: list["Node"]
    nesting: tuple[str, ...]
    shapes: list[tuple[int, ...]]
    fields: list[str | None] | None = None


class _Program:
    """Reads a parse tree once, without recursion, into `found`."""

    def __init__(self, text: str, language: str, found: Patterns) -> None:
        self._found, self._table = found, TABLES[language]
        self._tokens: list[Hashable] = []
        self._roles: list[Hashable] = []
        self._uses: dict[str, list[_Use]] = collections.defaultdict(list)

        root = syntax.parse(text, language).root_node
        stack = self._stack = [self._frame(root, root.type, ())]
        broken, strings = root.has_error, self._table.strings
        while stack:
            top = stack[-1]
            if len(top.shapes) == len(top.children):
                self._leave(stack.pop())
                continue
            node = top.children[len(top.shapes)]
            kind = node.type
            if broken and (node.is_error or node.is_missing):
                found.add(_HEALTH, node.start_point[0], ("error", ("error", kind, top.kind)))
            if node.child_count and kind not in strings:
                stack.append(self._frame(node, kind, top.nesting))
            else:
                top.shapes.append(self._leaf(node, kind, top))

        lines = [line for _, line in found.tokens]
        found.add_runs(_TOKENS, self._tokens, lines, (1, 2, 3, 4, 6))
        found.add_runs(_ROLES, self._roles, lines, (2, 3, 5))
        for name, uses in self._uses.items():
            self._variable(name, uses)

    def _frame(self, node: "Node", kind: str, nesting: tuple[str, ...]) -> _Frame:
        if _is_control(kind):
            nesting = (*nesting, kind)[-_MAX_NESTING:]
        children = [child for child in node.children if child.type not in self._table.comments]
        return _Frame(node, kind, children, nesting, [])

    def _place(self, parent: _Frame) -> str:
        """What the language makes of an identifier as `parent`'s next child."""
        if parent.fields is None:
            parent.fields, cursor = [], parent.node.walk()
            more = cursor.goto_first_child()
            while more and (child := cursor.node) is not None:
                if child.type not in self._table.comments:
                    parent.fields.append(cursor.field_name)
                more = cursor.goto_next_sibling()
        return self._table.use(parent.kind, parent.fields[len(parent.shapes)])

    def _leave(self, frame: _Frame) -> None:
        kind = frame.kind
        first, second, third, _ = zip(*frame.shapes, strict=True) if frame.shapes else [()] * 4
        shape = hash(kind), hash((kind, first)), hash((kind, second)), hash((kind, third))
        self._found.add(_SUBTREES, frame.node.start_point[0], shape)
        if self._stack:
            self._stack[-1].shapes.append(shape)

    def _leaf(self, node: "Node", kind: str, parent: _Frame) -> tuple[int, ...]:
        """Records a token, and returns its hash at each depth."""
        text, line = (node.text or b"").decode(), node.start_point[0]
        token: Hashable = text
        role: Hashable = text
        shown = text
        if kind in self._table.strings:
            self._found.add_characters(text, line, (1, 2, 3, len(text)))
            shown = "string"
        elif kind == "identifier" and (place := self._place(parent)) not in _NOT_VARIABLES:
            self._uses[text].append(self._use(node, parent, place, line))
            token, shown, role = None, "variable", self._uses[text][0].role
        self._tokens.append(token)
        self._roles.append(role)
        self._found.tokens.append((text, line))
        self._found.add(_NESTING, line, ((token, parent.kind), (token, parent.nesting)))
        deeper = hash((role,))
        return hash(shown), deeper, deeper, deeper

    def _use(self, node: "Node", parent: _Frame, place: str, line: int) -> _Use:
        kind, siblings, position = parent.kind, parent.children, len(parent.shapes)
        operator = siblings[1].type if len(siblings) == 3 and not siblings[1].is_named else ""
        callee = b""
        for frame in self._stack[-3:]:
            if frame.kind in _CALLS and frame.shapes:
                function = frame.children[0].child_by_field_name("attribute") or frame.children[0]
                callee = b"" if function.child_count else function.text or b""
        role = hash((kind, min(position, 7), operator, callee))
        is_bound = place in ("variable", "parameter") and "assignment" not in kind
        return _Use(role, "binds" if is_bound else _action(node, parent, operator), line)

    def _variable(self, name: str, uses: list[_Use]) -> None:
        roles, actions, lines = zip(*uses, strict=True)
        first, last = lines[0], lines[-1]
        self._found.add_runs(_FLOW, ["start", *roles, "end"], [first, *lines, last], (2,))
        self._found.add(_FLOW, first if first == last else -1, [frozenset(roles)])

        active = [use for use in uses if use.action != "declares"]
        problem: Hashable = None
        if "binds" not in actions and "declares" not in actions:
            is_given = re.fullmatch(self._table.given, name) or (len(name) > 1 and name.isupper())
            problem = None if is_given else "unknown"
        elif "reads" not in actions:
            problem = "never read", roles[0]
        elif active[0].action == "reads":
            problem, first = "read before it is set", active[0].line
        if problem:
            self._found.add(_HEALTH, first, [problem])


@functools.cache
def _is_control(kind: str) -> bool:
    return kind.removeprefix("enhanced_").partition("_")[0] in _CONTROL


def _action(node: "Node", parent: _Frame, operator: str) -> str:
    """Whether a variable's occurrence "declares" it, "sets" it, does both ("binds") or "reads"."""
    kind, field = parent.kind, parent.node.child_by_field_name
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
