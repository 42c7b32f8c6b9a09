"""Whether two spellings of a name can be one person's."""

import functools
import re
import unicodedata

_WORD = re.compile(r"[^\W_]+")


def words(name: str) -> tuple[str, ...]:
    """A name's words, without case, accents or apostrophes."""
    if not name.isascii():
        letters = unicodedata.normalize("NFKD", name)
        name = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return tuple(_WORD.findall(name.casefold().replace("'", "").replace("\u2019", "")))


@functools.lru_cache(1 << 15)
def spellings(name: str) -> frozenset[str]:
    """The words run together from each start. Two ways of writing one name have one in common.

    >>> sorted(spellings("One, Student") & spellings("onestudent"))
    ['onestudent']
    """
    parts = words(name)[:8]
    return frozenset("".join(parts[start:] + parts[:start]) for start in range(len(parts)))


def may_be_one(first: str, second: str) -> bool:
    """Whether nothing in the names sets two people apart. Either may be empty or cut short.

    >>> may_be_one("A. Student", "Student, Ann Marie"), may_be_one("Student One", "Student Two")
    (True, False)
    """
    if first == second or not spellings(first).isdisjoint(spellings(second)):
        return True
    short, long = sorted((words(first), words(second)), key=len)
    if len(short) == 1 and len(long) > 1 and long[0] in short[0] and long[-1] in short[0]:
        return True  # Canvas runs a name together, perhaps with other middle names.
    left = list(long)
    for word in sorted(short, key=len, reverse=True):
        initials = (
            w for w in left if w[0] == word[0] and w[0].isalpha() and 1 in (len(w), len(word))
        )
        if (same := word if word in left else next(initials, None)) is None:
            return False
        left.remove(same)
    return True
