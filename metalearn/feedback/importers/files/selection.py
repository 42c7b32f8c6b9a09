"""Which files are not answers: environments, build products, data, and lists of the class."""

import contextlib
import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from metalearn._io.archives import Entry
from metalearn._io.tables import TABLE_SUFFIXES, TableSpec, read_tables
from metalearn._io.text import decode_text
from metalearn.errors import InputError
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.languages import language_of_file, suffix
from metalearn.feedback.records.columns import ANY_ID, EMAIL, NAME, STUDENT_ID
from metalearn.feedback.records.names import spellings, words

_ENVIRONMENT_PARTS = {
    *("bin", "scripts", "lib", "lib64", "include", "share", "etc", "man", "library", "conda-meta"),
    *("pyvenv.cfg", "cachedir.tag", "pip-selfcheck.json"),
}
_BUILT = re.compile(r"\.(pyc|class|jar|exe|o|obj|out|a|so|dll|dylib|pdb|gch|iml|lock|log)")
_DATA = re.compile(
    r"\.(csv|tsv|tab|dat|data|json|jsonl|geojson|xml|xlsx?|np[yz]|pkl|pickle|parquet|feather|h5"
    r"|hdf5|mat|nc|rds|rdata|db|sqlite3?|gz|pt|wav)"
)
_ABOUT_CLASS = re.compile(
    r"(class[ _-]?)?(roster|list)|readme|manifest|students|grade(s|book)|marks"
)
_PERSON_COLUMNS = *ANY_ID, *NAME, "file", "filename"
_LISTING_BYTES, _SUSPECTS, _NAME_CHARACTERS = 8 << 20, 20, 200


def without_environments(entries: list[Entry]) -> tuple[list[Entry], list[str]]:
    """The entries that no Python environment installed, and the environments' folders."""
    roots: dict[tuple[str, ...], bool] = {}  # Whether nothing else can be in the folder.
    for parts in (entry.parts for entry in entries):
        if parts[-1] == "pyvenv.cfg":
            roots.setdefault(parts[:-1], False)
        elif "conda-meta" in parts:
            roots[parts[: parts.index("conda-meta")]] = True
        elif "site-packages" in parts:
            above = [part.lower() for part in parts[: parts.index("site-packages")]]
            if "lib" in above[-2:]:
                roots.setdefault(parts[: len(above) - 1 - (above[-1] != "lib")], False)
    if not roots:
        return entries, []

    def is_installed(parts: tuple[str, ...]) -> bool:
        return any(
            parts[:depth] in roots and (roots[parts[:depth]] or part.lower() in _ENVIRONMENT_PARTS)
            for depth, part in enumerate(parts)
        )

    # The folders stay, so that a student who handed in nothing else is still seen.
    kept = [entry for entry in entries if not is_installed(entry.parts)]
    kept += [Entry(root) for root in roots if root]
    return sorted(kept, key=lambda entry: entry.parts), ["/".join(root) or "." for root in roots]


