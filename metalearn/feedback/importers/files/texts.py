"""The text of a student's files: programs, notebooks, web pages, and zips of those."""

import collections
import contextlib
import functools
import hashlib
import io
import re
import tokenize
from collections.abc import Iterable
from typing import NamedTuple

from metalearn._io import archives
from metalearn._io.archives import Entry, open_zip, zip_entries
from metalearn._io.text import decode_text
from metalearn.errors import InputError, check_limit
from metalearn.feedback.importers import limits
from metalearn.feedback.importers.files.notebooks import read_notebook
from metalearn.feedback.importers.files.selection import without_built, without_environments
from metalearn.feedback.importers.files.web_pages import read_page
from metalearn.feedback.importers.languages import comment, language_of_file, suffix
from metalearn.feedback.records.uploads import Original, Work

_BINARY = re.compile(
    r"\.(pdf|docx?|pptx?|xlsx?|od[pst]|rtf|pages|png|jpe?g|gif|heic|mp[34]|mov|pyc|class|jar|exe|o"
    r"|zip|gz|tgz|tar|rar|7z)"
)
_TYPED = "text.html", "onlinetext.html", "typed.html"
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, RecursionError, AssertionError


class File(NamedTuple):
    """A file's name, its text and language, and its `original` if the text is not all of it."""

    name: str
    text: str = ""
    language: str = ""
    original: Original | None = None
    prose: tuple[str, ...] = ()  # A notebook's cells that are not in `text`, as comments.

    @property
    def content(self) -> tuple:
        """Equal for two copies of a file, whatever they are called and wherever they were saved."""
        return self.text.rstrip(), self.prose, self.original and self.original.digest


class TextReader:
    """Reads the files of one import, and keeps count of how much they come to."""

    def __init__(self, source: str, encoding: str) -> None:
        self.source, self.encoding = source, encoding
        self.files = self.bytes = self.characters = 0
        self.undecoded: list[str] = []  # The files of text that are in another encoding.
        self._inner = functools.lru_cache(1)(_inner_entries)  # One student's zip at a time.

    def unpacked(self, entries: Iterable[Entry]) -> list[Entry]:
        """The files among `entries`. A zip gives its members, but a zip inside that does not."""
        files = []
        for entry in (entry for entry in entries if entry.is_file):
            own = self._members(entry) if suffix(entry.name) == ".zip" else [entry]
            self.files += len(own)
            check_limit(self.source, self.files, archives.MAX_MEMBERS, "files")
            files += own
        return files

    def read(self, entry: Entry) -> File:
        content, name = self._content(entry), entry.name
        if content is None:
            return File(name, original=Original(name, f"{name}:{entry.size}".encode(), None))
        file, is_whole = _as_file(name, self._text(name, content)) or (File(name), False)
        self.characters += len(file.text)
        check_limit(self.source, self.characters, limits.MAX_TEXT_CHARACTERS, "characters of text")
        if is_whole:
            return file
        again = functools.partial(entry.content, name, limits.MAX_FILE_BYTES)
        return file._replace(original=Original(name, hashlib.sha256(content).digest(), again))

    def whole(self, entries: list[Entry], files: list[File]) -> bytes:
        """`Work.whole` for a student's `entries`, of which `files` are read for the text."""
        entries = without_built(entries) if entries[1:] else entries
        if len(entries) < 2 and files and files[0].prose:
            return hashlib.sha256(repr(files[0].content).encode()).digest()
        if len(entries) < 2 and not any(map(_has_own_markup, entries)):
            return b""
        parts = []
        for entry in entries:
            content = self._content(entry, count=False)
            content = f"{entry.name}:{entry.stamp}".encode() if content is None else content
            parts.append(hashlib.sha256(content.replace(b"\r\n", b"\n").rstrip()).digest())
        return hashlib.sha256(b"".join(sorted(parts))).digest()

    def _text(self, name: str, content: bytes) -> str | None:
        if _BINARY.fullmatch(suffix(name)) or content.startswith(b"%PDF-"):
            return None
        encoding = self.encoding
        if suffix(name) == ".py" and b"coding" in content:
            with contextlib.suppress(SyntaxError):
                declared, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
                encoding = encoding if declared == "utf-8" else declared
        try:
            return decode_text(name, content, encoding)
        except (InputError, LookupError):  # A program can declare a codec that is not for text.
            self.undecoded += [name] * (b"\0\0" not in content)
            return None

    def _content(self, entry: Entry, count: bool = True) -> bytes | None:
        if count and entry.size <= limits.MAX_FILE_BYTES:
            self.bytes += entry.size
            check_limit(self.source, self.bytes, archives.MAX_UNPACKED_BYTES, "unpacked bytes")
        try:
            return entry.content(entry.name, limits.MAX_FILE_BYTES)
        except (InputError, OSError):
            return None

    def _members(self, entry: Entry) -> list[Entry]:
        try:
            members, _ = without_environments(list(self._inner(entry).values()))
        except (InputError, OSError):
            return [entry]
        return [
            m._replace(parts=entry.parts + m.parts, open=functools.partial(self._open, entry, m))
            for m in members
            if m.is_file
        ]

    def _open(self, archive: Entry, member: Entry) -> io.BytesIO:
        name = member.name
        return io.BytesIO(self._inner(archive)[name].content(name, limits.MAX_FILE_BYTES))


