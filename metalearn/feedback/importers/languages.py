"""Guesses at the language of a question's answers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

# A language's suffixes, and the form of its one-line comment.
_LANGUAGES = {
    "python": (".py .pyw .ipynb", "# {}"),
    "c": (".c .h", "// {}"),
    "c++": (".cpp .cc .cxx .hpp", "// {}"),
    "c#": (".cs", "// {}"),
    "java": (".java", "// {}"),
    "javascript": (".js .jsx .mjs", "// {}"),
    "typescript": (".ts .tsx", "// {}"),
    "go": (".go", "// {}"),
    "rust": (".rs", "// {}"),
    "r": (".r", "# {}"),
    "ruby": (".rb", "# {}"),
    "julia": (".jl", "# {}"),
    "shell": (".sh", "# {}"),
    "matlab": (".m", "% {}"),
    "sql": (".sql", "-- {}"),
    "haskell": (".hs", "-- {}"),
    "ocaml": (".ml", "(* {} *)"),
    "scheme": (".scm .rkt", "; {}"),
}
_BY_SUFFIX = {s: name for name, (suffixes, _) in _LANGUAGES.items() for s in suffixes.split()}

_SIGNS = {
    "c": re.compile(
        r"^#\s?include\b|\b(?:printf|scanf)\(|^(?:int|void|char|float|double) [^\n]*[;{]$|\) ?\{$",
        re.MULTILINE,
    ),
    "python": re.compile(
        r"^(?:def \w+ ?\(|class \w+[(:]|import [\w.]+(?: as \w+)?$|from [\w.]+ import |print\("
        r"|(?:for|while|if|elif) [^\n]*:$|return [^\n]*[^;.\n]$|\w+ [-+*]?= [^\n]*[(\[][^\n;]*$)",
        re.MULTILINE,
    ),
}
_OTHER_CODE = re.compile(r"\b(?:public (?:static|class)|System\.out|std::|console\.log|function )")
_SAMPLE, _LINES, _WIDTH = 200, 60, 200


def suffix(name: str) -> str:
    """A file name's suffix in lower case."""
    return PurePosixPath(name).suffix.lower()


def language_of_files(names: Iterable[str]) -> str:
    """The commonest programming language among the files, or "" if none is a program."""
    counts = Counter(_BY_SUFFIX[s] for s in map(suffix, names) if s in _BY_SUFFIX)
    return counts.most_common(1)[0][0] if counts else ""


def language_of_texts(texts: Sequence[str]) -> str:
    """Whichever of "python", "c" and "text" most of a sample looks like, or "" without texts."""
    counts = Counter(map(_looks_like, texts[:: len(texts) // _SAMPLE + 1]))
    return counts.most_common(1)[0][0] if counts else ""


def comment(language: str, text: str) -> str:
    """`text` as a comment line.

    >>> comment("c", "main.c")
    '// main.c'
    """
    form = _LANGUAGES[language][1] if language in _LANGUAGES else "# {}"
    return form.format(" ".join(text.split()))


def _looks_like(text: str) -> str:
    head = "\n".join(line.strip()[:_WIDTH] for line in text.split("\n", _LINES)[:_LINES])
    signs = {language: len(pattern.findall(head)) for language, pattern in _SIGNS.items()}
    best = max(signs, key=signs.__getitem__)
    return "text" if not signs[best] or (best == "c" and _OTHER_CODE.search(head)) else best