def handed_out(students: list[list[Entry]]) -> set[str]:
    """The names of the files, other than programs, that most of the class has and none changed."""
    copies = defaultdict(list)
    for entry in (e for entries in students for e in entries if not language_of_file(e.name)):
        copies[entry.name].append(entry)
    common = (own for own in copies.values() if len(own) > max(1, len(students) // 2))
    return {own[0].name for own in common if _are_equal(own)}


def _are_equal(entries: list[Entry]) -> bool:
    if len({entry.size for entry in entries}) > 1:
        return False
    try:
        contents = (entry.content(entry.name, limits.MAX_FILE_BYTES) for entry in entries)
        first = next(contents)
        return all(content == first for content in contents)
    except (InputError, OSError):
        return False


def answer_files(
    entries: list[Entry], patterns: Sequence[str], handouts: set[str], only_source: bool
) -> list[Entry]:
    """Those of one student's files that make the answer.

    Args:
        entries: All of them.
        patterns: The instructor's choice, which overrides the rest.
        handouts: What `handed_out` found. Beside a program, they are left out, as data is.
        only_source: Whether, beside a program, nothing but programs counts.
    """
    if patterns:
        return [entry for entry in entries if _matches(entry, patterns)]
    if len(entries) < 2 or not any(language_of_file(entry.name) for entry in entries):
        return entries
    return [
        entry
        for entry in without_built(entries)
        if language_of_file(entry.name)
        or not (only_source or _DATA.fullmatch(suffix(entry.name)) or entry.name in handouts)
    ]


def without_built(entries: list[Entry]) -> list[Entry]:
    """One student's files without those that a compiler made of the others."""
    programs = {e.name.removesuffix(suffix(e.name)) for e in entries if language_of_file(e.name)}
    built = (e for e in entries if _BUILT.fullmatch(suffix(e.name)) or e.name in programs)
    names = {entry.name for entry in built} if programs else set()
    return [entry for entry in entries if entry.name not in names]


def class_lists(entries: list[Entry], encoding: str) -> list[Entry]:
    """The loose files that are about the class, and are no student's work."""
    loose = [e for e in entries if e.is_file and len(e.parts) == 1 and not language_of_file(e.name)]
    named = {entry.name for entry in loose if _ABOUT_CLASS.fullmatch(_stem(entry.name).lower())}
    tables = [entry for entry in loose if suffix(entry.name) in (*TABLE_SUFFIXES, ".txt")]
    if len(tables) > _SUSPECTS:
        # They are the answers. A list stands out by its suffix, or by the shape of its name.
        shapes = Counter(_shape(entry.name) for entry in tables)
        tables = sorted(tables, key=lambda entry: shapes[_shape(entry.name)])[:_SUSPECTS]
    if tables:
        names = {part for entry in entries for part in entry.parts[:2]}
        forms = ((form, _stem(name)) for name in names for form in (name, _stem(name)))
        owners = {"".join(words(form)): owner for form, owner in forms}
        named |= {entry.name for entry in tables if _lists_others(entry, owners, encoding)}
    return [entry for entry in loose if entry.name in named]


def _lists_others(entry: Entry, owners: dict[str, str], encoding: str) -> bool:
    """Whether a table names other students. Small numbers alone are likelier to be data."""
    cells, has_people = _cells(entry, encoding)
    forms = (form for cell in cells if len(cell) < _NAME_CHARACTERS for form in spellings(cell))
    others = {owners[form] for form in forms if form in owners} - {_stem(entry.name)}
    if has_people and others:
        return True
    return len({name for name in others if not name.isdecimal() or len(name) > 3}) > 1


def _shape(name: str) -> tuple[str, bool]:
    return suffix(name), any(map(str.isdecimal, name))


def _cells(entry: Entry, encoding: str) -> tuple[set[str], bool]:
    """A table's distinct cells, and whether its header has columns for people."""
    # No cell is kept, so a list that Excel saved is known even if its encoding was not named.
    encoding = "cp1252" if encoding.startswith("utf-8") else encoding
    spec = TableSpec(_PERSON_COLUMNS, limits.MAX_ROWS, limits.MAX_CELLS, encoding=encoding)
    with contextlib.suppress(InputError, OSError):
        content = entry.content(entry.name, _LISTING_BYTES)
        with contextlib.suppress(InputError):
            tables = read_tables(entry.name, content, spec)
            cells = {cell.strip() for table in tables for row in table.rows for cell in row.cells}
            people = (t.column("student", *STUDENT_ID, *EMAIL) for t in tables)
            return cells, any(column is not None for column in people)
        text = decode_text(entry.name, content, encoding)
        return {cell.strip('" ') for cell in re.split(r"[,;\t\n]", text)}, False
    return set(), False


def _stem(name: str) -> str:
    return name[: len(name) - len(suffix(name))]


def _matches(entry: Entry, patterns: Sequence[str]) -> bool:
    names = entry.name.lower(), entry.parts[-1].lower()
    return any(fnmatch.fnmatchcase(name, pattern.lower()) for name in names for pattern in patterns)
