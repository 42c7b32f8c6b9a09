"""The answer in a Jupyter notebook, as a program that parses."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from metalearn.feedback.importers.languages import comment, language_named

_ANSWER_TAGS = {"answer", "solution", "otter_answer_cell"}
_CELL_MAGIC = re.compile(r"\s*%%(\w+)(.*)")
_RUNS_PYTHON = {"time", "timeit", "capture", "prun", "debug", "python", "python3"}
_ESCAPE = re.compile(
    r"(?P<indent>\s*)(?P<target>[\w.,\[\]() ]+=\s*)?(?P<command>%{1,2}[A-Za-z].*|!(?!=).*)"
)
_TIMED = re.compile(r"%(?:time|timeit|prun)(?:\s+(?:-[nrpls]\s*\w+|-[a-zA-Z]\b))*\s+(\S.*)")
# Help on an object, and the commands that IPython runs without their `%`.
_BARE = re.compile(
    r"\s*(?:\?\??[\w.*%]*|[\w.*%]+\?\??|(?:pip|conda) install .*|(?:cd|ls) [\w~/].*)"
)
_PIECES = re.compile(r"""\\.|\"\"\"|'''|["'#()\[\]{}]""")


class Notebook(NamedTuple):
    text: str  # Its code, with its written answers as comments.
    language: str
    prose: tuple[str, ...]  # Its other cells, as comments.
    is_whole: bool  # False if a picture is pasted into a written answer.


def read_notebook(source: str) -> Notebook:
    notebook = json.loads(source)
    metadata = notebook.get("metadata") or {}
    kernel, about = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
    language = language_named(kernel.get("language") or about.get("name") or "python")
    parts, prose, is_whole = list[str](), list[str](), True
    for cell in notebook["cells"]:
        lines = "".join(cell["source"]).rstrip().replace("\r\n", "\n").split("\n")
        if cell["cell_type"] == "code":
            parts.append("\n".join(_python(lines) if language == "python" else lines))
        else:
            is_answer = _is_answer(cell.get("metadata") or {})
            if pasted := cell.get("attachments"):  # Jupyter calls every one image.png.
                lines.append(f"Picture {hashlib.sha256(repr(pasted).encode()).hexdigest()[:12]}")
                is_whole &= not is_answer
            written = "\n".join(comment(language, line) if line else "" for line in lines)
            (parts if is_answer else prose).append(written)
    text = "\n".join(f"{part}\n" for part in parts if part)
    return Notebook(text, language, tuple(filter(None, prose)), is_whole)


def _is_answer(metadata: dict) -> bool:
    solution = (metadata.get("nbgrader") or {}).get("solution")
    return bool(solution) or not _ANSWER_TAGS.isdisjoint(metadata.get("tags") or ())


def _python(lines: list[str]) -> Iterator[str]:
    """A cell's lines, with IPython's own as comments, but for the Python that they run."""
    magic = _CELL_MAGIC.match(next(filter(str.strip, lines), ""))
    if magic and magic[1] not in _RUNS_PYTHON and not magic[2].rstrip().endswith(".py"):
        yield from (f"# {line}".rstrip() for line in lines)
        return
    statement, in_command = _Statement(), False
    for line in lines:
        if in_command:
            yield f"# {line}"
            in_command = line.endswith("\\")
            continue
        plain = line if statement.is_open else _plain(line)
        statement.read(plain)
        in_command = line.endswith("\\") and not statement.is_open
        yield plain


def _plain(line: str) -> str:
    """The first line of a statement, as Python."""
    if escape := _ESCAPE.fullmatch(line):
        indent, target, command = escape["indent"], escape["target"] or "", escape["command"]
    elif _BARE.fullmatch(line.rstrip()) and not re.search(r"[=(]|\b(?:in|is|if)\b", line[:9]):
        command = line.lstrip()
        indent, target = line.removesuffix(command), ""
    else:
        return line
    if timed := _TIMED.fullmatch(command):
        return f"{indent}{target}{timed[1]}"
    stand_in = f"{target}None  " if target else "pass  " if indent else ""
    return f"{indent}{stand_in}# {command}"


class _Statement:
    """Follows brackets, strings and backslashes. Python's tokenizer stops at the first error."""

    def __init__(self) -> None:
        self.depth, self.quote, self.is_open = 0, "", False

    def read(self, line: str) -> None:
        continued = line.endswith("\\")
        for piece in _PIECES.findall(line):
            if self.quote:
                self.quote = "" if piece.startswith(self.quote) else self.quote
            elif piece == "#":
                continued = False
                break
            elif piece[0] in "\"'":
                self.quote = piece
            else:
                self.depth = max(self.depth + (piece in "([{") - (piece in ")]}"), 0)
        if len(self.quote) == 1 and not continued:
            self.quote = ""
        self.is_open = bool(self.depth or self.quote or continued)
