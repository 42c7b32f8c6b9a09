"""The text of a student's files: programs, notebooks, web pages, and zips of those."""

import importlib.util
import io
import json
import re
from collections.abc import Iterable
from html.parser import HTMLParser
from typing import NamedTuple

from metalearn.feedback.importers import limits
from metalearn.feedback.importers.languages import comment, suffix
from metalearn.feedback.importers.trees import Entry, open_zip, zip_entries
from metalearn.feedback.records import Work

_BINARY = re.compile(
    r"\.(pdf|docx?|pptx?|xlsx?|od[pst]|rtf|pages|png|jpe?g|gif|heic|mp[34]|mov|pyc|class|jar|exe|o"
    r"|zip|gz|tgz|tar|rar|7z)"
)
_BLOCKS = re.compile(r"p|div|li|tr|h[1-6]|pre|blockquote|ul|ol|table")
_MAGIC = re.compile(r"^(?=%{1,2}[a-z]|![a-z])", re.MULTILINE)


class File(NamedTuple):
    """A file's name, and its text or None if it has none that can be read."""

    name: str
    text: str | None


class TextReader:
    """Reads the files of one import, and keeps count of how much they come to."""

    def __init__(self, source: str, encoding: str) -> None:
        self.source, self.encoding = source, encoding
        self.files = self.bytes = self.characters = 0

    def read(self, entries: Iterable[Entry], nested: bool = False) -> list[File]:
        """The files among `entries`. A zip gives its members, but a zip inside that does not."""
        files = []
        for entry in (entry for entry in entries if entry.read):
            self.files += 1
            limits.check(self.source, self.files, limits.MAX_MEMBERS, "files")
            if suffix(entry.name) == ".zip" and not nested:
                files += self._members(entry)
            else:
                files.append(File(entry.name, self._text(entry)))
        return files

    def _content(self, entry: Entry) -> bytes | None:
        if entry.size <= limits.MAX_FILE_BYTES:
            self.bytes += entry.size
            limits.check(self.source, self.bytes, limits.MAX_UNPACKED_BYTES, "unpacked bytes")
        try:
            return entry.content(entry.name, limits.MAX_FILE_BYTES)
        except (ValueError, OSError):
            return None

    def _members(self, entry: Entry) -> list[File]:
        content = io.BytesIO(self._content(entry) or b"")
        try:
            members = zip_entries(entry.name, open_zip(entry.name, content, limits.MAX_FILE_BYTES))
        except (ValueError, OSError):
            return [File(entry.name, None)]
        return self.read((m._replace(parts=entry.parts + m.parts) for m in members), nested=True)

    def _text(self, entry: Entry) -> str | None:
        kind = suffix(entry.name)
        content = None if _BINARY.fullmatch(kind) else self._content(entry)
        text = None if content is None else _decode(kind, content, self.encoding)
        self.characters += len(text or "")
        limits.check(self.source, self.characters, limits.MAX_TEXT_CHARACTERS, "characters of text")
        return text


def with_files(work: Work, files: list[File], language: str) -> Work:
    """`work` with the text of its files, and notes on any that are missing or unreadable."""
    texts = [(name, text) for name, text in files if text is not None]
    notes = [f"unreadable: {name}" for name, text in files if text is None]
    if len(texts) > 1:
        notes.insert(0, "several files")
        text = "\n".join(f"{comment(language, name)}\n{text.rstrip()}\n" for name, text in texts)
    else:
        text = texts[0][1] if texts else ""
    return work._replace(text=text, notes=(*work.notes, *(notes if files else ["no files"])))


def _decode(kind: str, content: bytes, encoding: str) -> str | None:
    try:
        if kind == ".ipynb":
            text = _code_cells(content)
        elif kind == ".py" and (encoding == "utf-8-sig" or b"coding" in content[:200]):
            text = importlib.util.decode_source(content)  # As `tokenize.open` would.
        else:
            text = content.decode(encoding)
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        if kind in (".html", ".htm"):
            text = _Page.text_of(text)
        text.encode()  # JSON can spell half a character.
    except (ValueError, SyntaxError, LookupError, TypeError, RecursionError, AssertionError):
        return None
    return None if "\0" in text else text


def _code_cells(content: bytes) -> str:
    """A notebook's code. IPython's `%` and `!` lines become comments, so that it parses."""
    cells = (cell for cell in json.loads(content)["cells"] if cell["cell_type"] == "code")
    sources = ("".join(cell["source"]).rstrip() for cell in cells)
    return _MAGIC.sub("# ", "\n".join(f"{source}\n" for source in sources if source))


class _Page(HTMLParser):
    """Collects what a browser would show, with a line for each paragraph."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.title = self.hidden = ""
        self.preformatted = False

    @classmethod
    def text_of(cls, html: str) -> str:
        page = cls()
        page.feed(html + "\n")  # Not `close`, which takes quadratic time over unfinished tags.
        lines = [line.rstrip() for line in "".join(page.pieces).replace("\xa0", " ").split("\n")]
        text = "\n".join(lines).strip("\n")
        # Canvas heads a text entry with its title, which names the student.
        heading, _, rest = text.partition("\n")
        return rest.strip("\n") if heading == " ".join(page.title.split()) else text

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("title", "script", "style"):
            self.hidden = tag
        elif tag == "br":
            self.pieces.append("\n")
        elif tag in ("td", "th") and not self._at_line_start():
            self.pieces.append("\t")
        self._break(tag)
        self.preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        self.hidden = "" if tag == self.hidden else self.hidden
        self.preformatted &= tag != "pre"
        self._break(tag)

    def handle_data(self, data: str) -> None:
        if self.hidden:
            self.title = data if self.hidden == "title" else self.title
            return
        if not self.preformatted:
            data = re.sub(r"[ \t\n]+", " ", data)
            data = data.lstrip(" ") if self._at_line_start() else data
        if data:
            self.pieces.append(data)

    def _break(self, tag: str) -> None:
        if _BLOCKS.fullmatch(tag) and not self._at_line_start():
            self.pieces.append("\n")

    def _at_line_start(self) -> bool:
        return not self.pieces or self.pieces[-1].endswith("\n")
