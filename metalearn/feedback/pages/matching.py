"""Finding typed words in a text, whatever their case, accents and spacing, and showing where."""

import bisect
import functools
import itertools
import re
import unicodedata
from typing import NamedTuple

_CONTEXT = 60  # Characters that are shown on each side of a match, in a long line.
# The combining accents, but not the stroke that makes ≠ of =, nor other scripts' vowel signs.
_ACCENTS = re.compile("[\u0300-\u0337\u0339-\u036f]")
# Unicode does not take these apart.
_PLAIN = str.maketrans("øłđı‘’“”−", "oldi''\"\"-")


class Excerpt(NamedTuple):
    """A match with its surroundings. It starts in line `number`, counted from 1."""

    number: int
    before: str
    match: str
    after: str


def folded(text: str) -> str:
    """The form in which a search compares.

    >>> folded("Café  au lait"), folded("x + 1") == folded("X+1"), folded("≠") == folded("=")
    ('cafeaulait', True, False)
    """
    text = unicodedata.normalize("NFKD", text).casefold()
    if not text.isascii():
        text = _ACCENTS.sub("", text).translate(_PLAIN)
    return "".join(text.split())


def excerpts(text: str, words: str, limit: int) -> list[Excerpt]:
    """The first match of `words` in each of the first `limit` lines that have one.

    >>> excerpts("a = 1\\nif a:\\n    b = a + 1  # sum", "A+1", 3)
    [Excerpt(number=3, before='b = ', match='a + 1', after='  # sum')]
    """
    sought, whole = folded(words), folded(text)
    if not sought or sought not in whole:
        return []
    # Character i of `text` ends at ends[i] in `whole`.
    ends = list(itertools.accumulate(map(_folded_length, text)))
    found: list[Excerpt] = []
    position = whole.find(sought)
    while position >= 0 and len(found) < limit:
        start = bisect.bisect_right(ends, position)
        stop = bisect.bisect_left(ends, position + len(sought)) + 1
        while stop < len(text) and unicodedata.combining(text[stop]):
            stop += 1
        before, after = text[:start].rpartition("\n")[2], text[stop:].partition("\n")[0]
        number = text.count("\n", 0, start) + 1
        found.append(Excerpt(number, _tail(before), text[start:stop], _head(after)))
        position = whole.find(sought, ends[stop + len(after) - 1])
    return found


@functools.lru_cache(4096)
def _folded_length(character: str) -> int:
    return len(folded(character))


def _tail(text: str) -> str:
    text = text.lstrip()
    return f"…{text[-_CONTEXT:]}" if len(text) > _CONTEXT else text


def _head(text: str) -> str:
    text = text.rstrip()
    return f"{text[:_CONTEXT]}…" if len(text) > _CONTEXT else text
