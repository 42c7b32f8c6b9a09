"""The text of an answer that was typed into a web form.

Students indent code there with no-break spaces. inscriptis and html-text drop those, and html2text
writes Markdown, so none of them gives the program as it was typed.
"""

import re
from html.parser import HTMLParser

_BLOCKS = re.compile(r"p|div|li|tr|h[1-6]|pre|blockquote|ul|ol|table")
_UNSEEN = re.compile(r"img|svg|math|video|audio|iframe|object|embed|canvas|script|input")
_BRACKETS = {"sup": ("^(", ")"), "sub": ("_(", ")")} | dict.fromkeys(
    ("s", "del", "strike"), ("~~", "~~")
)


def read_page(html: str) -> tuple[str, bool]:
    """Its words with a line for each paragraph, and whether they are all that it has to show."""
    page = _Page()
    page.feed(html + "\n")  # Not `close`, which takes quadratic time over unfinished tags.
    lines = [line.rstrip() for line in "".join(page.pieces).replace("\xa0", " ").split("\n")]
    text = "\n".join(lines).strip("\n")
    # Canvas heads a text entry with its title, which names the student.
    heading, _, rest = text.partition("\n")
    return rest.strip("\n") if heading == " ".join(page.title.split()) else text, page.is_whole


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.title = self.hidden = ""
        self.preformatted, self.is_whole = False, True
        self.link = "", 0  # The open link's address, and the number of its first piece.

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if formula := given.get("data-equation-content"):  # Canvas shows one as a picture.
            self.pieces.append(f"${formula}$")
        elif _UNSEEN.fullmatch(tag):
            self.is_whole = False
        if tag in ("title", "script", "style"):
            self.hidden = tag
        elif tag in _BRACKETS:
            self.pieces.append(_BRACKETS[tag][0])
        elif tag == "a":
            self.link = given.get("href", ""), len(self.pieces)
        elif tag == "br":
            self.pieces.append("\n")
        elif tag in ("td", "th") and not self._at_line_start():
            self.pieces.append("\t")
        self._break(tag)
        self.preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        self.hidden = "" if tag == self.hidden else self.hidden
        self.preformatted &= tag != "pre"
        if tag in _BRACKETS:
            self.pieces.append(_BRACKETS[tag][1])
        elif tag == "a":
            (address, start), self.link = self.link, ("", len(self.pieces))
            if address not in "".join(self.pieces[start:]):
                self.pieces.append(f" ({address})")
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
