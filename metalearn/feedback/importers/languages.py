"""Guesses at the language of a question's answers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

# A language's suffixes, and the form of its one-line comment.
_LANGUAGES = {
    "python": (".py .pyw .ipynb", "# {}"),
    "c": (".c .h", "// {}"),
    "cpp": (".cpp .cc .cxx .c++ .hpp .hh .hxx", "// {}"),
    "c#": (".cs", "// {}"),
    "java": (".java", "// {}"),
    "javascript": (".js .jsx .mjs .cjs", "// {}"),
    "typescript": (".ts .tsx", "// {}"),
    "go": (".go", "// {}"),
    "rust": (".rs", "// {}"),
    "r": (".r .rmd", "# {}"),
    "ruby": (".rb", "# {}"),
    "julia": (".jl", "# {}"),
    "shell": (".sh", "# {}"),
    "matlab": (".m", "% {}"),
    "sql": (".sql", "-- {}"),
    "haskell": (".hs", "-- {}"),
    "ocaml": (".ml", "(* {} *)"),
    "scheme": (".scm .rkt", "; {}"),
    "kotlin": (".kt", "// {}"),
    "scala": (".scala", "// {}"),
    "swift": (".swift", "// {}"),
    "php": (".php", "// {}"),
    "assembly": (".s .asm", "# {}"),
}
_BY_SUFFIX = {s: name for name, (suffixes, _) in _LANGUAGES.items() for s in suffixes.split()}
CODE_SUFFIXES = frozenset(_BY_SUFFIX)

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
# What sets a language apart from C, whose braces and loops it shares.
_DIALECTS = {
    "java": re.compile(
        r"\bSystem\.(?:out|in)\b|^import (?:static )?javax?\.|\bString(?:\[\])? \w+ ?[=,;()]"
        r"|^(?:public|private|protected) [\w<>\[\], ]+[({]|\bboolean \w+ ?[=(]|\bint\[\] \w",
        re.MULTILINE,
    ),
    "cpp": re.compile(
        r"\bstd::|^using namespace |^#\s?include ?<(?:\w+|bits/.*)>|\bcout ?<<|\bcin ?>>"
        r"|\bvector<|^template ?<",
        re.MULTILINE,
    ),
    "javascript": re.compile(
        r"\bconsole\.log\(|\bfunction(?: \w+)? ?\([^\n()]*\) ?\{|^module\.exports\b"
        r"|(?:^|\()(?:const|let|var) \w+ (?:= [^\n]*(?:[;{)\]]$|=>)|of )",
        re.MULTILINE,
    ),
}
_OTHER_NAMES = {"c++": "cpp", "js": "javascript", "node": "javascript", "bash": "shell"}
_SAMPLE, _LINES, _WIDTH = 200, 60, 200


def suffix(name: str) -> str:
    """A file name's suffix in lower case."""
    stem, dot, end = name.rpartition("/")[2].rpartition(".")
    return dot + end.lower() if stem and end else ""


def language_named(name: str) -> str:
    """Our name for a language that a person or a notebook names.

    >>> language_named("C++17"), language_named("Python 3")
    ('cpp', 'python')
    """
    name = name.strip().lower()
    plain = name.rstrip("0123456789. ")
    return _OTHER_NAMES.get(plain, plain if plain in _LANGUAGES else name)


def language_of_file(name: str) -> str:
    """The programming language that a file's suffix shows, or ""."""
    return _BY_SUFFIX.get(suffix(name), "")


def commonest_language(students: Iterable[Iterable[str]]) -> str:
    """The language that most students use, from those of each one's files, or ""."""
    counts = Counter[str]()
    for languages in students:
        own = dict.fromkeys(filter(None, languages))
        # C++ has headers that end in .h.
        counts.update(language for language in own if language != "c" or "cpp" not in own)
    return counts.most_common(1)[0][0] if counts else ""


def language_of_texts(texts: Sequence[str]) -> str:
    """The parsed language that most of a sample looks like, or "text", or "" without texts."""
    counts = Counter(map(_looks_like, texts[:: len(texts) // _SAMPLE + 1]))
    # A short program often has nothing that C lacks, so a share of the others speaks for it.
    dialect = max(_DIALECTS, key=counts.__getitem__)
    if 4 * counts[dialect] > counts["c"]:
        counts[dialect] += counts.pop("c", 0)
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
    dialects = {language: len(pattern.findall(head)) for language, pattern in _DIALECTS.items()}
    dialect = max(dialects, key=dialects.__getitem__)
    if dialects[dialect] and (best == "c" or dialects[dialect] >= signs[best]):
        return dialect
    return best if signs[best] else "text"
