"""A table's label cells as classes: blanks, spellings, and several labels in a cell."""

import collections
import re
from collections.abc import Collection, Sequence

from metalearn._io.cells import fold
from metalearn._io.sheets import original_text

SEPARATOR = "; "
"""Between the labels of a prediction."""
_LIST = re.compile(r"\[\s*(['\"]).*\1\s*\]|\[\]")
"""As pandas writes a list of labels."""


def read_labels(cells: Sequence[str], blanks: Collection[str]) -> list[tuple[str, ...]]:
    """Each cell's classes in sorted order, each in its commonest spelling.

    `;` and `|` part labels. A comma may be in a class's name, so it does only where the other cells
    show it: each of the parts stands alone, or they come in another order.

    >>> read_labels(["b", "a", "b, A", "NA"], {"na"})
    [('b',), ('a',), ('a', 'b'), ()]
    >>> read_labels(["Yes", "Yes, often"], {""})
    [('Yes',), ('Yes, often',)]
    """
    counts = collections.Counter(cell for cell in cells if cell.casefold() not in blanks)
    pieces = {class_key(piece): piece for cell in counts for piece in _parts(cell, ";|")}
    orders = {tuple(map(class_key, _parts(piece, ","))) for piece in pieces.values()}
    listed = [order for order in orders if len(order) > 1]
    commas = len(set(map(frozenset, listed))) < len(listed) or any(
        all((part,) in orders for part in order) for order in listed
    )
    parts = {cell: _parts(cell, ";|," if commas else ";|") for cell in counts}
    uses = collections.Counter[str]()
    for cell, count in counts.items():
        uses.update(dict.fromkeys(parts[cell], count))
    spellings: dict[str, str] = {}
    for part, _ in uses.most_common():
        spellings.setdefault(class_key(part), part)
    found = {c: tuple(sorted({spellings[class_key(p)] for p in parts[c]})) for c in counts}
    return [found.get(cell, ()) for cell in cells]


def class_key(name: str) -> str:
    """The same for "Not spam." and "not_spam", but not for "A" and "A-", or "1" and "-1"."""
    name = re.sub(r"^(-?\d+)\.0+$", r"\1", original_text(name))  # pandas writes 1 as 1.0.
    return "-".join(map(fold, name.removesuffix(".").split("-")))


def cell_key(cell: str) -> frozenset[str]:
    """The same for cells that have the same labels, in any order and spelling."""
    return frozenset(map(class_key, _parts(original_text(cell), ";|,")))


def as_words(classes: Sequence[str]) -> list[str] | None:
    """The names as phrases, or None if half or more are numbers or letters.

    >>> as_words(["card_lost", "TopUp", "w2"]), as_words(["A", "B", "other"])
    (['card lost', 'Top Up', 'w2'], None)
    """
    if 2 * sum(bool(re.search(r"[^\W\d_]{2}", name)) for name in classes) <= len(classes):
        return None
    return [re.sub(r"_+|(?<=[a-z])(?=[A-Z])", " ", name) for name in classes]


def _parts(cell: str, separators: str) -> list[str]:
    if _LIST.fullmatch(cell):
        return [name for _, name in re.findall(r"(['\"])(.+?)\1", cell)]
    return [part.strip() for part in re.split(f"[{separators}]", cell) if part.strip()]
