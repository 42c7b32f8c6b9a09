"""Single small faults of the kinds that beginners make, put into programs."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from metalearn.prototransformer.code.names import own_names
from metalearn.prototransformer.code.syntax import LANGUAGES, Place, offsets, parse, places

if TYPE_CHECKING:
    from tree_sitter import Node

_TRIES = 8  # Edits of a kind that may break the syntax before the kind is given up.
_RECENT = 4  # Variables that one may be mistaken for.
_BLOCKS = ("block", "compound_statement", "statement_block", "module", "program", "case_statement")
_BINARY = ("binary_operator", "binary_expression")
_CONDITIONS = ("comparison_operator", "boolean_operator", "binary_expression")
_UPDATES = (
    "augmented_assignment",
    "augmented_assignment_expression",
    "assignment_expression",
    "update_expression",
)
_NUMBERS = ("integer", "number_literal", "decimal_integer_literal", "number")
_ELEMENTS = ("subscript", "subscript_expression", "array_access")
_COMPARISONS = {"<": "<= >", "<=": "< >=", ">": ">= <", ">=": "> <=", "==": "!=", "!=": "=="}
_COMPARISONS |= {"===": "!==", "!==": "==="}
_ARITHMETIC = {"+": "- *", "-": "+", "*": "+ /", "/": "* %", "%": "/", "//": "/ %", "**": "*"}
_LOGICAL = {"and": "or", "or": "and", "&&": "||", "||": "&&"}
_ASSIGNMENTS = {"+=": "= -=", "-=": "= +=", "*=": "= +=", "/=": "= *=", "++": "--", "--": "++"}
_BOOLEANS = {"True": "False", "False": "True", "true": "false", "false": "true"}
# An escape or a format is one piece, so that no edit falls inside it.
_PIECE = re.compile(r"\\.|%[-+\d.]{0,8}l?[a-z]|\{[^{}\n]*\}|[^\W\d]+|[^\n]")


class Mutant(NamedTuple):
    """A program with one fault of a `kind`, on `line`, from 1.

    For a dropped statement, that is the line which took its place, or else the last.
    """

    text: str
    kind: str
    line: int


class _Program(NamedTuple):
    text: str
    language: str
    places: list[Place]
    character: Sequence[int]

    def span(self, node: "Node") -> tuple[int, int]:
        return self.character[node.start_byte], self.character[node.end_byte]

    def source(self, node: "Node") -> str:
        return self.text[slice(*self.span(node))]

    def find(self, *types: str) -> Iterator[Place]:
        return (place for place in self.places if place.node.type in types)


_Edit = tuple[int, int, str]  # The characters start:end, and what takes their place.
_Finder = Callable[[_Program], Iterator[_Edit]]


def mutate(
    text: str, language: str, rng: np.random.Generator, kind: str | None = None
) -> Mutant | None:
    """`text` with one fault, or None if it has no place for one, does not parse, or is prose.

    The mutant parses. It is not run, so now and then it behaves as the original does.

    Args:
        text: A program.
        language: One of `LANGUAGES`.
        rng: Chooses the kind, uniformly among those that fit, and then the place.
        kind: One of `MUTATION_KINDS`, or None for any.
    """
    if kind is not None and kind not in _FINDERS:
        raise ValueError(f"Unknown mutation {kind!r}: choose from {', '.join(MUTATION_KINDS)}")
    if language not in LANGUAGES or (tree := parse(text, language)).root_node.has_error:
        return None
    program = _Program(text, language, list(places(tree)), offsets(text))
    for name in [kind] if kind else rng.permutation(MUTATION_KINDS).tolist():
        edits = list(_FINDERS[name](program))
        for index in rng.permutation(len(edits))[:_TRIES]:
            start, end, new = edits[index]
            mutant = text[:start] + new + text[end:]
            if mutant != text and not parse(mutant, language).root_node.has_error:
                line = mutant.count("\n", 0, min(start, len(mutant.rstrip()))) + 1
                return Mutant(mutant, name, line)
    return None


def _operators(table: dict[str, str], parents: tuple[str, ...]) -> _Finder:
    def find(program: _Program) -> Iterator[_Edit]:
        for place in program.find(*table):
            if place.within in parents:
                for new in table[place.node.type].split():
                    yield *program.span(place.node), new

    return find


def _booleans(program: _Program) -> Iterator[_Edit]:
    for place in program.find("true", "false"):
        if new := _BOOLEANS.get(program.source(place.node)):
            yield *program.span(place.node), new
    for place in program.find("not", "!"):
        if place.within in ("not_operator", "unary_expression"):
            start, end = program.span(place.node)
            yield start, end + program.text.startswith(" ", end), ""


def _off_by_one(program: _Program) -> Iterator[_Edit]:
    for place in program.find(*_NUMBERS):
        digits = program.source(place.node)
        # C's `return 0` is nearly always main's, where another value is no fault of the answer.
        is_status = program.language in ("c", "cpp") and place.within == "return_statement"
        if is_status or not re.fullmatch("0|[1-9][0-9]{0,8}", digits):
            continue
        start, end = program.span(place.node)
        for value in sorted({abs(int(digits) - 1), int(digits) + 1}):
            yield start, end, str(value)
        if digits == "1" and place.parent and place.within in _BINARY and place.field == "right":
            left, operator, *_ = place.parent.node.children
            left_end = program.span(left)[1]
            if operator.type in ("+", "-") and "\n" not in program.text[left_end:end]:
                yield left_end, end, ""


def _wrong_variable(program: _Program) -> Iterator[_Edit]:
    recent: dict[int, list[str]] = {}
    for name in own_names(program.text, program.language):
        if name.role == "variable":
            others = [other for other in recent.get(name.scope, []) if other != name.text]
            if not name.binds:
                yield from ((name.start, name.end, other) for other in others)
            recent[name.scope] = [name.text, *others[: _RECENT - 1]]


def _swapped_arguments(program: _Program) -> Iterator[_Edit]:
    plain = ("identifier", *_NUMBERS, *_ELEMENTS)
    for place in program.find("argument_list", "arguments"):
        arguments = place.node.named_children
        for first, second in itertools.pairwise(arguments):
            (start, middle), (resume, end) = program.span(first), program.span(second)
            if first.type in plain and second.type in plain and end - start < 80:
                new = program.source(second) + program.text[middle:resume] + program.source(first)
                if "\n" not in new:
                    yield start, end, new


def _changed_string(program: _Program) -> Iterator[_Edit]:
    for place in program.find("string", "string_literal"):
        if place.within not in ("expression_statement", "preproc_include"):
            for part in place.node.named_children:
                if part.type in ("string_content", "string_fragment", "escape_sequence"):
                    yield from _typos(program.text, *program.span(part))


def _typos(text: str, start: int, end: int) -> Iterator[_Edit]:
    for match in _PIECE.finditer(text, start, end):
        piece = match.group()
        if piece[0] == "%" and piece[-1] in "df":
            yield *match.span(), "%d" if piece[-1] == "f" else "%f"
        elif piece.isalpha():
            yield *match.span(), piece[0].swapcase() + piece[1:]
            yield *match.span(), piece[:-1]
        elif piece in ("\\n", "\\t") or (len(piece) == 1 and piece not in "\\%{}\r"):
            yield *match.span(), ""


def _own_line(program: _Program, node: "Node") -> tuple[int, int, int] | None:
    """Where the line starts, `node` starts and the next line starts, if it is alone on one."""
    start, end = program.span(node)
    before = program.text[max(start - 200, 0) : start]
    line = start - (len(before) - len(before.rstrip(" \t")))
    rest = re.compile(r"[ \t]*(?:(?:#|//).*)?\r?(?:\n|\Z)").match(program.text, end)
    if rest is None or program.text[line - 1 : line] not in ("", "\n"):
        return None
    return None if program.text.find("\n", start, end) >= 0 else (line, start, rest.end())


def _statements(block: "Node") -> list["Node"]:
    value = block.child_by_field_name("value")
    return [
        node for node in block.named_children if not node.type.endswith("comment") and node != value
    ]


def _dropped(program: _Program, *types: str) -> Iterator[_Edit]:
    for place in program.find(*_BLOCKS):
        statements = _statements(place.node)
        for node in statements if len(statements) > 1 else ():
            if node.type not in types or (line := _own_line(program, node)) is None:
                continue
            first = node.child(0)
            if first is not None and first.type not in ("string", ";"):
                yield line[0], line[2], ""


def _dropped_statement(program: _Program) -> Iterator[_Edit]:
    return _dropped(program, "expression_statement", "break_statement", "continue_statement")


def _dropped_return(program: _Program) -> Iterator[_Edit]:
    for start, end, new in _dropped(program, "return_statement"):
        if program.language == "python" or not re.search(
            r"return\W*0\W*;", program.text[start:end]
        ):
            yield start, end, new
    for place in program.find("return_statement") if program.language == "python" else ():
        if place.node.named_child_count and _own_line(program, place.node):
            value = program.source(place.node.named_children[0])
            yield *program.span(place.node), f"print({value})"
            yield *program.span(place.node), value


def _indentation(program: _Program) -> Iterator[_Edit]:
    """Moves the statement after a Python loop into it, or the loop's last statement out."""
    for place in program.find("block", "module") if program.language == "python" else ():
        statements = _statements(place.node)
        for loop, after in zip(statements, [*statements[1:], None], strict=False):
            body = loop.child_by_field_name("body")
            if loop.type not in ("for_statement", "while_statement") or body is None:
                continue
            inside = _statements(body)
            if not inside or loop.child_by_field_name("alternative"):
                continue
            outer, inner = (_indent(program, node) for node in (loop, inside[0]))
            if outer is None or inner is None:
                continue
            if after is not None and (line := _own_line(program, after)):
                yield line[0], line[1], inner
            movable = len(inside) > 1 and inside[-1].type == "expression_statement"
            if movable and (line := _own_line(program, inside[-1])):
                yield line[0], line[1], outer


def _indent(program: _Program, node: "Node") -> str | None:
    start = program.span(node)[0]
    before = program.text[program.text.rfind("\n", 0, start) + 1 : start]
    return None if before.strip() else before


_FINDERS: dict[str, _Finder] = {
    "comparison": _operators(_COMPARISONS, _CONDITIONS),
    "arithmetic": _operators(_ARITHMETIC, _BINARY),
    "logical": _operators(_LOGICAL, _CONDITIONS),
    "update": _operators(_ASSIGNMENTS, _UPDATES),
    "negation": _booleans,
    "off-by-one": _off_by_one,
    "wrong-variable": _wrong_variable,
    "swapped-arguments": _swapped_arguments,
    "changed-string": _changed_string,
    "dropped-statement": _dropped_statement,
    "dropped-return": _dropped_return,
    "indentation": _indentation,
}
MUTATION_KINDS = tuple(_FINDERS)