def _has_own_markup(entry: Entry) -> bool:
    """Whether it is a web page that a student wrote, and not one around a typed answer."""
    return suffix(entry.name) in (".html", ".htm") and entry.parts[-1] not in _TYPED


def _inner_entries(entry: Entry) -> dict[str, Entry]:
    content = io.BytesIO(entry.content(entry.name, limits.MAX_ZIP_BYTES))
    return {each.name: each for each in zip_entries(entry.name, open_zip(entry.name, content))}


def with_own_prose(students: list[list[File]]) -> list[list[File]]:
    """Notebooks with the same code get the prose in which they differ, or they would be one."""
    versions = collections.defaultdict(set)
    for file in (file for own in students for file in own if file.name.endswith(".ipynb")):
        versions[file.text].add(file.prose)
    common = {
        text: set.intersection(*map(set, seen)) for text, seen in versions.items() if len(seen) > 1
    }

    def completed(file: File) -> File:
        cells = [cell for cell in file.prose if cell not in common.get(file.text, file.prose)]
        return file._replace(text="\n".join([file.text, *cells, ""])) if cells else file

    return [list(map(completed, own)) for own in students] if common else students


def with_files(work: Work, files: list[File], language: str, lack: str) -> Work:
    """`work` with the text of its files, and a note on each unreadable one, or their `lack`."""
    texts = [file for file in files if file.text or not file.original]
    originals = tuple(file.original for file in files if file.original)
    notes = [f"unreadable: {original.name}" for original in originals]
    if len(texts) > 1:
        notes.insert(0, "several files")
        text = "\n".join(f"{comment(language, f.name)}\n{f.text.rstrip()}\n" for f in texts)
    else:
        text = texts[0].text if texts else ""
    notes = [*work.notes, *(notes if files else [lack])]
    return work._replace(text=text, notes=tuple(notes), originals=originals)


def _as_file(name: str, text: str | None) -> tuple[File, bool] | None:
    """The file if it has a text, and whether that is all that the student has to show in it."""
    if text is None:
        return None
    kind, language, prose, is_whole = suffix(name), language_of_file(name), tuple[str, ...](), True
    try:
        if kind == ".ipynb" and text.strip():
            text, language, prose, is_whole = read_notebook(text)
        elif kind in (".html", ".htm"):
            text, is_whole = read_page(text)
        text.encode()  # JSON can spell half a character.
    except _MALFORMED:
        return None
    return None if "\0" in text else (File(name, text, language, None, prose), is_whole)
