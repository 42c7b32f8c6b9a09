"""One form for all the texts that differ only in names, comments or layout."""

from metalearn.prototransformer.code.languages import TABLES
from metalearn.prototransformer.code.names import own_names
from metalearn.prototransformer.code.syntax import offsets, parse, tokens, walk

_LITERAL = "string_content", "format_specifier"
"""Nodes with text that none of their children has."""


def canonical_form(text: str, language: str) -> str:
    """A key that is equal for programs with the same tree, once their own names are numbered.

    Prose loses its letter case and spacing. A program that does not parse loses only its empty
    lines and trailing spaces, since its layout may be the fault.

    >>> canonical_form("a = 1  # one", "python") == canonical_form("b=1\\n", "python")
    True
    """
    if language not in TABLES:
        return " ".join(token.text for token in tokens(text.casefold(), language))
    tree, table = parse(text, language), TABLES[language]
    if tree.root_node.has_error:
        return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())
    numbers: dict[str, int] = {}
    own = {n.start: numbers.setdefault(n.text, len(numbers)) for n in own_names(text, language)}
    character, pieces = offsets(text), list[object]()
    for node in walk(tree, lambda node: node.type not in _LITERAL):
        start, end = character[node.start_byte], character[node.end_byte]
        if node.type in table.comments or node.type == "line_continuation":
            continue
        if node.child_count and node.type not in _LITERAL:
            # With each node's number of children, the pre-order fixes the tree.
            pieces.append((node.type, sum(not child.is_extra for child in node.children)))
        else:
            pieces.append(own.get(start, text[start:end]))
    return repr(pieces)
