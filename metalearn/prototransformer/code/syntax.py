"""Parse trees and tokens of student work, by tree-sitter. Nothing is ever run or compiled.

Any string is valid input. Code that does not parse gives a tree with error nodes. A text that would
stall or crash the parser gives a tree of one error, and is tokenised as prose.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from metalearn._extras import import_extra
from metalearn.prototransformer.code.languages import TABLES

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Tree

LANGUAGES = tuple(TABLES)
MAX_PARSED_BYTES = 1_000_000

_MAX_INDENTS = 300  # Python's scanner overruns a buffer at 383 to 511 levels of indentation.
_CHUNK = 256  # Bytes that the lexer is handed at once, where its reads are counted.
_MAX_PASSES = 50
_SHORT = 4 * _CHUNK  # Bytes that are too few to stall the parser.

_WORD = re.compile(r"(?P<number>\d+(?:\.\d+)?(?!\w))|(?P<word>\w+)|(?P<punctuation>[^\w\s])")
_SURROGATE = re.compile("[\ud800-\udfff]")
_INDENT = re.compile(rb"(?:[ \t]|\\\r?\n)++")


class Token(NamedTuple):
    """The characters `start:end` of a text.

    Attributes:
        kind: The grammar's name for it, such as "identifier", "string_content" or "+". Prose, and
            what the grammar cannot read, has "word", "number" and "punctuation".
        line: The line that it starts on, from 0. Only "\\n" ends a line.
    """

    text: str
    kind: str
    line: int
    start: int
    end: int


class Place(NamedTuple):
    """A node with its `field` in its `parent`. A node's own `parent` takes a search to find."""

    node: "Node"
    field: str | None
    parent: "Place | None"

    @property
    def within(self) -> str | None:
        """The type of the parent."""
        return None if self.parent is None else self.parent.node.type


def parse(text: str, language: str) -> "Tree":
    """The tree of `text` in one of `LANGUAGES`. Its offsets count bytes: see `offsets`."""
    grammar = _grammar(language)
    from tree_sitter import Parser

    source = _encode(text)
    if len(source) > _SHORT and not _trial(source, grammar):
        source = b"\x01".ljust(len(source))
    return Parser(grammar).parse(source)


def has_error(text: str, language: str) -> bool:
    """Whether the tree from `parse` has an error. A long text takes half as long as there."""
    source = _encode(text)
    tree = _trial(source, _grammar(language)) if len(source) > _SHORT else parse(text, language)
    return not tree or tree.root_node.has_error


def offsets(text: str) -> Sequence[int]:
    """The character offset in `text` of each byte offset in its tree, the end included."""
    if text.isascii():
        return range(len(text) + 1)
    starts = np.frombuffer(_encode(text), np.uint8) & 0xC0 != 0x80
    return [*(np.cumsum(starts) - 1).tolist(), len(text)]


def walk(tree: "Tree | Node", enter: "Callable[[Node], bool] | None" = None) -> "Iterator[Node]":
    """The nodes in pre-order, less the descendants of those for which `enter` is false."""
    cursor = tree.walk()
    while (node := cursor.node) is not None:
        yield node
        if (enter is None or enter(node)) and cursor.goto_first_child():
            continue
        while not cursor.goto_next_sibling():
            if not cursor.goto_parent():
                return


def places(tree: "Tree") -> Iterator[Place]:
    """The nodes in pre-order, each with its ancestors."""
    cursor, parent = tree.walk(), None
    while (node := cursor.node) is not None:
        place = Place(node, cursor.field_name, parent)
        yield place
        if cursor.goto_first_child():
            parent = place
            continue
        while not cursor.goto_next_sibling():
            if parent is None:
                return
            cursor.goto_parent()
            parent = parent.parent


def tokens(text: str, language: str) -> list[Token]:
    """The tokens of `text` in order, without comments. Other languages give words and punctuation.

    >>> [token.text for token in tokens("x += 1  # one more", "python")]
    ['x', '+=', '1']
    """
    spans = _leaves(text, language) if language in LANGUAGES else _words(text, 0, len(text))
    found, line, position = [], 0, 0
    for kind, start, end in spans:
        line += text.count("\n", position, start)
        position = start
        found.append(Token(text[start:end], kind, line, start, end))
    return found


def words(text: str) -> list[str]:
    """The texts of the `tokens` of prose, which are quicker to find alone."""
    return [match[0] for match in _WORD.finditer(text)]


def _leaves(text: str, language: str) -> Iterator[tuple[str, int, int]]:
    character, position = offsets(text), 0
    skipped = (*TABLES[language].comments, "line_continuation")
    for node in walk(parse(text, language), lambda node: not _is_leaf(node)):
        start, end = character[node.start_byte], character[node.end_byte]
        if not _is_leaf(node) or node.is_error or start == end or start < position:
            continue
        if start > position:
            yield from _words(text, position, start)
        position = end
        if node.type not in skipped and not node.type.isspace():
            yield node.type, start, end
    yield from _words(text, position, len(text))


def _is_leaf(node: "Node") -> bool:
    # A Python string's escapes are children of its content, and the text between them is not.
    return not node.child_count or node.type == "string_content"


def _words(text: str, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    for match in _WORD.finditer(text, start, end):
        yield str(match.lastgroup), *match.span()


def _trial(source: bytes, grammar: "Language") -> "Tree | None":
    """A tree without its text, if `source` is within limits that count reads rather than seconds.

    The lexers look ahead to the end from every unclosed comment, which takes quadratic time.
    """
    from tree_sitter import Parser

    if len(source) > MAX_PARSED_BYTES or len(set(_INDENT.findall(source))) > _MAX_INDENTS:
        return None
    reads = _MAX_PASSES * len(source) // _CHUNK + 1_000

    def read(offset: int, _: object) -> bytes:
        nonlocal reads
        reads -= 1
        return source[offset : offset + _CHUNK] if reads > 0 else b""

    tree = Parser(grammar).parse(read)
    return tree if reads > 0 else None


def _encode(text: str) -> bytes:
    """UTF-8 with one character for each of `text`'s. The lexers take NUL for the end."""
    return _SURROGATE.sub("\ufffd", text).replace("\0", "\x1a").encode()


@functools.cache
def _grammar(language: str) -> "Language":
    if language not in LANGUAGES:
        raise ValueError(f"Cannot parse {language!r}: choose from {', '.join(LANGUAGES)}")
    grammar = import_extra("text", f"tree_sitter_{language}").language()
    return import_extra("text", "tree_sitter").Language(grammar)
